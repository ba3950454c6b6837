/*
 * Follows each process that has asked for a CUDA library to its end, and logs what it saw. Of other
 * processes it knows only the name and what their parents report.
 */
#ifndef CUTRACE_CLI_PROCESSES_PROCESS_TABLE_H
#define CUTRACE_CLI_PROCESSES_PROCESS_TABLE_H

#include "cli/processes/event_log.h"

struct process_table *process_table_create(struct event_log *log);
void process_table_destroy(struct process_table *table);

void process_table_handle_event(struct process_table *table, const struct process_event *event);

/* Becomes readable when a process ends; then call process_table_note_ends(). */
int process_table_descriptor(const struct process_table *table);
void process_table_note_ends(struct process_table *table);

/* To be called regularly. With `last`, it waits for no more events. */
void process_table_poll(struct process_table *table, bool last);

/* Whether the process is followed, and is still the program that asked for the library. */
bool process_table_uses_cuda(const struct process_table *table, pid_t pid);
/* Whether it is followed, and was alive at the last look. */
bool process_table_saw_alive(const struct process_table *table, pid_t pid);
/* Whether it has started a program under the preload since then. */
bool process_table_saw_start(const struct process_table *table, pid_t pid, uint64_t since);

#endif
