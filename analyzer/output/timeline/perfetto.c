#include "analyzer/output/timeline/perfetto.h"

#include <inttypes.h>

#include "analyzer/findings/report.h"
#include "analyzer/model/frames.h"
#include "analyzer/model/job.h"
#include "analyzer/output/timeline/perfetto_writer.h"
#include "analyzer/output/timeline/spans.h"
#include "common/text.h"

enum { ARROWS_MAX = 8, LARGE_FILE_EVENTS = 2000000 };

/* The format knows only threads, so other tracks get ids above any of Linux's. */
enum {
    SPARE_PIDS = 5000000,
    TRACK_FINDINGS = 10000000, /* one each, since they overlap */
    TRACK_TESTS = 20000000,
    TRACK_STREAMS = 100000000,
    TRACK_GPU = 2000000000,
};

/* A process as the file has it. */
struct member {
    const struct process *process;
    uint32_t pid;       /* its own, unless another host's process has that */
    GHashTable *tracks; /* tid -> the number of NVTX ranges open on it, plus 1 */
    GHashTable *queues; /* GPU and CUPTI's stream -> tid */
    GHashTable *ranges; /* id -> name, for those that were started and not ended */
};

struct export
{
    const struct export_options *options;
    struct trace_events events;
    struct arena *arena;
    uint64_t origin, arrows;
    uint32_t findings;
    uint32_t spare_pid;
    GHashTable *members; /* by process; only those that pass the filters */
    GHashTable *pids;
    GHashTable *sites; /* by stack */
};

static uint64_t elapsed(const struct export *export, const struct member *member, uint64_t time)
{
    time = job_time(member->process->trace, time);
    return time > export->origin ? time - export->origin : 0;
}

static bool is_in_period(const struct export *export, uint64_t begin, uint64_t end)
{
    return end >= export->options->from && begin <= export->options->to;
}

static void write_name(struct export *export, struct track track, const char *key, char *name)
{
    trace_event_begin(&export->events, 'M', track, 0, "__metadata", key);
    trace_event_text(&export->events, "name", name);
    trace_event_end(&export->events);
    g_free(name);
}

static void add_member(struct export *export, const struct process *process)
{
    struct member *member = ARENA_NEW(export->arena, struct member);
    bool is_free = process->pid && g_hash_table_add(export->pids, GUINT_TO_POINTER(process->pid));
    *member = (struct member){.process = process,
                              .pid = is_free ? process->pid : ++export->spare_pid,
                              .tracks = arena_table(export->arena, NULL, NULL),
                              .queues = arena_table(export->arena, NULL, NULL),
                              .ranges = arena_table(export->arena, NULL, NULL)};
    g_hash_table_insert(export->members, (void *)process, member);
    g_autofree char *label = process_label(process);
    write_name(export, (struct track){member->pid, member->pid}, "process_name",
               g_strdup_printf("%s, %s on %s",
                               process->command->len ? file_name(process->command->pdata[0]) : "?",
                               label, process->host ? process->host : "?"));
}

static bool is_new(struct member *member, uint32_t tid)
{
    return !g_hash_table_contains(member->tracks, GUINT_TO_POINTER(tid)) &&
           g_hash_table_insert(member->tracks, GUINT_TO_POINTER(tid), GUINT_TO_POINTER(1));
}

static struct track named_track(struct export *export, struct member *member, uint32_t tid,
                                const char *name)
{
    struct track track = {member->pid, tid};
    if (is_new(member, tid))
        write_name(export, track, "thread_name", g_strdup(name));
    return track;
}

static struct track thread_track(struct export *export, struct member *member, uint32_t thread)
{
    bool is_main = !thread || thread == member->process->pid;
    return named_track(export, member, is_main ? member->pid : thread,
                       is_main ? "main thread" : "thread");
}

static struct track stream_track(struct export *export, struct member *member, uint32_t stream)
{
    struct track track = {member->pid, TRACK_STREAMS + stream};
    if (is_new(member, track.tid)) {
        g_autofree char *label = stream_label(member->process, stream);
        write_name(export, track, "thread_name", g_strconcat(label, ", as queued", NULL));
    }
    return track;
}

