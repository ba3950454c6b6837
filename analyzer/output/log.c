#include "analyzer/output/log.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "analyzer/findings/suppression.h"
#include "analyzer/model/job.h"
#include "analyzer/output/log_lines.h"
#include "analyzer/output/timeline/spans.h"
#include "analyzer/output/timeline/test_history.h"
#include "analyzer/read/job_traces.h"
#include "analyzer/read/load.h"
#include "analyzer/rules/calls/runtime.h"
#include "common/text.h"
#include "format/api.h"
#include "format/cuda_codes.h"
#include "format/trace_layout.h"

struct kernel_names {
    const char *symbol, *shown;
    bool wanted;
};

struct tally {
    const char *call;
    uint64_t calls, errors, duration;
};

struct log {
    const struct log_options *options;
    struct arena *arena;
    struct lines *lines;
    struct test_history *tests;
    bool met_test;       /* the one asked for */
    GHashTable *kernels; /* struct event_kernel -> struct kernel_names */
    GHashTable *timed;   /* symbol -> struct event_kernel */
    GHashTable *tallies; /* by call */
    /* Of the trace that is being read: */
    struct trace *trace;
    uint64_t events_read;
    GHashTable *sequences; /* process and thread -> the last number seen */
};

/* A launch may be written some time after it was made. */
static uint64_t time_of(const struct event *event)
{
    uint64_t made = event->type == EVENT_launch ? event->as.launch.time : 0;
    return made ? made : event->time;
}

static const char *test_of(const struct log *log, const struct process *process,
                           const struct event *event)
{
    uint64_t time = event->type == EVENT_kernel_time ? event->as.kernel_time.start : time_of(event);
    return test_history_at(log->tests, process, time);
}

/* Takes the text. */
static void add_line(struct log *log, const struct process *process, const struct event *event,
                     GString *text, struct line line)
{
    line.text = g_string_free(text, FALSE);
    line.process = process;
    line.thread = event->thread;
    line.time = time_of(event);
    line.test = test_of(log, process, event);
    lines_add(log->lines, line);
}

static void check_sequence(struct log *log, const struct process *process,
                           const struct event *event, bool show)
{
    uint64_t key = event->process + event->thread;
    struct {
        uint64_t key;
        uint32_t last;
    } *seen = g_hash_table_lookup(log->sequences, &key);
    if (!seen) {
        seen = arena_adopt(log->arena, g_malloc0(sizeof *seen), g_free);
        seen->key = key;
        seen->last = log->trace->flow_start ? event->sequence - 1 : 0;
        g_hash_table_add(log->sequences, seen);
    }
    /* A lower number is a new thread that has the id of an old one. */
    uint32_t expected = event->sequence > seen->last ? seen->last + 1 : 1;
    seen->last = event->sequence;
    if (event->sequence <= expected || log->options->summary || !show)
        return;
    uint32_t lost = event->sequence - expected;
    GString *text = g_string_new(NULL);
    g_string_append_printf(text, "--- %u call%s missing ---", lost, plural(lost));
    add_line(log, process, event, text, (struct line){0});
}

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, 0) == 0;
}

static bool wants_call(const struct log_options *options, const char *call)
{
    if (!options->call || matches(options->call, call))
        return true;
    g_autofree char *stem = g_strndup(call, api_stem_length(call));
    return matches(options->call, stem);
}

static const struct kernel_names *kernel_names(struct log *log, const struct event_kernel *kernel)
{
    struct kernel_names *names = g_hash_table_lookup(log->kernels, kernel);
    if (names || !kernel)
        return names;
    const char *pattern = log->options->kernel;
    g_autofree char *full = demangle(kernel->name);
    g_autofree char *bare = demangle_without_parameters(kernel->name);
    names = ARENA_NEW(log->arena, struct kernel_names);
    names->symbol = kernel->name;
    names->shown = arena_adopt(log->arena, shorten(full), g_free);
    names->wanted = !pattern || matches(pattern, kernel->name) || matches(pattern, full) ||
                    matches(pattern, bare);
    g_hash_table_insert(log->kernels, (void *)kernel, names);
    return names;
}

