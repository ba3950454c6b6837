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

/* `lines` are the file's, and `number` counts them from 1. */
struct inductor_origin inductor_find_origin(struct inductor *inductor, const char *file,
                                            const GPtrArray *lines, unsigned number);

#endif
