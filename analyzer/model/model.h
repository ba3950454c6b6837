/* What one trace says: its processes, and their errors and snapshots. The trace owns all of it. */
#ifndef CUTRACE_ANALYZER_MODEL_MODEL_H
#define CUTRACE_ANALYZER_MODEL_MODEL_H

#include <stdbool.h>

#include "analyzer/model/event.h"
#include "analyzer/symbols/address.h"
#include "common/arena.h"

enum gap_kind {
    GAP_FLOW,    /* only the list of calls suffers */
    GAP_STATE,   /* could hide an error */
    GAP_HOOKING, /* could also hide the launch that caused one */
};

struct gap {
    enum gap_kind kind;
    const char *text;
    bool quiet; /* too common to be a reason for printing a report */
};

struct stack {
    struct arena *arena;
    struct symbols *symbols;
    struct address *addresses;
    size_t count;
    GPtrArray *script;           /* struct frame, innermost first; NULL outside an interpreter */
    GHashTable *jit_frames;      /* address -> list of struct frame; or NULL */
    const struct stack *forward; /* see the event; or NULL */
    const struct traceback *traceback; /* once stack_traceback() has made it */
};

struct image {
    const struct event_image *event;
    uint64_t time;
    struct address address;
};

struct error {
    const struct event_error *event;
    const struct process *process;
    uint64_t time, count;
    uint64_t last_time; /* when it last came, as far as the record tells */
    uint32_t thread;
    GPtrArray *retries;                      /* struct event_retry */
    const struct event_error_passed *passed; /* the newest */
    uint32_t times_passed;
    const struct event_error_launch *launch;
    const struct event_error_memory *memory;
    const struct event_error_capture *capture;
    bool claimed;   /* a rule has accounted for it */
    bool is_answer; /* claimed only because healthy programs get it too */
};

struct snapshot {
    const struct event_snapshot *event;
    const struct process *process;
    uint64_t time;
    GPtrArray *streams, *ops, *histories, *buffers, *graphs, *nodes; /* struct event_snapshot_... */
    const struct event_snapshot_end *end;
    const struct event_snapshot_access *access;
    const struct event_snapshot_exception *exception;
    const struct event_snapshot_assertion *assertion;
    const struct event_flag_set *flag;
    const struct event_flag_next_call *next_call;
    const struct event_flag_cleared *flag_cleared;
};

struct context {
    const struct event_context *event;
    uint64_t ended; /* a time, or 0 */
};

/* A thread's call to the driver. */
struct thread_call {
    uint32_t thread;
    const char *call;
    uint32_t stream; /* 0 if it may wait for any */
    uint32_t stack;
    uint64_t since; /* when it began; 0 once it has returned */
};

/* The device code that a thread last handed to the driver, or looked for a kernel in. */
struct image_load {
    uint32_t thread, image;
    /* As in the image's event, which is only written once the call returns. */
    uint64_t address;
    const char *path, *code;
};

/* From the progress page, as it was last seen. The pointers are NULL without one. */
struct progress {
    bool present, exited, failed;
    bool exit_unchecked; /* see struct page_header */
    uint64_t state_events, flow_events;
    uint64_t faulted; /* see struct page_header */
    uint32_t threads;
    uint32_t busy_streams;       /* with unconfirmed work that could fault */
    const struct snapshot *work; /* all unconfirmed work; NULL if there is none */
    GPtrArray *calls;            /* struct thread_call: each thread's latest */
    struct image_load loading;
    GPtrArray *recent_tests;               /* struct event_test, with long names cut short */
    uint32_t test_count, unlisted_victims; /* see struct page_tests */
};