static void append_result(GString *text, int result)
{
    g_autofree char *name = result ? format_result(result) : NULL;
    g_string_append_printf(text, ") = %s", name ? name : "0");
}

static void append_stream(GString *text, const struct process *process, uint32_t id)
{
    g_autofree char *label = id ? stream_label(process, id) : NULL;
    if (label)
        g_string_append_printf(text, ", %s", label);
}

static void append_launch(GString *text, const struct process *process,
                          const struct event_launch *launch, const struct kernel_names *names)
{
    g_string_append_printf(text, "%s(", launch->call);
    if (launch->graph) {
        g_string_append_printf(text, "graph %u", launch->graph);
    } else {
        g_autofree char *geometry = FORMAT_GEOMETRY(launch);
        g_string_append_printf(text, "%s %s", names ? names->shown : "?", geometry);
    }
    append_result(text, launch->result);
    if (launch->launch)
        g_string_append_printf(text, ", launch %" PRIu64, launch->launch);
    if (launch->flags & LAUNCH_CAPTURED)
        g_string_append(text, ", captured");
    append_stream(text, process, launch->stream);
}

static void append_call(GString *text, const struct process *process, const struct event_call *call)
{
    g_autofree char *arguments = format_arguments(call->call, call->args);
    g_string_append_printf(text, "%s(%s", call->call, arguments);
    append_result(text, call->result);
    if (call->value)
        g_string_append_printf(text, ", gave %#" PRIx64, call->value);
    append_stream(text, process, call->stream);
    if (call->duration)
        g_string_append_printf(text, " <%.6f>", (double)call->duration / 1e9);
}

static struct tally *tally_of(struct log *log, const char *call)
{
    struct tally *tally = g_hash_table_lookup(log->tallies, call);
    if (!tally) {
        tally = ARENA_NEW(log->arena, struct tally);
        tally->call = arena_text(log->arena, call);
        g_hash_table_insert(log->tallies, (void *)tally->call, tally);
    }
    return tally;
}

static void add_runtime_call(struct log *log, const struct process *process,
                             const struct event *event)
{
    const struct event_runtime_call *call = &event->as.runtime_call;
    if (log->options->kernel || !wants_call(log->options, call->call))
        return;
    if (log->options->summary) {
        tally_of(log, call->call)->calls++;
        tally_of(log, call->call)->errors++;
        return;
    }
    g_autofree char *result = format_runtime_result(call->result);
    GString *text = g_string_new(NULL);
    g_string_append_printf(text, "%s(...) = %s", call->call, result);
    add_line(log, process, event, text,
             (struct line){.stack = process_stack(process, call->stack), .is_call = true});
}

static void add_range(struct log *log, const struct process *process, const struct event *event)
{
    static const char *const calls[] = {
        [RANGE_PUSH] = "nvtxRangePush",
        [RANGE_POP] = "nvtxRangePop",
        [RANGE_START] = "nvtxRangeStart",
        [RANGE_END] = "nvtxRangeEnd",
    };
    const struct event_range *range = &event->as.range;
    if (range->edge > RANGE_END || log->options->errors || log->options->kernel ||
        !wants_call(log->options, calls[range->edge]))
        return;
    if (log->options->summary) {
        tally_of(log, calls[range->edge])->calls++;
        return;
    }
    GString *text = g_string_new(NULL);
    g_string_append_printf(text, "%s(\"%s\")", calls[range->edge], range->name);
    add_line(log, process, event, text, (struct line){.is_call = true});
}

