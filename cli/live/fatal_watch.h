/*
 * Notices from the pages that a process has had a fault or has died, and has that reported while
 * the command goes on. The analysis has a process of its own, like that of a hang.
 */
#ifndef CUTRACE_CLI_LIVE_FATAL_WATCH_H
#define CUTRACE_CLI_LIVE_FATAL_WATCH_H

#include "cli/storage/workspace.h"
#include "format/page.h"

struct fatal_watch *fatal_watch_create(const struct workspace *workspace);

/* Ends an analysis that is under way, since the final one follows. */
void fatal_watch_destroy(struct fatal_watch *watch);

/* After each look at a process. The last has `alive` false. */
void fatal_watch_note(struct fatal_watch *watch, const struct page_header *header, bool alive,
                      uint64_t now);

/* Does what is due, without waiting. */
void fatal_watch_step(struct fatal_watch *watch, uint64_t now);

#endif
