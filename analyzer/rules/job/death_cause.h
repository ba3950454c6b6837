/* Whether a death follows from an earlier finding of the process. */
#ifndef CUTRACE_ANALYZER_RULES_JOB_DEATH_CAUSE_H
#define CUTRACE_ANALYZER_RULES_JOB_DEATH_CAUSE_H

#include "analyzer/findings/report.h"

/* How long a program may take to die of an error, or a job to fail of a death. */
#define AFTERMATH UINT64_C(30000000000)

/* The error that a process died of at that time, by its own doing, or NULL. */
struct finding *find_fatal_error(const struct report *report, const struct process *process,
                                 uint64_t time);

/* The hang that it was still in, or NULL. */
struct finding *find_fatal_hang(const struct report *report, const struct process *process);

/* Whether the finding arose in the process's last test, or the process died in none. */
bool arose_in_last_test(const struct finding *finding);

/* Whether an abort at that time is plainly how the process gave up over that error. */
bool abort_is_ending_of(const struct finding *cause, uint64_t time);

#endif
