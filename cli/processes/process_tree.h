/* Processes, as /proc shows them. */
#ifndef CUTRACE_CLI_PROCESSES_PROCESS_TREE_H
#define CUTRACE_CLI_PROCESSES_PROCESS_TREE_H

#include <stdbool.h>
#include <sys/types.h>

/* By a signal or by a debugger. */
bool process_is_stopped(pid_t pid);

/* Whether it has the file of that name in its memory, which no other owner of its id would. */
bool process_maps_file(pid_t pid, const char *name);

/* Members are known by id and start time, so one that ends is never taken for a later one. */
struct process_tree *process_tree_create(void);
void process_tree_destroy(struct process_tree *tree);
void process_tree_add(struct process_tree *tree, pid_t pid);
/* Adds the processes below the members. */
void process_tree_extend(struct process_tree *tree);
/* Sends SIGKILL to the members and all below them, parents first. */
void process_tree_kill(struct process_tree *tree);

#endif
