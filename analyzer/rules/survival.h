/*
 * Whether the program went past an error. That a command failed counts against an error only if it
 * did not: one that it went past is weighed as if the command had succeeded.
 */
#ifndef CUTRACE_ANALYZER_RULES_SURVIVAL_H
#define CUTRACE_ANALYZER_RULES_SURVIVAL_H

#include "analyzer/findings/finding.h"

/* Whether the command failed, and not plainly through an interrupt or another rank. */
bool process_may_have_failed_command(const struct process *process);

/* That, and the process itself is known to have failed, or runs tests. */
bool process_failed_with_command(const struct process *process);

/* Whether, after the process had ended, the one that started it began to use the GPU anew. */
bool parent_went_on(const struct process *process);

/* When it began to exit, or died; for one still running, when it was last seen. */
uint64_t process_end_time(const struct process *process);

/* Whether it made a context or used a new kernel after `from` and before `until`. */
bool process_began_work(const struct process *process, uint64_t from, uint64_t until);

/* In these, `id` is that of an error of the driver, the runtime or a library: see error_links.h. */
bool error_was_survived(const struct process *process, uint32_t id);
bool error_may_have_failed_command(const struct process *process, uint32_t id);
bool error_was_in_passing_tests(const struct process *process, uint32_t id);

/* For a lost allocation: takes no evidence that a dying program's clean-up could also give. */
bool error_was_surely_survived(const struct error *error);

/* Whether any of the errors that the finding accounts for may have. */
bool finding_may_have_failed_command(const struct finding *finding);

#endif
