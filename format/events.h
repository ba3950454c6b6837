/*
 * Every event of a trace, described once. The recorder's tracepoints, the structs below and the
 * analyzer's decoder all come from these lists. Fields are read by name, and one that a trace lacks
 * reads as zero, so fields and events can be added within a format version.
 *
 * Every event also has `process`, a random key that is unique where a pid is not, and `thread`.
 * Flow events have `sequence` too, counting from 1 in each thread.
 *
 * Ids count from 1 within a process, and 0 means none. Times are CLOCK_MONOTONIC nanoseconds.
 * A definition (stack, kernel) may be repeated; repeats are identical.
 */
#ifndef CUTRACE_FORMAT_EVENTS_H
#define CUTRACE_FORMAT_EVENTS_H

#include <stdint.h>

#include "format/events/arguments.h"
#include "format/events/collectives.h"
#include "format/events/faults.h"
#include "format/events/graphs.h"
#include "format/events/interpreters.h"
#include "format/events/jobs.h"
#include "format/events/libraries.h"
#include "format/events/memory.h"
#include "format/events/runtime.h"
#include "format/events/tests.h"

enum context_marks { MARKS_ON, MARKS_OFF, MARKS_UNAVAILABLE };

enum snapshot_reason {
    SNAPSHOT_ERROR,   /* one of the program's calls returned a sticky error */
    SNAPSHOT_EXIT,    /* the exit check: `code` is a sticky error, or 0 if work was still running */
    SNAPSHOT_RELEASE, /* the same check, before a context with unconfirmed work is released */
    SNAPSHOT_FLAG,    /* a watched flag in mapped host memory turned non-zero */
    SNAPSHOT_ABORT,   /* in deep mode, the driver is ending the process; `code` is 0 */
    SNAPSHOT_IDLE,    /* the kernel driver told of a fault, and the program did not ask in time */
};

enum stream_kind { STREAM_CREATED, STREAM_LEGACY, STREAM_PER_THREAD, STREAM_UNKNOWN };

enum op_kind {
    OP_KERNEL,
    OP_GRAPH,
    OP_COPY,    /* or a fill */
    OP_UNKNOWN, /* an entry point newer than the headers */
    OP_WAIT,    /* this and later kinds cannot fault */
    OP_HOST_FUNCTION,
};

enum op_state {
    OP_ISSUING, /* its call had not returned */
    OP_QUEUED,
    OP_REFUSED, /* its call failed, so it never ran */
    OP_FAILED,  /* its call returned a sticky error: it ran only if the call was a blocking one */
};

enum graph_marks { GRAPH_UNMARKED, GRAPH_MARKS_IN_LINE, GRAPH_MARKS_BESIDE };

enum node_progress {
    NODE_COULD_HAVE_STARTED, /* as every node in a graph without marks */
    NODE_FINISHED,
    NODE_WAITING,
    NODE_UNLIKELY, /* it was running only if a mark beside it was late, or it was overtaken */
};

enum launch_flag {
    LAUNCH_OVERLAPS = 1,
    LAUNCH_COOPERATIVE = 2,
    LAUNCH_CAPTURED = 4,
    LAUNCH_UNMARKED = 8, /* a graph that has marks ran without them */
    LAUNCH_MARKED = 16,  /* or with them */
    /* In a fault's snapshot: it shows as ended, but the counters show no later start. */
    LAUNCH_REOPENED = 32,
};

enum buffer_kind {
    BUFFER_DEVICE,
    BUFFER_PITCHED,
    BUFFER_MANAGED,
    BUFFER_POOLED,
    BUFFER_PINNED,
    BUFFER_REGISTERED,
    BUFFER_MAPPED, /* virtual memory management */
    BUFFER_IPC,
    BUFFER_GLOBAL,   /* a module's variable */
    BUFFER_PAGEABLE, /* an ordinary host mapping, unknown to the driver */
    BUFFER_TENSOR,   /* stands for a `snapshot_tensor` in the analyzer, and is in no trace */
};

