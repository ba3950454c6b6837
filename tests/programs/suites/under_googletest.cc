// Each run picks its tests with --gtest_filter.
#include <cstdlib>
#include <gtest/gtest.h>

#include "tests/programs/suites/gpu.h"

// Ahead of the first test's registration, which makes GoogleTest's singleton.
static const int early = std::getenv("CALL_EARLY") ? suite_work() : 0;

TEST(Before, Works)
{
    EXPECT_EQ(suite_work(), early);
}

TEST(Plain, HasANameTooLongForASmallString)
{
    suite_fault();
}

TEST(Thread, Faults)
{
    suite_fault_in_thread();
}

struct Fixture : testing::Test {
    static void SetUpTestSuite()
    {
        suite_fault();
    }
};

TEST_F(Fixture, DoesNothing)
{
}

struct Sized : testing::TestWithParam<int> {
};

TEST_P(Sized, Scatters)
{
    GetParam() == 20 ? suite_fault() : suite_work();
}

INSTANTIATE_TEST_SUITE_P(Small, Sized, testing::Values(10, 20, 30));

template <typename T> struct Typed : testing::Test {
};
using Types = testing::Types<char, long>;
TYPED_TEST_SUITE(Typed, Types);

TYPED_TEST(Typed, Scatters)
{
    sizeof(TypeParam) > 1 ? suite_fault() : suite_work();
}

TEST(After, First)
{
    EXPECT_EQ(suite_sync(), 0);
}

TEST(After, Second)
{
    EXPECT_EQ(suite_work(), 0);
}

int main(int argc, char **argv)
{
    testing::InitGoogleTest(&argc, argv);
    int status = RUN_ALL_TESTS();
    if (std::getenv("FAULT_LATE"))
        suite_fault();
    return status;
}
