/* Follows the program's graphs, and keeps the contents of each executable one. */
#ifndef CUTRACE_PRELOAD_RECORDER_GRAPHS_GRAPHS_H
#define CUTRACE_PRELOAD_RECORDER_GRAPHS_GRAPHS_H

#include "preload/recorder/dispatch.h"
#include "preload/recorder/graphs/topology.h"

/* What a vertex of the topology does. */
struct node {
    CUgraphNode handle; /* by which the program names it to the executable graph, or NULL */
    bool disabled;
    /* Its stack; a kernel and its geometry; or the ranges of a copy, fill, allocation or free. */
    struct page_op op;
    uint8_t *args;
};

/* One version of an executable graph's contents. */
struct graph {
    struct graph *older; /* in the list of replaced ones */
    uint32_t id, stack;
    struct topology *topology;
    struct node *nodes; /* one for each vertex */
    CUcontext context;  /* of its kernels, where the driver says */
    bool spans_contexts;
    uint64_t instantiated; /* after so many launches */
    uint64_t good_replays, last_good;
    struct position launched; /* its latest launch */
};

#pragma GCC visibility push(hidden)

/* nodes.c */
struct graph *graph_create(CUgraph from);
struct graph *graph_copy(const struct graph *graph);
void graph_destroy(struct graph *graph);
/* From the parameters of the recorded call that sets it in an executable graph. */
void node_read_change(struct node *node, uint8_t type, const struct record *record);
CUgraph node_params_child(const CUgraphNodeParams *params); /* NULL for another kind of node */

/* memory_nodes.c. The data is the snapshot's id. */
void graph_describe_memory(const struct graph *graph, void *snapshot);

/* node_stacks.c */
void site_captured(struct record *record);
void site_memory_captured(struct record *record);
void site_node_added(struct record *record);
void site_node_set(struct record *record);
void site_graph_cloned(struct record *record);
void sites_forget(CUgraph graph);
uint32_t site_of(CUgraphNode node);

/* exec.c */
void exec_created(struct record *record);
void exec_updated(struct record *record);
void exec_node_set(struct record *record);
void exec_uploaded(struct record *record);
void exec_destroying(struct record *record);
void exec_launching(struct record *record);
void exec_launched(struct record *record);
void graph_destroying(struct record *record);
void graph_releasing(struct record *record);
void graph_finished(const struct page_op *op);
bool graphs_exist(void);
void graphs_visit(uint32_t id, void (*visit)(const struct graph *graph, void *data), void *data);

/* mark_words.c. With the context current, and nothing running in it. */
void graph_marks_register(struct context *context);

/* mark_plan.c */
enum graph_marks graph_marks_of(const struct graph *graph);
/* An enum node_progress for each vertex, or NULL if it has no marks. free() it. */
uint8_t *graph_progress(const struct graph *graph);

#pragma GCC visibility pop

#endif
