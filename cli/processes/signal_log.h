/* Remembers the latest signals that the job sent or was sent, to tell who ended a process. */
#ifndef CUTRACE_CLI_PROCESSES_SIGNAL_LOG_H
#define CUTRACE_CLI_PROCESSES_SIGNAL_LOG_H

#include "analyzer/model/process_exits.h"
#include "format/process_event.h"

enum { SIGNALS_KEPT = 4096 };

/* All zeros is a valid value. */
struct signal_log {
    struct process_event sent[SIGNALS_KEPT];
    uint64_t count;
    uint64_t stopped; /* when cutrace began to end the job, or 0 */
};

void signal_log_add(struct signal_log *signal_log, const struct process_event *event);

/* Fills in the sender and `told_to_end`. `group` is the process's when last seen, or 0. */
void signal_log_explain(const struct signal_log *signal_log, pid_t group,
                        struct process_exit *process_exit);

#endif
