/* Finds the first call on which the ranks of a team differ. */
#ifndef CUTRACE_ANALYZER_RULES_COLLECTIVES_COMPARE_H
#define CUTRACE_ANALYZER_RULES_COLLECTIVES_COMPARE_H

#include "analyzer/rules/collectives/team.h"

/* One call of a communicator: a collective, or a send or receive of `member`'s with `peer`. */
struct call_place {
    const struct member *member;
    unsigned function;
    int peer;
    uint64_t sequence;
};

struct mismatch {
    struct call_place place; /* its member is NULL if the ranks agree */
    const struct member *other;
    /* If not 0, they differed somewhere from this call on, and the log no longer has those. */
    uint64_t lost_from, lost_to;
};

struct mismatch team_find_mismatch(const struct team *team);

/* "count", "type" and so on; or NULL if the two calls go together. */
const char *calls_differ_in(const struct logged_call *a, const struct logged_call *b);

/* A call that some ranks finished and exited after, though the others never made it. */
struct call_place team_find_surplus(const struct team *team);

/* For stacks of two processes, which may be NULL. */
bool is_same_place(const struct stack *a, const struct stack *b);

/*
 * Equal calls from different lines can hide a surplus one. This gives the number of `ahead`'s call
 * after which its lines are those of `behind`, one call late, up to `sequence`; or 0.
 */
uint64_t find_shift(const struct member *ahead, const struct member *behind, uint64_t sequence);

#endif
