/* Finds out which test is running. */
#ifndef CUTRACE_RECORDER_TESTS_H
#define CUTRACE_RECORDER_TESTS_H

#include "preload/recorder/recorder.h"

#pragma GCC visibility push(hidden)

/* Before each call that is not a getter, and after each that failed. It must be quick. */
void tests_look(struct record *record);
void tests_note_error(struct record *record);

#pragma GCC visibility pop

#endif