struct process {
    const struct trace *trace;
    uint64_t key;
    uint32_t pid;
    const char *host;
    const struct event_process *event; /* NULL if it was lost */
    const struct event_init *init;
    GPtrArray *command;     /* strings */
    GPtrArray *environment; /* struct event_environment */
    GPtrArray *devices;     /* struct event_device */
    GPtrArray *objects;     /* struct event_object */
    GPtrArray *call_counts; /* struct event_call_count */
    GPtrArray *flag_clears; /* struct event_flag_cleared */
    GPtrArray *images, *errors, *snapshots;
    GHashTable *context_ids, *stack_ids, *image_ids, *kernel_ids, *error_ids, *snapshot_ids;
    uint64_t launches, events_read, last_time;
    struct progress progress;
    GPtrArray *stalls;        /* struct stall, earliest first */
    const struct dump *dump;  /* the GPU core dump with which it ended, or NULL */
    const char *dump_problem; /* why the one that it left cannot be read, or NULL */
    bool dump_requested;      /* by --hang-kill: the dump, and the abort after it, are no fault */
    struct collectives *collectives;     /* see collectives.h; NULL if it made no NCCL call */
    struct test_log *tests;              /* see analyzer/model/test_spans.h */
    GHashTable *indexes;                 /* see process_index.h */
    GPtrArray *events[EVENT_TYPE_COUNT]; /* see process_events() */
};

struct trace {
    struct arena *arena;
    const char *path, *host, *mode;
    const struct json_t *manifest; /* or NULL */
    bool finished;
    GPtrArray *command; /* strings */
    uint32_t pid;
    int exit_code, exit_signal; /* -1 and 0 if there is none */
    int64_t clock_offset;
    uint64_t events_lost;
    uint64_t flow_start; /* flow events up to this time were dropped for --max-size; or 0 */
    GPtrArray *gaps, *processes;
    GPtrArray *process_events; /* struct process_event, in the order of arrival */
    struct process_exits *process_exits;
    GHashTable *process_keys;
    struct symbols *symbols;
    GHashTable *device_code; /* see process_kernel_code(); or NULL */
};

struct trace *trace_create(const char *path);
void trace_destroy(struct trace *trace);
void trace_release(void *trace); /* the same, for an arena or a list that owns it */

/* State events, in the order of time. */
void trace_add_event(struct trace *trace, const struct event *event);
G_GNUC_PRINTF(3, 4)
void trace_add_gap(struct trace *trace, enum gap_kind kind, const char *format, ...);
/* Makes the process if it is new. */
struct process *trace_process(struct trace *trace, uint64_t key);
/* An empty one, which belongs to the process's trace but is not among its snapshots. */
struct snapshot *snapshot_create(const struct process *process, const struct event_snapshot *event,
                                 uint64_t time);
/* Ends a snapshot that was not read from events, so that it counts as whole. */
void snapshot_close(struct snapshot *snapshot);
/* After the last event: places the remaining addresses and notes what is missing. */
void trace_finish(struct trace *trace);

bool trace_has_gap(const struct trace *trace, enum gap_kind at_least);
bool trace_command_failed(const struct trace *trace);

/* Each gives NULL for an id of 0, or one whose definition was lost. */
const struct context *process_context(const struct process *process, uint32_t id);
const struct stack *process_stack(const struct process *process, uint32_t id);
const struct image *process_image(const struct process *process, uint32_t id);
const struct event_kernel *process_kernel(const struct process *process, uint32_t id);
const struct kernel_code *process_kernel_code(const struct process *process,
                                              const struct event_kernel *kernel);
struct error *process_error(const struct process *process, uint32_t id);
struct snapshot *process_snapshot(const struct process *process, uint32_t id);
const struct event_device *process_device(const struct process *process, int ordinal);
/* Every struct event of that type, in the order of time. */
const GPtrArray *process_events(const struct process *process, enum event_type type);
const char *process_variable(const struct process *process, const char *name);

/* Whether the thread went on to other work after the last time that it got the error. */
bool error_was_passed(const struct error *error);

bool process_has_object(const struct process *process, const char *name_prefix);
bool process_lost_events(const struct process *process);

const struct event_snapshot_stream *snapshot_stream(const struct snapshot *snapshot, uint32_t id);
bool snapshot_is_whole(const struct snapshot *snapshot);

#endif