/* CUPTI hands these over in batches, so the line says when the kernel ran. */
static void add_kernel_time(struct log *log, const struct process *process,
                            const struct event *event)
{
    const struct log_options *options = log->options;
    const struct event_kernel_time *ran = &event->as.kernel_time;
    if (options->errors || options->call || options->summary)
        return;
    struct event_kernel *kernel = g_hash_table_lookup(log->timed, ran->name);
    if (!kernel) {
        kernel = ARENA_NEW(log->arena, struct event_kernel);
        kernel->name = arena_text(log->arena, ran->name);
        g_hash_table_insert(log->timed, (void *)kernel->name, kernel);
    }
    const struct kernel_names *names = kernel_names(log, kernel);
    if (!names->wanted)
        return;
    GString *text = g_string_new(NULL);
    g_string_append_printf(text, "kernel %s ran on GPU %u at %.6f <%.9f>", names->shown,
                           ran->device, lines_seconds(log->lines, log->trace, ran->start),
                           (double)(ran->end - ran->start) / 1e9);
    add_line(log, process, event, text, (struct line){.is_call = true});
}

static bool wants_process(const struct log_options *options, const struct process *process)
{
    return (!options->pid || options->pid == process->pid) &&
           (!options->by_rank || (int64_t)options->rank == process_rank(process));
}

/* A parametrised test's name has brackets, which a pattern would read as a set of letters. */
static bool wants_test(const struct log *log, const struct process *process,
                       const struct event *event)
{
    const char *pattern = log->options->test, *test = pattern ? test_of(log, process, event) : NULL;
    return !pattern || (test && (strcmp(pattern, test) == 0 || matches(pattern, test) ||
                                 test_name_matches(pattern, test)));
}

static void handle_event(const struct event *event, void *data)
{
    struct log *log = data;
    const struct log_options *options = log->options;
    const struct process *process = trace_process(log->trace, event->process);
    log->events_read += event->sequence != 0;
    if (event->type == EVENT_test_change)
        test_history_add(log->tests, process, &event->as.test_change);
    if (!wants_process(options, process) || (options->thread && options->thread != event->thread))
        return;
    bool in_test = wants_test(log, process, event);
    if (event->sequence)
        check_sequence(log, process, event, in_test);
    log->met_test |= in_test;
    if (!in_test)
        return;
    if (event->type == EVENT_runtime_call)
        add_runtime_call(log, process, event);
    else if (event->type == EVENT_range)
        add_range(log, process, event);
    else if (event->type == EVENT_kernel_time)
        add_kernel_time(log, process, event);
    if (event->type != EVENT_launch && event->type != EVENT_call)
        return;

    const struct event_launch *launch = event->type == EVENT_launch ? &event->as.launch : NULL;
    const struct event_call *other = &event->as.call;
    const char *call = launch ? launch->call : other->call;
    int result = launch ? launch->result : other->result;
    bool failed = result && result != ERROR_NOT_READY;
    const struct kernel_names *names =
        launch ? kernel_names(log, process_kernel(process, launch->kernel)) : NULL;
    if ((options->errors && !failed) || !wants_call(options, call) ||
        (options->kernel && !(names && names->wanted)))
        return;
    if (options->summary) {
        struct tally *tally = tally_of(log, call);
        tally->calls++;
        tally->errors += failed;
        tally->duration += launch ? 0 : other->duration;
        return;
    }
    GString *text = g_string_new(NULL);
    if (launch)
        append_launch(text, process, launch, names);
    else
        append_call(text, process, other);
    add_line(log, process, event, text,
             (struct line){.stack = process_stack(process, launch ? launch->stack : other->stack),
                           .symbol = names ? names->symbol : NULL,
                           .is_call = true});
}

/* Counted calls have no thread, kernel or test, and all succeeded. */
static void tally_counted_calls(struct log *log)
{
    const struct log_options *options = log->options;
    if (options->errors || options->kernel || options->thread || options->test)
        return;
    FOR_EACH (const struct process, process, log->trace->processes)
        FOR_EACH (const struct event_call_count, counted, process->call_counts)
            if (wants_process(options, process) && wants_call(options, counted->call))
                tally_of(log, counted->call)->calls += counted->count;
}

static int compare_tallies(const void *left, const void *right)
{
    const struct tally *a = left, *b = right;
    if (a->calls != b->calls)
        return a->calls > b->calls ? -1 : 1;
    return strcmp(a->call, b->call);
}

