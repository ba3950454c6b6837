/* What the recorder does when something has gone wrong, or may have. */
#ifndef CUTRACE_PRELOAD_RECORDER_FAULTS_STICKY_ERROR_H
#define CUTRACE_PRELOAD_RECORDER_FAULTS_STICKY_ERROR_H

#include "preload/recorder/dispatch.h"

#pragma GCC visibility push(hidden)

/* failed_calls.c */
void error_returned(struct record *record);
void errors_note_success(struct record *record);
/* For calls above the driver. Counts the failure, and returns its id if it is a new kind, or 0. */
uint32_t error_count_if_new(const struct record *record);
uint32_t error_count(const struct record *record, bool *is_new); /* the same, for any kind */
bool errors_await_retry(unsigned entry);
void errors_thread_ending(struct thread *thread);
void errors_emit_totals(void);

/* driver_log.c */
void driver_log_listen(void);

/* sticky_error.c */
void failure_aborts(void);
void failure_lock(void);
void failure_unlock(void);
/* Any error that the driver has for the context, which need not be current. */
CUresult failure_of(const struct context *context);
/* Under that lock. `record` and `error` are the call that got the code, if it was the program's. */
void failure_noticed(enum snapshot_reason reason, int code, struct context *context,
                     struct record *record, uint32_t error);

/* snapshot.c. Lists the streams of the contexts that `includes` picks, and returns the id. */
uint32_t snapshot_write(struct event_snapshot *snapshot, uint8_t flag,
                        bool (*includes)(const struct context *context, const void *data),
                        const void *data);

/* fault_record.c */
/* Adds the addresses whose buffers the snapshot should list. */
struct addresses;
struct tensor_queries;
void fault_record_describe(uint32_t snapshot, int device, struct addresses *addresses,
                           struct tensor_queries *tensors);

/* idle_fault.c */
void fault_heard(bool certain);
void idle_fault_note_context(const struct context *context);
void idle_fault_stop(void); /* before the driver is shut down */

/* exit_check.c */
void exit_check_install_fallback(void);
void exit_check_install(void);
void exit_check_immediate(void);
void exit_check_before_exec(void);
void release_check(struct context *context, struct record *record);
void release_note_unfinished(struct context *context, struct record *record); /* once it is gone */

#pragma GCC visibility pop

#endif
