/*
 * Cleans up after runs that were killed. A run's scratch folder has a lock file, which its launcher
 * and supervisor hold, and which names what else the run has made. A temporary trace has one too,
 * since it outlasts the scratch folder when the machine restarts.
 */
#ifndef CUTRACE_CLI_STORAGE_STALE_RUNS_H
#define CUTRACE_CLI_STORAGE_STALE_RUNS_H

#include "cli/storage/workspace.h"

#include <glib.h>

/* Writes the lock files, and holds them for as long as this process lives. */
void stale_runs_claim(const struct workspace *workspace);

/* Holds them in a helper too. */
void stale_runs_hold(const struct workspace *workspace);

/* The run has made SYSTEM_SOCKETS. */
void stale_runs_note_sockets(const struct workspace *workspace);

/* The temporary trace is to stay. */
void stale_runs_release_trace(const struct workspace *workspace);

/* Makes a trace self-contained, unless the launcher has. `gap` may be NULL. */
void stale_runs_finish_trace(const struct workspace *workspace, const char *gap);

/* The trace of this user's run with that scratch folder, for g_free(); or NULL. */
char *stale_runs_trace_of(const char *scratch);
/* Those of all such runs on this machine. */
GPtrArray *stale_runs_list_traces(void);

/* Removes what this user's dead runs have left, and finishes the traces that they were to keep. */
void stale_runs_sweep(void);

#endif
