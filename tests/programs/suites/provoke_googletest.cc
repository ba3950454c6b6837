// As provoke_pytest.py. FAILS=exit ends the program in the middle of the last test.
#include <cstdlib>
#include <gtest/gtest.h>

#include "tests/programs/suites/gpu.h"

static const std::string fails = std::getenv("FAILS");

TEST(Suite, elsewhere)
{
    EXPECT_NE(fails, "elsewhere");
}

TEST(Suite, provokes)
{
    EXPECT_EQ(suite_refused_launch(), 1);
    EXPECT_EQ(suite_exhaust_memory(), 2);
}

TEST(Suite, skips)
{
    if (fails != "elsewhere" && suite_exhaust_memory())
        GTEST_SKIP();
}

TEST(Suite, memory)
{
    if (fails == "memory")
        EXPECT_EQ(suite_exhaust_memory(), 0);
    if (fails == "exit" && suite_exhaust_memory())
        std::exit(1);
}