static struct track gpu_track(struct export *export, struct member *member,
                              const struct event_kernel_time *ran)
{
    void *key = GSIZE_TO_POINTER((gsize)ran->device << 32 | ran->driver_stream);
    struct track track = {member->pid, GPOINTER_TO_UINT(g_hash_table_lookup(member->queues, key))};
    if (!track.tid) {
        track.tid = TRACK_GPU + g_hash_table_size(member->queues);
        g_hash_table_insert(member->queues, key, GUINT_TO_POINTER(track.tid));
        write_name(export, track, "thread_name",
                   g_strdup_printf("GPU %u, queue %u, as run", ran->device, ran->driver_stream));
    }
    return track;
}

static const char *site_of(struct export *export, const struct stack *stack, const char *symbol)
{
    void *site = NULL;
    if (stack && !g_hash_table_lookup_extended(export->sites, stack, NULL, &site)) {
        site = arena_adopt(export->arena, stack_describe_site(stack, symbol), g_free);
        g_hash_table_insert(export->sites, (void *)stack, site);
    }
    return site;
}

static void write_launch(struct export *export, struct member *member,
                         const struct activity *activity, uint64_t time)
{
    struct trace_events *events = &export->events;
    const struct event_launch *launch = &activity->event->as.launch;
    struct track track = thread_track(export, member, activity->thread);
    if (activity->stream) {
        trace_slice_begin(events, track, time, 0, "call", activity->call);
        trace_event_number(events, "launch", launch->launch);
        trace_event_end(events);
        track = stream_track(export, member, activity->stream);
        trace_slice_begin(events, track, time, 0, "launch", activity->name);
    } else {
        trace_slice_begin(events, track, time, 0, "call", activity->call);
        trace_event_text(events, "kernel", activity->name);
    }
    const struct event_kernel *kernel = process_kernel(member->process, launch->kernel);
    g_autofree char *geometry = launch->graph ? NULL : FORMAT_GEOMETRY(launch);
    trace_event_number(events, "launch", launch->launch);
    trace_event_number(events, "captured", !!(launch->flags & LAUNCH_CAPTURED));
    trace_event_text(events, "geometry", geometry);
    trace_event_text(events, "error", activity->failure);
    trace_event_text(events, "from",
                     site_of(export, process_stack(member->process, launch->stack),
                             kernel ? kernel->name : NULL));
    trace_event_end(events);
}

static void write_call(struct export *export, struct member *member,
                       const struct activity *activity, uint64_t time)
{
    struct trace_events *events = &export->events;
    const struct event *event = activity->event;
    bool of_driver = event->type == EVENT_call;
    g_autofree char *arguments =
        of_driver ? format_arguments(activity->call, event->as.call.args) : NULL;
    uint32_t stack = of_driver ? event->as.call.stack : event->as.runtime_call.stack;
    trace_slice_begin(events, thread_track(export, member, activity->thread), time,
                      activity->end - activity->begin, "call", activity->call);
    trace_event_text(events, "arguments", arguments);
    trace_event_text(events, "error", activity->failure);
    trace_event_text(events, "from", site_of(export, process_stack(member->process, stack), NULL));
    trace_event_end(events);
    /* A moment, since two threads' calls on one stream can overlap and a track's slices cannot. */
    if (activity->stream && !activity->failure) {
        trace_slice_begin(events, stream_track(export, member, activity->stream), time, 0, "stream",
                          activity->call);
        trace_event_end(events);
    }
}

static void write_range_edge(struct export *export, struct member *member, char phase, uint64_t id,
                             uint64_t time, const char *name)
{
    trace_event_begin(&export->events, phase, (struct track){member->pid, member->pid}, time,
                      "nvtx", name);
    trace_event_members(&export->events, "\"id2\":{\"local\":\"%#" PRIx64 "\"}", id);
    trace_event_end(&export->events);
}

