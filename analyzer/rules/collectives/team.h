/* Ranks that are joined by NCCL's communicators, with each one's unfinished work and its end. */
#ifndef CUTRACE_ANALYZER_RULES_COLLECTIVES_TEAM_H
#define CUTRACE_ANALYZER_RULES_COLLECTIVES_TEAM_H

#include "analyzer/findings/collective.h"
#include "analyzer/findings/report.h"
#include "analyzer/model/process_exits.h"
#include "analyzer/model/stall.h"

/* One GPU of one process. */
struct rank {
    const struct process *process;
    int device;
    int number; /* the job's for it, or else that in its largest communicator */
    GPtrArray *members;
    struct rank *joined; /* towards the one that stands for its team */

    GPtrArray *unfinished;            /* struct nccl_work, oldest first */
    uint64_t gave_up;                 /* when it aborted that work or NCCL failed it; or 0 */
    const struct event *error;        /* NCCL's first since it last made a communicator, or NULL */
    const struct stall *stall;        /* the last, unless its work then finished; or NULL */
    const struct process_exit *death; /* or NULL */
    uint64_t ended;                   /* when it gave up or its process ended; or 0 */
    uint64_t waited;                  /* for how long that work is known to have stood still */
    const char *trigger;              /* why that counts as a hang; or NULL */

    /* Set by waits_find(). */
    struct finding *trouble; /* of its own, which keeps it from going on; or NULL */
    struct wait *wait;       /* or NULL */
    bool visited;
};

struct member {
    struct rank *rank;
    struct communicator *communicator;
    const struct event_communicator *facts;
    const struct event *end;          /* the first call that ends it, or NULL */
    const struct series *collectives; /* or NULL */
};

struct communicator {
    int size;
    GPtrArray *members; /* those that were recorded, in the order of their ranks */
    bool is_ambiguous;  /* two claim one rank, so its members may be of different jobs */
};

struct team {
    struct arena *arena;
    GPtrArray *ranks, *communicators;
};

/* struct team */
GPtrArray *teams_find(const struct report *report);

/* Each gives NULL if there is none. */
const struct member *communicator_member(const struct communicator *communicator, int rank);
const struct member *rank_member(const struct rank *rank, uint32_t communicator);

/* A series by its function and its peer, as for nccl_series(). */
const struct series *member_series(const struct member *member, unsigned function, int peer);
/* The unfinished work that has that call, or NULL. */
const struct nccl_work *member_work(const struct member *member, unsigned function, int peer,
                                    uint64_t sequence);
/* How many calls of the series it is known to have made. */
uint64_t member_calls(const struct member *member, unsigned function, int peer);
/* Whether it may have made more than that. */
bool member_may_have_more(const struct member *member, unsigned function, int peer);
enum call_state member_state(const struct member *member, unsigned function, int peer,
                             uint64_t sequence);

/* A time of the rank's, on the job's clock. */
uint64_t rank_time(const struct rank *rank, uint64_t time);

/* rank_state.c: fills in what follows `joined`, up to `trigger`. */
void rank_read_state(struct arena *arena, struct rank *rank);
/* An abort lets a rank's queued kernels run, which releases its peers'. Those count as unfinished.
 */
void team_undo_abort(const struct team *team);

static inline unsigned transfer_counterpart(unsigned function)
{
    return function == NCCL_Send ? NCCL_Recv : NCCL_Send;
}

#endif