/* Why a buffer in mapped host memory might be a CUDA.jl exception flag. */
enum flag_evidence {
    FLAG_IN_GLOBAL = 1,    /* its address was stored in the module variable `exception_flag` */
    FLAG_EVERY_LAUNCH = 2, /* the first argument of every launch since it first was one */
    FLAG_JULIA = 4,        /* the process runs Julia */
};

/* clang-format off */

/* ---- The state channel ---- */

/* `parent` is set in a child forked from a recorded process. `command` is NUL-separated. */
#define FIELDS_process(F) F(U32, pid) F(U32, ppid) F(U64, parent) F(STR, host) F(STR, executable) \
    F(BYTES, command) F(STR, mode) F(STR, driver_path) F(I32, driver_version)
#define FIELDS_environment(F) F(STR, name) F(STR, value)
/* The first successful cuInit. */
#define FIELDS_init(F) F(U32, stack)
#define FIELDS_device(F) F(I32, ordinal) F(STR, name) F(STR, uuid) F(I32, major) F(I32, minor) \
    F(U64, memory) F(I32, mps) F(I32, pageable_access) F(I32, max_threads) \
    F(I32, max_block_x) F(I32, max_block_y) F(I32, max_block_z) \
    F(I32, max_grid_x) F(I32, max_grid_y) F(I32, max_grid_z) \
    F(I32, max_shared) F(I32, max_shared_opt_in) F(I32, max_registers)
/* Written again if the driver turns out to refuse marks; `marks_error` is what it said. */
#define FIELDS_context(F) F(U32, id) F(I32, device) F(U32, marks) F(I32, marks_error) F(U32, stack)
#define FIELDS_context_end(F) F(U32, id)

/* A loaded executable or library. It replaces any earlier one in its range. */
#define FIELDS_object(F) F(HEX, bias) F(HEX, start) F(HEX, end) F(STR, path) F(BYTES, build_id)
/*
 * `frames` are return addresses, innermost first, from the caller of the driver outwards. `script`
 * has the ids of the thread's Python frames, likewise; or, if it has none and `script_of_main` is
 * set, those of the main thread at that moment. In PyTorch's backward, `forward` is the first stack
 * that followed the making of the autograd node.
 */
#define FIELDS_stack(F) F(U32, id) F(WORDS, frames) F(WORDS, script) F(U32, script_of_main) \
    F(U32, forward)
/* `qualified` has the class too, where the interpreter knows it. */
#define FIELDS_script_frame(F) F(U32, id) F(STR, function) F(STR, file) F(U32, line) \
    F(STR, qualified) F(U32, is_julia)

/*
 * Device code handed to the driver, from `path` or from `address` in memory. `code` lists what it
 * holds (format/image.h), and is empty if that could not be read.
 */
#define FIELDS_image(F) F(U32, id) F(STR, call) F(HEX, address) F(STR, path) F(STR, code) \
    F(I32, result) F(U32, stack)
/* `layout` has one word for each parameter: offset << 32 | size. `name` is as the driver has it. */
#define FIELDS_kernel(F) F(U32, id) F(STR, name) F(U32, image) F(WORDS, layout)

/*
 * The first failure with this call, code, stack, kernel, image and `after_snapshot`, which is the
 * newest snapshot that had a sticky error when the call returned. The error that causes a snapshot
 * comes before it. `name` is the symbol asked for, `log` the driver's own explanation, `launches`
 * the count so far, and `device` is -1 if the thread had no context. With the CUPTI tracer,
 * `runtime_call` is the runtime function in progress and `range` the thread's open NVTX ranges.
 */
#define FIELDS_error(F) F(U32, id) F(STR, call) F(I32, code) F(WORDS, args) F(U32, stack) \
    F(U32, context) F(I32, device) F(U32, kernel) F(U32, image) F(STR, name) F(STR, log) \
    F(U32, after_snapshot) F(U64, launches) F(U32, exiting) F(STR, runtime_call) F(STR, range)
