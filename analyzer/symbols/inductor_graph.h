/* Reads an entry of Inductor's graph cache: a pickle, which is only scanned for its strings. */
#ifndef CUTRACE_ANALYZER_SYMBOLS_INDUCTOR_GRAPH_H
#define CUTRACE_ANALYZER_SYMBOLS_INDUCTOR_GRAPH_H

#include "common/arena.h"

/* A line of the program that torch.compile was given, as it was when it was compiled. */
struct graph_line {
    const char *file, *function, *code;
    unsigned number;
};

/* From this line of Inductor's output on, the code ends with work of that line of the program. */
struct graph_span {
    unsigned from;
    const struct graph_line *line; /* or NULL */
};

struct inductor_graph {
    GHashTable *nodes; /* name -> struct graph_line */
    GPtrArray *spans;  /* struct graph_span, in order */
};

/* Whatever can be read. */
struct inductor_graph *inductor_graph_parse(struct arena *arena, const void *pickle, size_t size);

/* The name of the output that the entry is for, from its first bytes. NULL or to g_free(). */
char *inductor_graph_key(const void *pickle, size_t size);

#endif
