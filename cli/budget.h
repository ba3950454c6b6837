/* Keeps a run within --max-size, and within its share of the disk and of shared memory. */
#ifndef CUTRACE_CLI_BUDGET_H
#define CUTRACE_CLI_BUDGET_H

#include "cli/workspace.h"
#include "format/board.h"

struct budget {
    const struct workspace *workspace;
    struct board *board;
    uint64_t most;           /* bytes, however much room the disk gains */
    uint64_t limit;          /* bytes, as last worked out */
    uint64_t ended_size;     /* of the pages that have been moved into the trace */
    uint64_t surveyed_pages; /* the size of all pages when the limit was last worked out */
    int64_t next_survey;
    int reserve; /* a nameless file that holds room for the end of the trace, or -1 */
};

/* Makes the board, in the daemon's home. Call _deinit after a failure too. */
bool budget_init(struct budget *budget, const struct workspace *workspace, char **error);
void budget_deinit(struct budget *budget);

/* To be called now and then. Returns the milliseconds until the next time. */
int budget_enforce(struct budget *budget);

/* Once the command has ended: frees the room that was held back. */
void budget_release(struct budget *budget);

/* A sentence, to be freed, if something went unrecorded for lack of room; otherwise NULL. */
char *budget_find_gap(const struct budget *budget);

#endif
