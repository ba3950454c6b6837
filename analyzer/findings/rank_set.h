/* A set of ranks, and its description in ranges. */
#ifndef CUTRACE_ANALYZER_FINDINGS_RANK_SET_H
#define CUTRACE_ANALYZER_FINDINGS_RANK_SET_H

#include <stdbool.h>

#include "common/arena.h"

struct rank_set;

struct rank_set *rank_set_create(struct arena *arena);
void rank_set_add(struct rank_set *set, int rank);
void rank_set_add_all(struct rank_set *set, const struct rank_set *more);
bool rank_set_has(const struct rank_set *set, int rank);
int rank_set_count(const struct rank_set *set);
/* In order, with GINT_TO_POINTER(). For g_list_free(). */
GList *rank_set_list(const struct rank_set *set);

/* "rank 3" or "ranks 0-2, 4-7". The arena owns the text. */
const char *rank_set_describe(const struct rank_set *set);
/* The same, for the ranks below `size` that are not in the set. */
const char *rank_set_describe_others(const struct rank_set *set, int size);

#endif
