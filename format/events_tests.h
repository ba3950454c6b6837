/* The events and the part of the progress page that say which test is running. */
#ifndef CUTRACE_FORMAT_EVENTS_TESTS_H
#define CUTRACE_FORMAT_EVENTS_TESTS_H

#include <stdint.h>

struct page_tests {
    uint64_t since;
};

#define TEST_EVENTS(E)
#define TEST_FLOW_EVENTS(E)

#endif