/*
 * How often an error has come, and when it last did. The progress page counts the first PAGE_ERRORS
 * too, also after a kill.
 */
#define FIELDS_error_count(F) F(U32, error) F(U64, count) F(U64, last_time)
/*
 * The thread that got the error went on: its `call` succeeded before the process began to exit, and
 * was no query, sync or release, nor made in the handler of a later Python exception; or else was
 * the very query that had failed. `count` is how often the error had come by then. Written the
 * first PROMPT_PASSES times, and after that only at exit.
 */
#define PROMPT_PASSES 16
#define FIELDS_error_passed(F) F(U32, error) F(U64, count) F(STR, call) F(U64, launches)
/*
 * A later call of the same kind (the same function, or any load, launch or allocation after a
 * failed one) succeeded. Written when it is closer to the error than any before it, and again if
 * the error has recurred since; `count` is how often the error had come by then. `like_size` says
 * that an allocation got at least a quarter of what the failed one asked for. `same_target`
 * says that it went to the same variable, or that a launch had the same addresses among its
 * arguments; it is known only if `compared`. `launches` is the process's count by then.
 */
#define FIELDS_retry(F) F(U32, error) F(U64, count) F(U32, same_stack) F(U32, same_kernel) \
    F(U32, like_size) F(U32, stack) F(U32, same_target) F(U32, compared) F(U64, launches)
/* What a refused launch asked for, and the kernel's own limits (0 if unknown). */
#define FIELDS_error_launch(F) F(U32, error) GEOMETRY(F) F(I32, max_threads) F(I32, registers) \
    F(I32, static_shared) F(I32, max_dynamic_shared)
/* Memory when a call ran out of it. `held` is this process's live device allocations. */
#define FIELDS_error_memory(F) F(U32, error) F(U64, asked) F(U64, free) F(U64, total) F(U64, held)
/* The newest capture that was open when a call returned a capture error. */
#define FIELDS_error_capture(F) F(U32, error) F(U32, capture) F(U32, begun_by) F(U32, stack) \
    F(U32, mode)

/*
 * The first-failure context. Its parts follow it and name it; it is whole if `snapshot_end` came
 * and the counts there match. `error` is the call that returned `code`, for SNAPSHOT_ERROR.
 * `unhooked` says that some code could reach the driver unseen, and `has_graphs` that the process
 * has instantiated a graph.
 */
#define FIELDS_snapshot(F) F(U32, id) F(U32, reason) F(I32, code) F(U32, error) F(U32, context) \
    F(U32, stack) F(U64, time) F(U64, launches) F(U32, exiting) F(U32, unhooked) \
    F(U32, has_graphs)
/*
 * A stream with unconfirmed work. Its ops have rising indexes up to `queued`, and those up to
 * `done` are known to have finished. `unlisted` counts ops that could have started and could fault,
 * but that the snapshot has no room for, and `behind` those that have not started. `marked` says
 * that the work is known to be unfinished: by the driver's counters if `counted`, and by a mark that
 * has yet to land if `has_marks`.
 */
#define FIELDS_snapshot_stream(F) F(U32, snapshot) F(U32, stream) F(U32, kind) F(U32, context) \
    F(U64, done) F(U64, queued) F(U64, unlisted) F(U64, behind) F(U32, marked) F(U32, counted) \
    F(U32, has_marks)
/*
 * An op could have started only if `after` <= its stream's `done`. A few of the ops queued behind
 * those are listed too. A SNAPSHOT_FLAG also lists ops that finished since the flag was last zero.
 * At a fault, op `done` is listed if only its counter shows it as ended, and none runs behind it.
 *
 * `launch` is its number, `occurrence` its number among launches of its kernel; both are 0 until
 * its call returns. A copy has `size` 0 if its ranges are unknown, and a fill has no `source`.
 * A wait for an event has the op that the event follows in `wait_stream` and `wait_index`.
 * `has_flag` says that the kernel was given the flag of a SNAPSHOT_FLAG.
 */
