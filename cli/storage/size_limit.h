/* Keeps a run within --max-size, and within its share of the disk and of shared memory. */
#ifndef CUTRACE_CLI_STORAGE_SIZE_LIMIT_H
#define CUTRACE_CLI_STORAGE_SIZE_LIMIT_H

#include "cli/storage/workspace.h"
#include "format/session_state.h"

struct size_limit {
    const struct workspace *workspace;
    struct session_state *session_state;
    uint64_t most;              /* bytes, however much room the disk gains */
    uint64_t limit;             /* bytes, as last worked out */
    uint64_t ended_size;        /* of the pages that have been moved into the trace */
    uint64_t measured_pages;    /* the size of all pages when the limit was last worked out */
    uint32_t measured_arrivals; /* of processes, by then */
    int64_t next_measure;
    int reserve; /* a nameless file that holds room for the end of the trace, or -1 */
};

/* Makes the session state, in the daemon's home. Call _deinit after a failure too. */
bool size_limit_init(struct size_limit *size_limit, const struct workspace *workspace,
                     char **error);
void size_limit_deinit(struct size_limit *size_limit);

/* To be called now and then. Returns the milliseconds until the next time. */
int size_limit_enforce(struct size_limit *size_limit);

/* Once the command has ended: frees the room that was held back. */
void size_limit_release(struct size_limit *size_limit);

/* A sentence, to be freed, if something went unrecorded for lack of room; otherwise NULL. */
char *size_limit_find_gap(const struct size_limit *size_limit);

#endif
