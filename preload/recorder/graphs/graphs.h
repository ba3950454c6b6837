/* The recorder's copy of an executable graph's contents. */
#ifndef CUTRACE_PRELOAD_RECORDER_GRAPHS_GRAPHS_H
#define CUTRACE_PRELOAD_RECORDER_GRAPHS_GRAPHS_H

#include "preload/recorder/dispatch.h"

/* A kernel, copy or fill, at any depth of child graphs. */
struct node {
    CUgraphNode handle; /* by which the program names it to the executable graph */
    uint32_t top;       /* the position of the top-level node that is it or holds it */
    bool disabled;
    struct page_op op; /* its kind, kernel, geometry or ranges, and stack */
    uint8_t *args;
};

struct graph {
    struct graph *older; /* in the list of replaced ones */
    uint32_t id, stack;
    struct node *nodes;
    uint32_t count, capacity, unlisted;
    uint64_t good_replays, last_good;
    struct position launched; /* its latest launch */
    struct node_marks *marks; /* those that it was launched with, if any */
};

/* One word for each top-level node, which the GPU sets when the node has finished. */
struct node_marks {
    const uint32_t *words;
    uint32_t count;
    uint32_t edge_count;
    uint32_t edges[][2]; /* from, to */
};

/* A copy of the program's graph with a mark after each node, launched in its place. */
struct shadow;

#pragma GCC visibility push(hidden)

/* nodes.c */
CUgraphNode *graph_list_nodes(CUgraph graph, size_t *count); /* free() it */
struct graph *graph_create(CUgraph from);
struct graph *graph_copy(const struct graph *graph);
void graph_destroy(struct graph *graph);
void node_set_kernel(struct node *node, const CUDA_KERNEL_NODE_PARAMS *params, bool has_library);

/* node_stacks.c */
void site_captured(struct record *record);
void site_node_added(struct record *record);
void site_node_set(struct record *record);
void site_graph_cloned(struct record *record);
void site_graph_destroying(struct record *record);
uint32_t site_of(CUgraphNode node);

/* exec.c */
void exec_created(struct record *record);
void exec_updated(struct record *record);
void exec_node_set(struct record *record);
void exec_destroying(struct record *record);
void exec_launching(struct record *record);
void graph_finished(const struct page_op *op);
bool graphs_exist(void);
void graphs_visit(uint32_t id, void (*visit)(const struct graph *graph, void *data), void *data);

/* marks.c. `earlier` is given up, and lends its words. NULL if the graph allows no copy. */
void graph_marks_register(struct context *context);
struct shadow *shadow_create(CUgraph graph, CUgraphExec exec, struct shadow *earlier);
void shadow_destroy(struct shadow *shadow);
CUgraphExec shadow_exec(const struct shadow *shadow);
bool shadow_set_kernel(struct shadow *shadow, uint32_t top, const CUDA_KERNEL_NODE_PARAMS *params);
struct node_marks *shadow_copy_marks(const struct shadow *shadow); /* free() it */
enum node_progress node_progress(const struct node_marks *marks, uint32_t top);

#pragma GCC visibility pop

#endif
