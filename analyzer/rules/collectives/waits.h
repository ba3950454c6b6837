/* Follows the ranks' waits, across communicators, to the rank that holds up the rest. */
#ifndef CUTRACE_ANALYZER_RULES_COLLECTIVES_WAITS_H
#define CUTRACE_ANALYZER_RULES_COLLECTIVES_WAITS_H

#include "analyzer/rules/collectives/compare.h"

/* A rank's oldest unfinished call that some others keep from ending. */
struct wait {
    struct call_place place;
    const struct nccl_work *work;
    const GPtrArray *blockers; /* struct rank */
    bool are_behind;           /* they have made the call too, behind one that is stuck */
};

enum blockage_kind {
    BLOCKAGE_NONE,
    BLOCKAGE_RANK,  /* `holder` waits for no other rank, and has not joined in */
    BLOCKAGE_CYCLE, /* each of `path` waits for the next, and the last for the first */
    BLOCKAGE_CALL,  /* no rank that the report has keeps the wait from ending */
};

struct blockage {
    enum blockage_kind kind;
    struct rank *waiter; /* whose wait is nearest to the cause */
    struct rank *holder;
    GPtrArray *path; /* struct rank */
};

/* Each rank's `trouble` must have been set. */
struct blockage team_find_blockage(const struct team *team);

/* Whether something shows that its work stood still, which being unconfirmed does not. */
bool rank_is_waiting(const struct rank *rank);

#endif