static void write_summary(const struct log *log, FILE *out)
{
    g_autoptr(GList) tallies = g_list_sort(g_hash_table_get_values(log->tallies), compare_tallies);
    fprintf(out, "%12s %8s %11s  call\n", "calls", "errors", "seconds");
    for (const GList *item = tallies; item; item = item->next) {
        const struct tally *tally = item->data;
        fprintf(out, "%12" PRIu64 " %8" PRIu64, tally->calls, tally->errors);
        if (tally->duration)
            fprintf(out, " %11.6f", (double)tally->duration / 1e9);
        else
            fprintf(out, " %11s", "-");
        g_autofree char *call = printable(tally->call);
        fprintf(out, "  %s\n", call);
    }
}

/* LTTng does not count the events behind one that a killed process left half written. */
static void note_missing_calls(const struct log *log)
{
    uint64_t written = 0, in_flight = 0;
    FOR_EACH (const struct process, process, log->trace->processes) {
        written += process->progress.flow_events;
        in_flight += process->progress.exited ? 0 : process->progress.threads;
    }
    if (!log->trace->gaps->len && !log->trace->flow_start && written > log->events_read + in_flight)
        trace_add_gap(log->trace, GAP_FLOW, "%" PRIu64 " of %" PRIu64 " calls are missing",
                      written - log->events_read, written);
}

static bool read_trace(struct log *log, struct trace *trace, char **error)
{
    log->trace = trace;
    log->events_read = 0;
    g_hash_table_remove_all(log->sequences);
    if (!trace_read_channel(trace, FLOW_CHANNEL, handle_event, log, error))
        return false;
    trace_read_batches(trace, handle_event, log);
    note_missing_calls(log);
    lines_end_trace(log->lines);
    tally_counted_calls(log);
    return true;
}

static bool load_traces(const char *path, GPtrArray *traces, char **error)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    if (!job_list_traces(path, paths, error) ||
        !trace_load_all((const char *const *)paths->pdata, paths->len, traces, error))
        return false;
    job_align_clocks(traces);
    return true;
}

static bool has_wanted_process(const struct log_options *options, const struct trace *trace)
{
    FOR_EACH (const struct process, process, trace->processes)
        if (wants_process(options, process))
            return true;
    return !trace->processes->len;
}

bool log_write(const char *path, const struct log_options *options, FILE *out, FILE *warnings,
               char **error)
{
    g_autoptr(GPtrArray) traces = g_ptr_array_new_with_free_func(trace_release);
    struct lines *lines =
        load_traces(path, traces, error) ? lines_create(options, traces, out, error) : NULL;
    if (!lines)
        return false;
    struct arena *arena = arena_create();
    struct log log = {.options = options,
                      .arena = arena,
                      .lines = lines,
                      .tests = test_history_create(arena),
                      .sequences = arena_table(arena, g_int64_hash, g_int64_equal),
                      .kernels = arena_table(arena, NULL, NULL),
                      .timed = arena_table(arena, g_str_hash, g_str_equal),
                      .tallies = arena_table(arena, g_str_hash, g_str_equal)};
    bool ok = true;
    FOR_EACH (struct trace, trace, traces)
        ok = ok && (!has_wanted_process(options, trace) || read_trace(&log, trace, error));
    ok = ok && lines_finish(lines, error);
    if (ok && options->summary)
        write_summary(&log, out);
    /* A pager that quits is no failure. */
    if ((fflush(out) != 0 || ferror(out)) && errno != EPIPE && ok) {
        *error = g_strdup_printf("cannot write the log: %s", g_strerror(errno));
        ok = false;
    }
    if (ok && options->test && !log.met_test)
        fputs("note: no call was made in a test of that name\n", warnings);
    uint64_t origin = traces_origin(traces);
    FOR_EACH (const struct trace, trace, traces)
        trace_write_gaps(trace, origin, traces->len > 1, warnings);
    lines_destroy(lines);
    arena_destroy(arena);
    return ok;
}
