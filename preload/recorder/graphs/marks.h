/*
 * Marks inside graphs. A mark is a node that writes a number to host memory once the node before it
 * has finished. They go into a private copy, which is launched in place of the program's graph. The
 * program's own gets every call as ever, so it gives all results and can take over at any launch.
 *
 * In standard mode a few marks hang on a side branch, and no node waits for them. In deep mode
 * every node has one, and what follows the node waits for it.
 */
#ifndef CUTRACE_PRELOAD_RECORDER_GRAPHS_MARKS_H
#define CUTRACE_PRELOAD_RECORDER_GRAPHS_MARKS_H

#include "preload/recorder/graphs/graphs.h"

#define LANES_MAX 64

/* Of the 1,021 entries in the queue of a connection, what side marks may take. */
#define MARK_ENTRIES_MAX 900

/* Host memory that the GPU can write. */
struct mark_words {
    uint32_t *host;
    CUdeviceptr device;
    uint32_t count;
    int row;
};

/* A lane is a path through the graph. Its marks write rising values to one word. */
struct mark {
    uint32_t lane;
    uint32_t value; /* 0 if the vertex has no mark */
};

struct mark_plan {
    bool in_line;
    bool in_children;
    bool keeps_words;    /* for ever, since a launch that is no longer followed may write to them */
    bool has_run;        /* a replay has finished, or the graph was warmed up */
    uint32_t entries;    /* that a replay's marks and their clearing take in the driver's queue */
    uint64_t last_round; /* see mark_limits.c */
    struct mark_words words; /* one for each lane, cleared at the start of each replay */
    uint32_t last_values[LANES_MAX];
    struct mark after[]; /* each vertex */
};

struct marked_copy {
    CUgraphExec exec;
    struct context *context;
    uint32_t context_id;
    CUcontext context_handle;
    struct topology *topology;
    CUgraphNode *handles; /* of each vertex in the clone that `exec` was instantiated from */
};

#pragma GCC visibility push(hidden)

/* mark_words.c */
bool mark_words_take(struct mark_words *words, const struct context *context, uint32_t count);
void mark_words_give(const struct mark_words *words);

/* mark_plan.c. NULL if the graph needs no marks, or there is no room for them. */
struct mark_plan *mark_plan_create(const struct topology *topology, const struct context *context);
void mark_plan_destroy(struct mark_plan *plan);

/*
 * marked_copy.c. NULL if the graph is to run as it is. Nodes can be set for as long as the caller
 * keeps `clone`. After a change that returns false, the copy must not be launched again.
 */
struct marked_copy *marked_copy_create(const struct graph *graph, CUgraph source, CUgraphExec own,
                                       CUgraph *clone);
void marked_copy_destroy(struct marked_copy *copy);
bool marked_copy_has_context(const struct marked_copy *copy);
bool marked_copy_update(struct marked_copy *copy, CUgraph source);
bool marked_copy_set_child(struct marked_copy *copy, uint32_t vertex, CUgraph child);
bool marked_copy_set_node(struct marked_copy *copy, uint32_t vertex, const struct record *record);
void marked_copy_upload(const struct marked_copy *copy, const struct record *record,
                        CUstream stream);

/* mark_limits.c */
bool mark_memory_take(uint32_t nodes);
void mark_memory_give(uint32_t nodes);
bool graph_was_warmed_up(const struct graph *graph); /* each kernel was launched by itself */
bool marks_leave_connections(const struct stream *own, struct mark_plan *plan);
void marks_launched(struct position position, const struct mark_plan *plan);
bool marks_unconfirmed(const struct stream *stream);

/* mark_queue.c. The first may wait, for as long as the stream's earlier replays make progress. */
bool mark_queue_has_room(struct stream *stream, const struct mark_plan *plan);
void mark_queue_add(struct position position, const struct mark_plan *plan);

#pragma GCC visibility pop

#endif
