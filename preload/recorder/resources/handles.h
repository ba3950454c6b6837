/* Follows the driver's handles, to tell when a call is given one that was destroyed. */
#ifndef CUTRACE_PRELOAD_RECORDER_RESOURCES_HANDLES_H
#define CUTRACE_PRELOAD_RECORDER_RESOURCES_HANDLES_H

#include "preload/recorder/dispatch.h"

#pragma GCC visibility push(hidden)

/* After the handlers for a call's role, before the driver runs and when it has returned. */
void handles_begin(struct record *record);
void handles_end(struct record *record);

bool handle_look_up_destroyed(uint64_t handle);
bool handles_any_stream_destroyed(void); /* ever */

/* For a call of the runtime. Returns the id for its `stale_result`, or 0. */
uint32_t handles_note_use(struct record *record, const char *call, uint64_t handle);

/* For what is kept in another table, whose history the caller has filled in. */
void handles_note_failed_use(struct record *record, struct event_stale_use *use);

#pragma GCC visibility pop

/* The recorder must never pass such a handle to the driver, which may crash on it. */
static inline bool handle_is_destroyed(const void *handle)
{
    return __builtin_expect(may_be_destroyed(preload, (uint64_t)handle), 0) &&
           handle_look_up_destroyed((uint64_t)handle);
}

#endif
