/* Finds out which test is running. */
#ifndef CUTRACE_PRELOAD_RECORDER_TEST_RUNNERS_CURRENT_TEST_H
#define CUTRACE_PRELOAD_RECORDER_TEST_RUNNERS_CURRENT_TEST_H

#include "preload/recorder/dispatch.h"

#define ERROR_IDS 40960 /* every id of an error is less */

#pragma GCC visibility push(hidden)

/* Before each call that is not a getter, and after each that failed. It must be quick. */
bool tests_due(uint64_t time); /* whether tests_look() has anything to do */
void tests_look(struct record *record);
void tests_note_error(struct record *record);

/* Each time that an error comes, before its event is written. */
void tests_count_error(uint32_t id, int code);
void tests_count_library_error(uint32_t id);

/* The process is about to exit. */
void tests_finish(void);

/* Writes down the test that ran at that time, if it is still remembered. */
void tests_describe_at(uint64_t time);

#pragma GCC visibility pop

#endif
