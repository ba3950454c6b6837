#include "analyzer/output/timeline/spans.h"

#include <string.h>

#include "analyzer/model/job.h"
#include "analyzer/output/timeline/test_history.h"
#include "analyzer/read/load.h"
#include "analyzer/rules/calls/runtime.h"
#include "common/text.h"
#include "format/cuda_codes.h"
#include "format/trace_layout.h"

struct reading {
    struct trace *trace;
    activity_handler *handle;
    void *data;
    GStringChunk *texts;
    GHashTable *kernels; /* symbol -> name */
    GHashTable *lasts;   /* process -> the time of its newest event */
    struct test_history *tests;
};

static const char *keep(const struct reading *reading, const char *text)
{
    return g_string_chunk_insert_const(reading->texts, text);
}

static const char *take(const struct reading *reading, char *text)
{
    const char *kept = keep(reading, text);
    g_free(text);
    return kept;
}

static const char *kernel_name(const struct reading *reading, const char *symbol)
{
    const char *name = g_hash_table_lookup(reading->kernels, symbol);
    if (!name) {
        g_autofree char *whole = demangle(symbol);
        name = take(reading, shorten(whole));
        g_hash_table_insert(reading->kernels, (void *)keep(reading, symbol), (void *)name);
    }
    return name;
}

static const char *failure_of(const struct reading *reading, int result)
{
    return result && result != ERROR_NOT_READY ? take(reading, format_result(result)) : NULL;
}

static void read_launch(const struct reading *reading, const struct event_launch *launch,
                        struct activity *activity)
{
    const struct event_kernel *kernel = process_kernel(activity->process, launch->kernel);
    activity->kind = ACTIVITY_LAUNCH;
    if (launch->time)
        activity->begin = activity->end = launch->time;
    /* A captured launch only adds a node to a graph. */
    activity->stream = launch->result || launch->flags & LAUNCH_CAPTURED ? 0 : launch->stream;
    activity->launch = launch->launch;
    activity->call = keep(reading, launch->call);
    activity->name = launch->graph ? take(reading, g_strdup_printf("graph %u", launch->graph))
                     : kernel      ? kernel_name(reading, kernel->name)
                                   : activity->call;
    activity->failure = failure_of(reading, launch->result);
}

static void read_event(const struct event *event, void *data)
{
    struct reading *reading = data;
    struct activity activity = {.kind = ACTIVITY_CALL,
                                .process = trace_process(reading->trace, event->process),
                                .event = event,
                                .begin = event->time,
                                .end = event->time,
                                .thread = event->thread};
    g_hash_table_insert(reading->lasts, (void *)activity.process, GSIZE_TO_POINTER(event->time));
    switch (event->type) {
    case EVENT_test_change:
        test_history_add(reading->tests, activity.process, &event->as.test_change);
        return;
    case EVENT_launch:
        read_launch(reading, &event->as.launch, &activity);
        break;
    case EVENT_call:
        activity.begin -= MIN(event->as.call.duration, event->time);
        activity.stream = event->as.call.stream;
        activity.name = activity.call = keep(reading, event->as.call.call);
        activity.failure = failure_of(reading, event->as.call.result);
        break;
    case EVENT_runtime_call:
        activity.name = activity.call = keep(reading, event->as.runtime_call.call);
        activity.failure = take(reading, format_runtime_result(event->as.runtime_call.result));
        break;
    case EVENT_range:
        activity.kind = ACTIVITY_RANGE_EDGE;
        activity.name = event->as.range.name;
        break;
    case EVENT_kernel_time:
        activity.kind = ACTIVITY_KERNEL_RUN;
        activity.begin = event->as.kernel_time.start;
        activity.end = MAX(event->as.kernel_time.end, activity.begin);
        activity.name = kernel_name(reading, event->as.kernel_time.name);
        break;
    default:
        return;
    }
    reading->handle(&activity, reading->data);
}

static void give_tests(const struct reading *reading, const struct process *process)
{
    uint64_t last = GPOINTER_TO_SIZE(g_hash_table_lookup(reading->lasts, process));
    const GPtrArray *spans = test_history_spans(reading->tests, process);
    FOR_EACH (const struct test_span, span, spans) {
        uint64_t end = span->ended ? span->ended : MAX(last, process->last_time);
        reading->handle(&(struct activity){.kind = ACTIVITY_TEST,
                                           .process = process,
                                           .begin = span->began,
                                           .end = MAX(end, span->began),
                                           .name = span->name},
                        reading->data);
    }
}

