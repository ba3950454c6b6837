/* The flow channel as things that began and ended, for the outputs that draw it. */
#ifndef CUTRACE_ANALYZER_OUTPUT_TIMELINE_SPANS_H
#define CUTRACE_ANALYZER_OUTPUT_TIMELINE_SPANS_H

#include <stdio.h>

#include "analyzer/findings/finding.h"

enum activity_kind {
    ACTIVITY_LAUNCH, /* a moment: the trace does not say when the call returned */
    ACTIVITY_CALL,
    ACTIVITY_RANGE_EDGE,
    ACTIVITY_KERNEL_RUN, /* the only kind that was timed on the GPU */
    ACTIVITY_TEST,
};

struct activity {
    enum activity_kind kind;
    const struct process *process;
    const struct event *event; /* lasts only for the call; NULL for a test */
    uint64_t begin, end;
    uint32_t thread, stream;
    uint64_t launch;
    const char *name;    /* of the kernel, call, range or test */
    const char *call;    /* or NULL */
    const char *failure; /* the error's name, or NULL */
};

/* Strings last as long as the trace, but for a range's name. Times are only roughly in order. */
typedef void activity_handler(const struct activity *activity, void *data);

/* Gives all that was recorded from `from` to `to`, and perhaps more. */
bool activity_read(struct trace *trace, uint64_t from, uint64_t to, activity_handler *handle,
                   void *data, char **error);

/* Says what the list of calls lacks. `with_path` tells a job's traces apart. */
void trace_write_gaps(const struct trace *trace, uint64_t origin, bool with_path, FILE *out);

/* When it first used CUDA, or 0 if that was lost. */
uint64_t process_first_time(const struct process *process);
/* The job_time() of that for its earliest process, or UINT64_MAX. Outputs count from it. */
uint64_t trace_origin(const struct trace *trace);
uint64_t traces_origin(const GPtrArray *traces);

/* "rank 3", "worker gw3" or "process 4121"; "stream 2" or "default stream". For g_free(). */
char *process_label(const struct process *process);
char *stream_label(const struct process *process, uint32_t stream);

/* When the culprit was queued, or 0 if that is not known to precede the finding. */
uint64_t culprit_time(const struct finding *finding, const struct culprit *culprit);
/* "cause" only if it is proven. */
const char *culprit_role(const struct finding *finding, const struct culprit *culprit);
/* What happened at the finding's time, such as "first reported by cudaMemcpy". */
const char *finding_symptom(const struct finding *finding);

#endif