/* An end whose beginning was dropped is left out, as it would close some other range. */
static void write_range(struct export *export, struct member *member,
                        const struct activity *activity, uint64_t time)
{
    const struct event_range *range = &activity->event->as.range;
    void *id = GSIZE_TO_POINTER(range->id);
    if (range->edge == RANGE_START) {
        g_hash_table_insert(member->ranges, id, (void *)g_intern_string(range->name));
        write_range_edge(export, member, 'b', range->id, time, range->name);
    } else if (range->edge == RANGE_END) {
        const char *name = g_hash_table_lookup(member->ranges, id);
        if (g_hash_table_remove(member->ranges, id))
            write_range_edge(export, member, 'e', range->id, time, name);
    } else {
        struct track track = thread_track(export, member, activity->thread);
        void *tid = GUINT_TO_POINTER(track.tid);
        unsigned open = GPOINTER_TO_UINT(g_hash_table_lookup(member->tracks, tid)) - 1;
        bool push = range->edge == RANGE_PUSH;
        if (!push && !open)
            return;
        g_hash_table_insert(member->tracks, tid, GUINT_TO_POINTER(push ? open + 2 : open));
        trace_event_begin(&export->events, push ? 'B' : 'E', track, time, "nvtx",
                          push ? range->name : "");
        trace_event_end(&export->events);
    }
}

static void write_activity(const struct activity *activity, void *data)
{
    struct export *export = data;
    struct member *member = g_hash_table_lookup(export->members, activity->process);
    if (!member || ferror(export->events.out))
        return;
    /* The state channel had no process to count from. */
    if (export->origin == UINT64_MAX)
        export->origin = job_time(activity->process->trace, activity->begin);
    uint64_t time = elapsed(export, member, activity->begin);
    uint64_t duration = activity->end - activity->begin;
    if (!is_in_period(export, time, time + duration))
        return;
    if (activity->kind == ACTIVITY_LAUNCH) {
        write_launch(export, member, activity, time);
    } else if (activity->kind == ACTIVITY_CALL) {
        write_call(export, member, activity, time);
    } else if (activity->kind == ACTIVITY_RANGE_EDGE) {
        write_range(export, member, activity, time);
    } else {
        bool is_test = activity->kind == ACTIVITY_TEST;
        struct track track = is_test ? named_track(export, member, TRACK_TESTS, "tests")
                                     : gpu_track(export, member, &activity->event->as.kernel_time);
        trace_slice_begin(&export->events, track, time, duration, is_test ? "test" : "kernel",
                          activity->name);
        trace_event_end(&export->events);
    }
}

/* The ends of an arrow attach to the slices that were written last at those times. */
static void write_arrow(struct export *export, struct track from, uint64_t begin, struct track to,
                        uint64_t end)
{
    export->arrows++;
    trace_event_begin(&export->events, 's', from, begin, "finding", "cause to symptom");
    trace_event_members(&export->events, "\"id\":%" PRIu64, export->arrows);
    trace_event_end(&export->events);
    trace_event_begin(&export->events, 'f', to, end, "finding", "cause to symptom");
    trace_event_members(&export->events, "\"id\":%" PRIu64 ",\"bp\":\"e\"", export->arrows);
    trace_event_end(&export->events);
}

static void write_texts(struct export *export, const char *key, const GPtrArray *texts)
{
    for (guint i = 0; i < texts->len; i++)
        trace_event_text(&export->events, arena_printf(export->arena, "%s %u", key, i + 1),
                         texts->pdata[i]);
}

