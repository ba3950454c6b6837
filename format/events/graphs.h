/* Parts of a snapshot that show memory being used out of order. */
#ifndef CUTRACE_FORMAT_EVENTS_GRAPHS_H
#define CUTRACE_FORMAT_EVENTS_GRAPHS_H

/* clang-format off */

/*
 * A node of a listed graph that allocates memory or, with `frees`, frees it; a free has no `size`.
 * Vertices count all of a graph's nodes from 0, in the order that they were added.
 */
#define FIELDS_snapshot_memory_node(F) F(U32, snapshot) F(U32, graph) F(U32, vertex) F(U32, frees) \
    F(HEX, address) F(U64, size) F(U32, stack)
/* Some of the `total` edges of a graph that has such nodes. Each is from << 32 | to. */
#define FIELDS_snapshot_edges(F) F(U32, snapshot) F(U32, graph) F(U32, total) F(WORDS, edges)
/*
 * An unfinished asynchronous copy, queued at `next_time`, from the same address as an earlier one
 * that was not known to have finished by then. The other fields are those of the earlier one.
 */
#define FIELDS_snapshot_repeated_copy(F) F(U32, snapshot) F(HEX, source) F(HEX, destination) \
    F(U64, size) F(U64, time) F(U32, stack) F(U64, next_time) F(U32, next_stack)

#define GRAPH_EVENTS(E) E(snapshot_memory_node) E(snapshot_edges) E(snapshot_repeated_copy)

/* clang-format on */

#endif
