/*
 * Follows a line of the Python that torch.compile generates back to the program's own. Its comments
 * name each kernel's operators and graph nodes, and the cache beside it has each node's line.
 */
#ifndef CUTRACE_ANALYZER_SYMBOLS_INDUCTOR_H
#define CUTRACE_ANALYZER_SYMBOLS_INDUCTOR_H

#include <stdbool.h>

#include "analyzer/symbols/inductor_graph.h"

struct inductor_origin {
    GPtrArray *operators; /* "aten::embedding"; perhaps none */
    GPtrArray *lines;     /* struct graph_line, those that index a tensor first; perhaps none */
};

bool inductor_is_output(const char *file);

/* Remembers what it has read. The arena owns it, and all that it gives. */
struct inductor *inductor_create(struct arena *arena);

/* The graph that the output was made from, or NULL. */
const struct inductor_graph *inductor_find_graph(struct inductor *inductor, const char *file);

/* `graph` may be NULL. `lines` are the output's, and `number` counts them from 1. */
struct inductor_origin inductor_find_origin(struct arena *arena, const struct inductor_graph *graph,
                                            const GPtrArray *lines, unsigned number);

#endif
