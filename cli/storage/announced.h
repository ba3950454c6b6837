/*
 * The errors that were made known while the command ran. The launcher and the processes that it
 * forks for analyses share this list, through a file in memory.
 */
#ifndef CUTRACE_CLI_STORAGE_ANNOUNCED_H
#define CUTRACE_CLI_STORAGE_ANNOUNCED_H

#include "analyzer/findings/finding.h"

#include <sys/types.h>

/* Before any such process is forked. Without it the list stays empty. */
void announced_init(void);

/* Held while a process prints or writes a report, so that it is not ended half-way. */
void announced_lock(void);
void announced_unlock(void);

/* Like fork(), for such a process. It may be killed at any time. */
pid_t announced_fork_analysis(void);
/* Ends it, but not half-way through a report. */
void announced_end_analysis(pid_t analysis);

/* `text` is what was printed and is not to be repeated, or NULL. */
void announced_add(const struct finding *finding, const char *text);

/* How often the finding had occurred when it was last added; or 0. */
uint64_t announced_count(const struct finding *finding);

/* The texts, by fingerprint. */
GHashTable *announced_texts(void);

#endif
