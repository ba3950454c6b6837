/* GPU work that stood still while the launcher watched. */
#ifndef CUTRACE_ANALYZER_MODEL_STALL_H
#define CUTRACE_ANALYZER_MODEL_STALL_H

#include "analyzer/model/model.h"
#include "format/stall_file.h"

struct stall {
    STALL_TIMINGS(EVENT_MEMBER)
    struct snapshot *work;
    GPtrArray *calls; /* struct thread_call: those in progress and a repeated poll, oldest first */
    bool in_nccl;     /* a thread was in one of NCCL's calls */
    GHashTable *moving; /* the numbers of the streams on which some work finished meanwhile */
};

/* An empty one, which is not yet among the process's. */
struct stall *stall_create(const struct process *process, uint64_t time);
/* In the order of time. A live stall that is a newer look at the last one takes its place. */
void process_add_stall(struct process *process, struct stall *stall);

bool stall_stream_moved(const struct stall *stall, const struct event_snapshot_stream *stream);
uint64_t stall_call_length(const struct stall *stall, const struct thread_call *call);

enum waiting {
    WAITING_NOT, /* the call can be slow for reasons of its own */
    WAITING_FOR_WORK,
    WAITING_IF_BLOCKED, /* a launch, which waits when its stream is full or launches block */
};

enum waiting call_waiting(const char *call);
/* Whether the driver may load code in it, which waits for running kernels and may compile PTX. */
bool call_may_compile(const char *call);

/* As the JSON report has it. */
const char *stall_trigger_name(const struct stall *stall);

#endif