static void free_texts(void *texts)
{
    g_string_chunk_free(texts);
}

bool activity_read(struct trace *trace, uint64_t from, uint64_t to, activity_handler *handle,
                   void *data, char **error)
{
    g_autoptr(GHashTable) kernels = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) lasts = g_hash_table_new(NULL, NULL);
    GStringChunk *texts = arena_adopt(trace->arena, g_string_chunk_new(1024), free_texts);
    struct reading reading = {
        trace, handle, data, texts, kernels, lasts, test_history_create(trace->arena)};
    if (!trace_read_period(trace, FLOW_CHANNEL, from, to, read_event, &reading, error))
        return false;
    trace_read_batches(trace, read_event, &reading);
    FOR_EACH (const struct process, process, trace->processes)
        give_tests(&reading, process);
    return true;
}

void trace_write_gaps(const struct trace *trace, uint64_t origin, bool with_path, FILE *out)
{
    g_autofree char *path = printable(with_path ? trace->path : "");
    const char *colon = with_path ? ": " : "";
    if (trace->flow_start)
        fprintf(out, "note: %s%sthe calls before %.6f were dropped for --max-size\n", path, colon,
                (double)(int64_t)(job_time(trace, trace->flow_start) - origin) / 1e9);
    FOR_EACH (const struct gap, gap, trace->gaps) {
        g_autofree char *text = printable(gap->text);
        fprintf(out, "incomplete: %s%s%s\n", path, colon, text);
    }
}

uint64_t process_first_time(const struct process *process)
{
    const GPtrArray *events = process_events(process, EVENT_process);
    return events->len ? ((const struct event *)events->pdata[0])->time : 0;
}

uint64_t trace_origin(const struct trace *trace)
{
    uint64_t origin = UINT64_MAX;
    FOR_EACH (const struct process, process, trace->processes)
        if (process_first_time(process))
            origin = MIN(origin, job_time(trace, process_first_time(process)));
    return origin;
}

uint64_t traces_origin(const GPtrArray *traces)
{
    uint64_t origin = UINT64_MAX;
    FOR_EACH (const struct trace, trace, traces)
        origin = MIN(origin, trace_origin(trace));
    return origin;
}

char *process_label(const struct process *process)
{
    if (process_worker(process))
        return g_strdup_printf("worker %s", process_worker(process));
    if (process_rank(process) >= 0)
        return g_strdup_printf("rank %d", process_rank(process));
    return g_strdup_printf("process %u", process->pid);
}

/* Only a snapshot gives a stream's kind. */
char *stream_label(const struct process *process, uint32_t id)
{
    FOR_EACH (const struct snapshot, snapshot, process->snapshots) {
        const struct event_snapshot_stream *stream = snapshot_stream(snapshot, id);
        if (stream && stream->kind == STREAM_LEGACY)
            return g_strdup_printf("stream %u (default stream)", id);
        if (stream && stream->kind == STREAM_PER_THREAD)
            return g_strdup_printf("stream %u (per-thread default stream)", id);
    }
    return g_strdup_printf("stream %u", id);
}

uint64_t culprit_time(const struct finding *finding, const struct culprit *culprit)
{
    return culprit->op && culprit->op->time <= finding->time ? culprit->op->time : 0;
}

const char *culprit_role(const struct finding *finding, const struct culprit *culprit)
{
    if (finding->certainty == CERTAINTY_CANDIDATES || culprit != finding->culprits->pdata[0])
        return "suspect";
    return finding->certainty == CERTAINTY_PROVEN ? "cause" : "likely cause";
}

const char *finding_symptom(const struct finding *finding)
{
    if (finding_has_trait(finding, TRAIT_STALL))
        return "seen to make no progress";
    if (finding_has_trait(finding, TRAIT_PROCESS_END))
        return "the process ended";
    if (!finding->first_seen.call)
        return finding->when == WHEN_UNREPORTED ? "noticed, but never told to the program"
                                                : "noticed";
    const char *call = finding_runtime_call(finding);
    return arena_printf(finding->arena, "first reported by %s",
                        call ? call : finding->first_seen.call);
}
