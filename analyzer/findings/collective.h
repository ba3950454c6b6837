/* The NCCL call that a finding is about, and what each rank did in its place. */
#ifndef CUTRACE_ANALYZER_FINDINGS_COLLECTIVE_H
#define CUTRACE_ANALYZER_FINDINGS_COLLECTIVE_H

#include "analyzer/findings/rank_set.h"
#include "analyzer/findings/report.h"
#include "analyzer/model/collectives.h"

enum call_state {
    CALL_ABSENT,   /* not made, or no longer in the log */
    CALL_IN_CALL,  /* NCCL had not returned */
    CALL_QUEUED,   /* behind other unfinished work */
    CALL_STARTED,  /* the oldest of its rank's unfinished calls */
    CALL_FINISHED, /* or not known to be otherwise */
};

/* Ranks that did the same. */
struct rank_group {
    struct rank_set *ranks;
    const char *text;                 /* "called ncclAllReduce(256 float32, sum)" */
    const char *function;             /* NULL if they made no call */
    const struct logged_call *logged; /* NULL for a call that moves no data */
    enum call_state state;
    const struct stack *stack; /* of the first of them: the call, or where it was last seen */
    bool is_at_first_place;    /* its stack has the same lines as the first group's */
};

enum { GRID_COLUMNS = 9 };

/* Ranks that made the same calls around the one in question, and got as far. */
struct grid_row {
    struct rank_set *ranks;
    struct grid_cell {
        const struct logged_call *call;
        enum call_state state;
    } cells[GRID_COLUMNS];
};

struct collective {
    uint32_t communicator; /* counting from 1, in the order that one of its ranks made them */
    int size;
    uint64_t sequence;   /* 0 for a call that makes or ends the communicator */
    bool is_partial;     /* some of its ranks are in no trace of the report */
    bool is_consequence; /* the finding is about why a rank stayed away from it */
    GPtrArray *groups;   /* struct rank_group, the most suspect first */
    GPtrArray *rows;     /* struct grid_row; empty unless it is about a collective */
    uint64_t first_column;
};

/* Whether a finding is about a call of NCCL's that the report has, or has not, all ranks of. */
bool report_has_collective(const struct report *report, bool partial);

const char *call_state_name(enum call_state state);

/* "ncclBroadcast(256 float32, root 0)", for g_free(). */
char *logged_call_describe(const struct logged_call *call);

#endif
