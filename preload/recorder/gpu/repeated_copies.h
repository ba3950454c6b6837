/*
 * Notices asynchronous copies from one address that overlap in time. Such a copy reads its source
 * when it runs, so a program that refills the source for the second may spoil the first.
 */
#ifndef CUTRACE_PRELOAD_RECORDER_GPU_REPEATED_COPIES_H
#define CUTRACE_PRELOAD_RECORDER_GPU_REPEATED_COPIES_H

#include "preload/recorder/resources/resources.h"

#pragma GCC visibility push(hidden)

void repeated_copies_note(const struct record *record); /* any copy, once its call has returned */
void repeated_copies_describe(uint32_t snapshot, struct addresses *sources);

#pragma GCC visibility pop

#endif
