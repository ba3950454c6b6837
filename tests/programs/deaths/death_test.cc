#include <gtest/gtest.h>

extern "C" int cuInit(unsigned flags);

static void use_gpu_and_abort()
{
    cuInit(0);
    abort();
}

TEST(GpuDeathTest, Aborts)
{
    EXPECT_DEATH(use_gpu_and_abort(), "");
}
