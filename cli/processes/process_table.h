/*
 * Follows each member, which is a process that has asked for a CUDA library, to its end, and keeps
 * the deaths. Of other processes it knows only the name and what their parents report.
 */
#ifndef CUTRACE_CLI_PROCESSES_PROCESS_TABLE_H
#define CUTRACE_CLI_PROCESSES_PROCESS_TABLE_H

#include "format/process_event.h"

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

struct process_table;

struct process_table *process_table_create(const char *pages);
void process_table_destroy(struct process_table *process_table);

void process_table_handle_event(struct process_table *process_table,
                                const struct process_event *event);
void process_table_note_lost_events(struct process_table *process_table);

/* Becomes readable when a member ends; then call process_table_note_ends(). */
int process_table_descriptor(const struct process_table *process_table);
void process_table_note_ends(struct process_table *process_table);

/* To be called regularly. With `last`, it waits for no more news. */
void process_table_poll(struct process_table *process_table, bool last);

bool process_table_uses_cuda(const struct process_table *process_table, pid_t pid);
/* pid_t: the members that were alive at the last look. */
void process_table_list_cuda_pids(const struct process_table *process_table, GArray *pids);
/* Whether the process has started a program under the preload since then. */
bool process_table_saw_start(const struct process_table *process_table, pid_t pid, uint64_t since);

/* Grows whenever the next would give something new. */
uint64_t process_table_version(const struct process_table *process_table);
json_t *process_table_deaths(const struct process_table *process_table);
uint64_t process_table_deaths_dropped(const struct process_table *process_table);

#endif