#define FIELDS_snapshot_op(F) F(U32, snapshot) F(U32, stream) F(U64, index) F(U64, after) \
    F(U32, kind) F(U32, state) F(STR, call) F(U32, issued_by) F(U64, time) F(U32, stack) \
    F(U64, launch) F(U64, occurrence) F(U32, kernel) GEOMETRY(F) F(U32, flags) F(BYTES, args) \
    F(U32, graph) F(HEX, destination) F(HEX, source) F(U64, size) \
    F(U32, wait_stream) F(U64, wait_index) F(U32, has_flag) F(STR, range)
/*
 * A listed kernel's launches that are known to have finished: how many, the arguments of the last,
 * and a mask of the bits that ever differed. `last_finished` is when the newest of them was made.
 */
#define FIELDS_snapshot_history(F) F(U32, snapshot) F(U32, kernel) F(U64, launches) \
    F(BYTES, args) F(BYTES, varied) F(U64, last_finished)
/*
 * A live or recently freed buffer that holds an address in a listed op (any aligned word of its
 * arguments), or that ends there. `freed` is a time, or 0. A stream-ordered free came after op
 * `free_index` of `free_stream`. `name` is a variable's, or a host mapping's such as [heap].
 */
#define FIELDS_snapshot_buffer(F) F(U32, snapshot) F(HEX, address) F(U64, size) F(U32, kind) \
    F(I32, device) F(STR, name) F(U64, allocated) F(U32, allocation_stack) \
    F(U64, freed) F(U32, free_stack) F(U32, free_stream) F(U64, free_index) \
    F(U32, free_stream_kind)
/*
 * The contents, as they were when it was launched, of a listed graph op that could have started.
 * `unlisted` counts nodes that could fault and are not given: those inside conditional nodes, and
 * any past the limit. `stack` is where it was instantiated. `marked` is an enum graph_marks.
 * `good_replays` of these very contents have finished, and the newest was launched at `last_good`.
 */
#define FIELDS_snapshot_graph(F) F(U32, snapshot) F(U32, graph) F(U32, nodes) F(U32, unlisted) \
    F(U32, marked) F(U32, stack) F(U64, good_replays) F(U64, last_good)
/*
 * One of its enabled kernels, copies or fills. `node` counts those from 1 in the order that they
 * were added, and `stack` is where: the capture site, or the call that added or last set it.
 * `vertex` is as in `snapshot_edges`.
 */
#define FIELDS_snapshot_node(F) F(U32, snapshot) F(U32, graph) F(U32, node) F(U32, kind) \
    F(U32, progress) F(U32, stack) F(U32, kernel) GEOMETRY(F) F(BYTES, args) \
    F(HEX, destination) F(HEX, source) F(U64, size) F(U32, vertex)
/*
 * `buffers_lost` says that the table of live buffers was full at some time, and `misled` that work
 * was taken for finished on the word of counters that later proved wrong.
 */
#define FIELDS_snapshot_end(F) F(U32, snapshot) F(U32, streams) F(U32, ops) F(U32, buffers_lost) \
    F(U32, misled)

/*
 * The flag of a SNAPSHOT_FLAG. `fields` is its first 8 words of 4 bytes (2 for an 8-byte flag):
 * status, lock, thread and block. `call` is the one during which it was noticed, and `poll_stack`
 * the latest poll of a stream or event, which shows who asked when a worker thread does the sync.
 */
#define FIELDS_flag_set(F) F(U32, snapshot) F(U32, flag) F(U32, size) F(U32, evidence) \
    F(WORDS, fields) F(STR, call) F(U32, poll_stack)
/* The first call after that which is not a sync, getter or poll. Empty if the process ended. */
#define FIELDS_flag_next_call(F) F(U32, snapshot) F(STR, call)
/*
 * The flag was zero again. Only a flag's first few times get a snapshot; `times` counts all. The
 * host looks at the flag after a sync, so the stacks and `exiting` are those of the last sync, and
 * of the last poll, while it was set. `next_call` found it cleared, and is empty at exit.
 */
