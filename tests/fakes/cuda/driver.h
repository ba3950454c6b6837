/* The fake driver's devices, contexts, memory, modules, streams and graphs. */
#ifndef CUTRACE_TESTS_FAKES_CUDA_DRIVER_H
#define CUTRACE_TESTS_FAKES_CUDA_DRIVER_H

#include "tests/fakes/cuda/api.h"
#include "tests/fakes/cuda/image.h"
#include "tests/fakes/cuda/ptx.h"

#define MAX_DEVICES 16
#define MAX_BLOCK_THREADS 1024
#define DEFAULT_SHARED_BYTES 49152
#define BLOCK_REGISTERS 65536

struct device {
    int sm, physical_index;
    const char *name;
    size_t memory, used;
    int processors, max_shared;
    CUcontext primary;
    unsigned retained, primary_flags;
};
extern struct device devices[MAX_DEVICES];
extern int device_count;
CUresult devices_init(void);
CUresult device_check(CUdevice device);

struct CUctx_st {
    struct object object;
    CUdevice device;
    bool active;
    unsigned flags;
    unsigned long long id;
    CUresult fault;
    uint64_t fault_known_at;
    CUstream legacy;
    struct queue *join;
    CUcontext root;      /* itself, or the primary context of a green one */
    void *bodies[2];     /* the legacy stream's: the second if the layout has moved */
    uint64_t *last_link; /* of its list of streams */
    CUcontext next;
};
_Static_assert(offsetof(struct CUctx_st, bodies) == 0x68, "not where the real one is");
CUcontext context_current(void);
CUresult context_usable(CUcontext context);
/* The sticky error, once the host has heard of it. */
CUresult context_health(CUcontext context);
/* Stops every context that the process has on that GPU. */
void context_fault(CUcontext origin, CUresult code, bool known);
void debugger_create(CUcontext context);
void debugger_read(CUcontext context, struct gpu_fault fault);
CUresult context_drain(CUcontext context);
CUresult context_create_green(CUdevice device, CUcontext *green);
void context_destroy_green(CUcontext green);

enum memory_kind { MEMORY_DEVICE, MEMORY_MANAGED, MEMORY_HOST, MEMORY_REGISTERED, MEMORY_MAPPED };
struct allocation {
    CUdeviceptr address;
    size_t size;
    char *bytes;
    enum memory_kind kind;
    CUcontext context;
    CUdevice device;
    bool accessible;
    struct allocation *next;
};
CUresult allocation_create(enum memory_kind kind, size_t size, CUcontext context,
                           CUdeviceptr *address);
void allocation_destroy(struct allocation *allocation);
void allocation_add(struct allocation allocation);
struct allocation *allocation_at(CUdeviceptr address);
void allocations_destroy_owned(CUcontext context);
/* Where the bytes of a device-visible range are kept, or NULL. */
void *memory_at(CUdeviceptr address, size_t size);
void *pages_map(size_t size, int protection);
CUresult device_memory_take(CUdevice device, size_t size);

struct CUfunc_st {
    struct object object;
    struct CUmod_st *module;
    const struct ptx_kernel *code;
    CUfunction function, kernel; /* the two handles of a library's kernel */
    int max_dynamic_shared;
    char padding[28];
    uint64_t code_address;
};
_Static_assert(offsetof(struct CUfunc_st, code_address) == 0x68, "not where the real one is");
/* Accepts a function or a library's kernel. */
CUresult function_resolve(CUfunction handle, CUcontext context, CUfunction *function);

struct point {
    struct queue *queue;
    uint64_t count;
};

enum op_kind {
    OP_EMPTY,
    OP_AFTER,
    OP_KERNEL,
    OP_COPY,
    OP_SET,
    OP_VALUES,
    OP_HOST,
    OP_FREE,
    OP_STAMP
};
/* The room that an op takes in the driver: a replay one entry, and its value nodes one each aside.
 */
enum entry { ENTRY_OWN, ENTRY_ASIDE, ENTRY_NONE, ENTRY_KINDS };

