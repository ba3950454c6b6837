/* What came of one process's library loads, for the rule that judges its failures. */
#ifndef CUTRACE_ANALYZER_LIBRARIES_LOAD_RESULTS_H
#define CUTRACE_ANALYZER_LIBRARIES_LOAD_RESULTS_H

#include "analyzer/libraries/run_loader.h"

enum stage { STAGE_START, STAGE_DLOPEN, STAGE_DLSYM, STAGE_CALL };

struct library_failure {
    uint64_t time;
    enum stage stage;
    struct problem problem;
    const char *family;
    bool dependency;                     /* needed by what was asked for */
    bool answered_later;                 /* a later dlopen of the family got a library */
    bool while_starting;                 /* by the constructor of a linked library */
    GPtrArray *sought;                   /* struct place */
    const struct library_choice *choice; /* the copy that lacks something, or NULL */
    GPtrArray *copies;                   /* of the family, nearest to the program first */
    GPtrArray *providers;                /* those of them that have what is lacking */
};

struct load_results {
    const char *program;
    const char *library_path;
    const char *outer_library_path; /* the one that cutrace was started with */
    int status;                     /* -1 unless it exited */
    GPtrArray *choices, *failures;
    uint64_t ended, last_load; /* 0 if unknown */
    uint64_t latest_start;     /* of any program of the command */
};

/* Also adds the processes that only a failure tells of. */
void trace_read_libraries(struct trace *trace);

/* NULL if the process touched no CUDA library. */
const struct load_results *process_load_results(const struct process *process);

/* probe_outcome.c. Whether the process, or the command that ran it, did other things after that
 * time. */
bool process_carried_on(const struct process *process, uint64_t time);
bool process_succeeded(const struct process *process);

/* analyzer/rules/setup/library_advice.c. A shell command after which `name` leads to the copy, if
 * nothing else answers it first or if `first` is set. NULL if the copy cannot stand in for that
 * name. */
const char *command_to_find(struct arena *arena, const char *name, const struct library_copy *copy,
                            bool first);
bool is_in_library_path(const struct library_choice *choice, const struct library_copy *copy);

#endif
