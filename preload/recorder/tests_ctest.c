#include "preload/recorder/tests_runners.h"

bool ctest_owner(struct test *test)
{
    (void)test;
    return false;
}