static void write_finding(struct export *export, const struct finding *finding)
{
    struct member *member = g_hash_table_lookup(export->members, finding->process);
    if (!member)
        return;
    struct trace_events *events = &export->events;
    uint64_t symptom = elapsed(export, member, finding->time);
    if (!is_in_period(export, symptom, symptom))
        return;
    uint64_t cause = symptom;
    FOR_EACH (const struct culprit, culprit, finding->culprits)
        if (culprit_time(finding, culprit))
            cause = MIN(cause, elapsed(export, member, culprit_time(finding, culprit)));
    struct track track =
        named_track(export, member, TRACK_FINDINGS + export->findings++, finding->id);
    trace_slice_begin(events, track, cause, symptom - cause + 1, "finding",
                      arena_printf(export->arena, "%s[%s]: %s", severity_name(finding->severity),
                                   finding->id, finding->title));
    trace_event_text(events, "certainty", certainty_name(finding->certainty));
    trace_event_text(events, "test", finding->test);
    trace_event_text(events, "fingerprint", finding->fingerprint);
    trace_event_number(events, "processes", finding->processes->len);
    write_texts(export, "note", finding->notes);
    write_texts(export, "help", finding->help);
    trace_event_end(events);
    trace_slice_begin(events, track, symptom, 0, "symptom", finding_symptom(finding));
    trace_event_end(events);

    for (guint i = 0; i < MIN(finding->culprits->len, ARROWS_MAX); i++) {
        const struct culprit *culprit = finding->culprits->pdata[i];
        uint64_t time = culprit_time(finding, culprit);
        if (!time)
            continue;
        /* Just behind the launch itself, and apart from other nodes of the same graph. */
        time = elapsed(export, member, time) + 2 * (uint64_t)(i + 1);
        struct track stream = stream_track(export, member, culprit->op->stream);
        g_autofree char *name = shorten(culprit->name);
        trace_slice_begin(
            events, stream, time, 0, "cause",
            arena_printf(export->arena, "%s: %s", culprit_role(finding, culprit), name));
        trace_event_number(events, "launch", culprit->op->launch);
        trace_event_text(events, "from", site_of(export, culprit->stack, culprit->symbol));
        trace_event_end(events);
        if (time < symptom)
            write_arrow(export, stream, time, track, symptom);
    }
}

static bool write_trace(struct export *export, struct trace *trace, char **error)
{
    const struct export_options *options = export->options;
    guint before = g_hash_table_size(export->members);
    FOR_EACH (const struct process, process, trace->processes)
        if ((!options->pid || options->pid == process->pid) &&
            (options->rank < 0 || options->rank == process_rank(process)))
            add_member(export, process);
    /* An event may be written long after what it tells of, so only the start can be skipped. */
    uint64_t from = export->origin + options->from, zero = job_time(trace, 0);
    from = options->from && from > zero ? from - zero : 0;
    return before == g_hash_table_size(export->members) ||
           activity_read(trace, from, UINT64_MAX, write_activity, export, error);
}

bool report_export(const struct report *report, const struct export_options *options, FILE *out,
                   FILE *warnings, char **error)
{
    struct arena *arena = arena_create();
    struct export export = {.options = options,
                            .arena = arena,
                            .origin = traces_origin(report->traces),
                            .spare_pid = SPARE_PIDS,
                            .members = arena_table(arena, NULL, NULL),
                            .pids = arena_table(arena, NULL, NULL),
                            .sites = arena_table(arena, NULL, NULL)};
    trace_events_init(&export.events, out,
                      "Threads and streams show when the host made each call. Only tracks named "
                      "GPU, which --kernel-times adds, show when the work ran.");
    bool ok = true;
    FOR_EACH (struct trace, trace, report->traces) {
        ok = ok && !ferror(out) ? write_trace(&export, trace, error) : ok;
        trace_write_gaps(trace, export.origin, report->traces->len > 1, warnings);
    }
    FOR_EACH (const struct finding, finding, report->findings)
        write_finding(&export, finding);
    trace_events_deinit(&export.events);
    if (!g_hash_table_size(export.members))
        fprintf(warnings, "the timeline is empty: no %sprocess used CUDA\n",
                options->pid || options->rank >= 0 ? "such " : "");
    if (export.events.count > LARGE_FILE_EVENTS)
        fprintf(warnings,
                "note: %" PRIu64 " events may be too many for a browser; --from, --to "
                "and --rank give fewer\n",
                export.events.count);
    arena_destroy(arena);
    return ok;
}
