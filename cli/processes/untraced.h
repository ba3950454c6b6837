/* Notices the children that the preload cannot follow, and whether they use CUDA. */
#ifndef CUTRACE_CLI_PROCESSES_UNTRACED_H
#define CUTRACE_CLI_PROCESSES_UNTRACED_H

#include "cli/processes/process_table.h"

struct untraced;

struct untraced *untraced_create(const char *pages, const struct process_table *process_table);
void untraced_destroy(struct untraced *untraced);

/* `text` has the news's two texts. */
void untraced_hear(struct untraced *untraced, const struct process_event *event, const char *text);

/* Looks at those that are due, or with `last` at all. Gives the time of the next look. */
uint64_t untraced_look(struct untraced *untraced, bool last);

/* One for each `key`. `cuda` says that CUDA was used there, and not just that it may have been. */
void untraced_add_gap(struct untraced *untraced, const char *key, bool cuda, char *text);

/* Grows whenever the next would give something new. */
uint64_t untraced_version(const struct untraced *untraced);
json_t *untraced_gaps(const struct untraced *untraced);

#endif
