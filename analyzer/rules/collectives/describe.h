/* Words the findings about a team. None of them is added to the report here. */
#ifndef CUTRACE_ANALYZER_RULES_COLLECTIVES_DESCRIBE_H
#define CUTRACE_ANALYZER_RULES_COLLECTIVES_DESCRIBE_H

#include "analyzer/rules/collectives/waits.h"

/* groups.c */

/* Sorts the ranks that take part in the call by what they did in its place. */
struct collective *collective_at(const struct team *team, struct call_place place);
/* One with no groups yet. */
struct collective *collective_create(struct arena *arena, struct call_place place);
/* Ranks with one text share a group. */
void collective_add(struct arena *arena, struct collective *collective, const struct rank *rank,
                    struct rank_group group);
struct rank_group group_of_call(struct arena *arena, struct call_place place);
/* Says where the rank was instead. `member` may be NULL. */
struct rank_group group_of_absentee(struct arena *arena, const struct rank *rank,
                                    const struct member *member);
/* "collective 7 of communicator 1", "receive 2 from rank 0 on communicator 1" */
const char *place_describe(struct arena *arena, struct call_place place);
/* "ncclAllReduce (collective 7 of communicator 1)" */
const char *place_describe_call(struct arena *arena, struct call_place place);

/* late.c: rewords a rank's hang that ended, if another rank made the call that much later. */
void describe_late_arrival(const struct team *team, const struct rank *rank, struct finding *hang);

/* describe.c */

struct finding *describe_mismatch(const struct team *team, struct mismatch mismatch);
/* Some ranks made the call, and the others went on to end the communicator or to exit. */
struct finding *describe_surplus(const struct team *team, struct call_place place,
                                 const struct rank *leaver); /* which may be NULL */
struct finding *describe_cycle(const struct team *team, struct blockage blockage);
struct finding *describe_absence(const struct team *team, struct blockage blockage);
struct finding *describe_endless_call(const struct team *team, struct blockage blockage);
/* Adds to the holder's own finding who waited for it. */
void describe_victims(const struct team *team, struct blockage blockage, struct finding *cause);

#endif
