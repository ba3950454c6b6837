/*
 * Reads a process's progress counters from outside, since it cannot while it waits or sleeps, and
 * keeps the last reading for when it is gone.
 */
#ifndef CUTRACE_CLI_HANGS_COUNTER_WATCH_H
#define CUTRACE_CLI_HANGS_COUNTER_WATCH_H

#include <sys/types.h>

#include "format/page.h"

/* `path` is that of the process's page. */
struct counter_watch *counter_watch_create(pid_t pid, const char *path);
void counter_watch_destroy(struct counter_watch *watch);

/* Only while the process lives. `page` is the head of the page that is open as `file`. */
void counter_watch_read(struct counter_watch *watch, int file, struct page *page);

/* Adds to a copy of the page what the last reading said. */
void counter_watch_apply(const struct counter_watch *watch, struct page *page);

/* Does the same to the page that a process has left, of which `page` is a copy. */
void counter_watch_store(const struct counter_watch *watch, struct page *page);

#endif