#define FIELDS_flag_cleared(F) F(U32, snapshot) F(U32, flag) F(U64, times) F(U32, sync_stack) \
    F(U32, poll_stack) F(U32, exiting) F(STR, next_call)

/* The recorder could not tell any more of `what` apart, so one may hide behind another. */
#define FIELDS_table_full(F) F(STR, what)

/* Successful getters and polls, written at exit. */
#define FIELDS_call_count(F) F(STR, call) F(U64, count)
/* The exit check is over. Calls from later destructors may follow. */
#define FIELDS_exit(F) F(U64, launches)

#define STATE_EVENTS(E) E(process) E(environment) E(init) E(device) E(context) E(context_end) \
    E(object) E(stack) E(script_frame) INTERPRETER_EVENTS(E) E(image) E(kernel) \
    E(error) E(error_count) E(error_passed) E(retry) \
    E(error_launch) E(error_memory) E(error_capture) E(table_full) \
    E(snapshot) E(snapshot_stream) E(snapshot_op) E(snapshot_history) E(snapshot_buffer) \
    E(snapshot_graph) E(snapshot_node) E(snapshot_end) GRAPH_EVENTS(E) COLLECTIVE_EVENTS(E) \
    MEMORY_EVENTS(E) \
    E(flag_set) E(flag_next_call) E(flag_cleared) E(call_count) E(exit) \
    ARGUMENT_EVENTS(E) LIBRARY_EVENTS(E) RUNTIME_EVENTS(E) \
    TEST_EVENTS(E) JOB_EVENTS(E) FAULT_EVENTS(E)

/* ---- The flow channel: one event for each call, when it returns ---- */

/*
 * A kernel or graph launch. `launch` is 0 if it failed or was only captured. `args` is cut short
 * here, since a framework's kernels take kilobytes; a snapshot has them whole. A thread's quick
 * launches are written in batches, so `time` is when the call began.
 */
#define FLOW_ARGS_MAX 128
#define FIELDS_launch(F) F(STR, call) F(I32, result) F(U64, launch) F(U32, kernel) F(U32, graph) \
    F(U32, stream) GEOMETRY(F) F(U32, flags) F(U32, stack) F(BYTES, args) F(U64, time)
/* Stands for several `launch` events, the first of which has its `sequence`; see format/launch_rows.h. */
#define FIELDS_launch_rows(F) F(WORDS, rows)
/* Any other. `value` is the handle or address that it gave back, for calls that make one. */
#define FIELDS_call(F) F(STR, call) F(I32, result) F(WORDS, args) F(HEX, value) F(U32, stream) \
    F(U32, stack) F(U64, duration)

#define FLOW_EVENTS(E) E(launch) E(launch_rows) E(call) RUNTIME_FLOW_EVENTS(E) TEST_FLOW_EVENTS(E)

#define GEOMETRY(F) F(U32, grid_x) F(U32, grid_y) F(U32, grid_z) \
    F(U32, block_x) F(U32, block_y) F(U32, block_z) F(U32, shared)

/* clang-format on */

struct bytes {
    const uint8_t *data;
    uint32_t count;
};

struct words {
    const uint64_t *data;
    uint32_t count;
};

typedef uint32_t field_U32;
typedef int32_t field_I32;
typedef uint64_t field_U64;
typedef uint64_t field_HEX;
typedef const char *field_STR;
typedef struct bytes field_BYTES;
typedef struct words field_WORDS;

#define EVENT_MEMBER(type, name) field_##type name;
#define EVENT_STRUCT(name)                                                                         \
    struct event_##name {                                                                          \
        FIELDS_##name(EVENT_MEMBER)                                                                \
    };
STATE_EVENTS(EVENT_STRUCT)
FLOW_EVENTS(EVENT_STRUCT)

#endif