struct op {
    enum op_kind kind;
    enum entry entry;
    void *data; /* owned: packed arguments, staged bytes or value operations */
    size_t size;
    union {
        struct point after;
        CUDA_KERNEL_NODE_PARAMS kernel;
        struct {
            CUdeviceptr to, from;
            size_t size;
            bool to_pageable, from_pageable;
        } copy;
        CUDA_MEMSET_NODE_PARAMS set;
        CUDA_HOST_NODE_PARAMS host;
        CUdeviceptr freed;
        CUevent event;
    };
    bool alone, overlaps; /* a launch outside any graph; which asks to overlap the one before */
    uint32_t *counter, counter_base;
    size_t progress;
    struct ptx_thread *thread;
    struct op *next;
};
struct op op_copy(const struct op *op);
CUresult op_init_kernel(struct op *op, const CUDA_KERNEL_NODE_PARAMS *params, CUcontext context);
CUresult op_init_copy(struct op *op, CUdeviceptr to, CUdeviceptr from, size_t size);
CUresult op_init_set(struct op *op, const CUDA_MEMSET_NODE_PARAMS *params);
CUresult op_init_values(struct op *op, const CUstreamBatchMemOpParams *values, unsigned count);

/* A queue outlives its stream's handle. */
struct queue {
    CUcontext context;
    unsigned long long id;
    bool blocking;
    uint64_t submitted, completed;
    unsigned entries[ENTRY_KINDS];
    uint64_t last_waiting_op;
    struct counters *counters;
    struct op *head, *tail;
    struct queue *next_busy, *next;
};
extern struct queue *busy_queues;
void core_dump_listen(void);
void core_dump_at_fault(void);
CUresult engine_start(void);
void engine_stop(void);
void engine_notify(void);
struct queue *queue_create(CUcontext context, bool blocking);
void queue_push(struct queue *queue, struct op op);
void queue_follow(struct queue *queue, struct point point);
struct point queue_end(struct queue *queue);
CUresult queue_make_room(struct queue *queue, enum entry entry);
void queues_drop(CUcontext context);
/* Gives up the driver's lock while it waits. */
CUresult point_wait(struct point point);
CUresult point_query(struct point point);
struct point context_end(CUcontext context);

struct node_list {
    CUgraphNode *nodes;
    size_t count;
};
struct CUstream_st {
    struct object object;
    struct queue *queue;
    int priority;

    struct capture *capture;
    struct node_list frontier;
};
CUstream stream_create(CUcontext context, unsigned flags);
/* Replaces a default stream's name by the stream. Fails if the context has a known fault. */
CUresult stream_resolve(CUstream *stream);
/* Takes over the operation's data. */
CUresult stream_submit(CUstream stream, struct op op);
/* Waits while the stream's queue is full. */
CUresult stream_make_room(CUstream stream);
void stream_push(CUstream stream, struct op op);
CUresult stream_drain(CUstream stream);

enum { LAUNCH_SLOTS = 8, COUNTER_STARTED = 1, COUNTER_ENDED = 2 };
void counters_create(CUstream stream);
void counters_show_legacy(CUcontext context);
void counters_note(struct queue *queue, struct op *op); /* before it is queued */
void counter_raise(const struct op *op, uint32_t by);
void counter_at_fault(const struct op *op);

struct CUevent_st {
    struct object object;
    unsigned flags;
    struct point point;
    uint64_t stamp;
    unsigned long long capture_id;
    struct node_list frontier;
};

CUresult capture_check_unsafe_call(void);
CUresult capture_check_context(CUcontext context);
/* For calls that make no sense on a stream that is being captured. */
CUresult capture_forbid(CUstream stream);
CUresult capture_check_legacy(CUstream stream, bool invalidate);
CUresult capture_add(CUstream stream, struct op op);
CUresult capture_record(CUstream stream, CUevent event);
CUresult capture_wait(CUstream stream, CUevent event);
CUresult capture_check_event(CUevent event);
void captures_drop(CUcontext context);

struct CUgraphNode_st {
    struct object object;
    CUgraph graph, child;
    CUgraphNode original;
    struct op op;
    struct node_list needs;
    CUgraphEdgeData first_edge; /* only reported: a replay never overlaps nodes */
    void **arguments;
    bool visited;
};
struct CUgraph_st {
    struct object object;
    struct node_list all;
};
CUgraph graph_create(void);
void graph_destroy(CUgraph graph);
CUgraph graph_clone(CUgraph graph);
CUgraphNode graph_add(CUgraph graph, struct op op, CUgraph child, const CUgraphNode *needs,
                      size_t count);
CUgraphNode graph_find_copy(CUgraph graph, CUgraphNode original);
CUresult node_set_kernel(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *params);
bool node_list_has(const struct node_list *list, CUgraphNode node);
void node_list_add(struct node_list *list, CUgraphNode node);

#endif
