/* The folders of one run. All paths are absolute. */
#ifndef CUTRACE_CLI_STORAGE_WORKSPACE_H
#define CUTRACE_CLI_STORAGE_WORKSPACE_H

#include "cli/options.h"
#include "cli/storage/job_folder.h"

#include <stdbool.h>
#include <sys/types.h>

#define SHARED_MEMORY "/dev/shm"

#define RUN_LOCK "run.lock" /* see stale_runs.h */

/* In the scratch folder, followed by a process's id: the pipe that asks its driver for a dump. */
#define DUMP_PIPE_PREFIX "dump-pipe."

struct workspace {
    const struct options *options;
    char *libraries;  /* ../lib/cutrace, seen from this program */
    char *scratch;    /* in shared memory; holds the next two */
    char *pages;      /* the progress pages while the command runs */
    char *lttng_home; /* the daemon's sockets and log */
    char *trace;
    char *named; /* the trace as the user would name it; NULL without -o */
    struct job_folder job;
    char *ctf;
    char *dumps;    /* in the trace; NULL unless GPU core dumps are wanted */
    bool temporary; /* the trace goes away with the workspace */
    bool created;   /* the trace folder did not exist before */
};

/* Makes the folder of -o, or a rank's folder in it. Call _deinit after a failure too. */
bool workspace_init(struct workspace *workspace, const struct options *options, char **error);
/* Makes all else that recording needs. Without -o the trace folder is a temporary one. */
bool workspace_prepare(struct workspace *workspace, char **error);
void workspace_deinit(struct workspace *workspace);

/* Makes the trace self-contained and private, once recording has ended. Safe to repeat. */
bool workspace_collect(const struct workspace *workspace, char **error);

/* The scratch folder, and the trace if it is temporary. */
void workspace_remove_temporary_files(struct workspace *workspace);

/* Undoes the trace folder, for a command that never ran. */
void workspace_discard_trace(const struct workspace *workspace);

/* Moves a temporary trace to where it stays, and returns that path as the user should see it. */
char *workspace_keep_trace(struct workspace *workspace, const char *command, pid_t pid);

#endif
