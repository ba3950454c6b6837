/* stale-handle: a call failed, or the driver crashed, on a handle that had been destroyed. */
#include <inttypes.h>
#include <signal.h>

#include "analyzer/model/frames.h"
#include "analyzer/model/process_exits.h"
#include "analyzer/rules/calls/api_error.h"
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/rules.h"
#include "analyzer/rules/survival.h"
#include "common/text.h"
#include "format/cuda_codes.h"

static const struct kind {
    const char *name, *end, *ended;
} kinds[HANDLE_KINDS] = {
    [HANDLE_NONE] = {"handle", "destroy", "destroyed"},
    [HANDLE_STREAM] = {"stream", "destroy", "destroyed"},
    [HANDLE_EVENT] = {"event", "destroy", "destroyed"},
    [HANDLE_CONTEXT] = {"context", "destroy", "destroyed"},
    [HANDLE_BUFFER] = {"buffer", "free", "freed"},
    [HANDLE_MODULE] = {"module", "unload", "unloaded"},
    [HANDLE_LIBRARY] = {"library", "unload", "unloaded"},
    [HANDLE_FUNCTION] = {"function", "unload", "unloaded"},
    [HANDLE_KERNEL] = {"kernel", "unload", "unloaded"},
    [HANDLE_GRAPH] = {"graph", "destroy", "destroyed"},
    [HANDLE_EXEC] = {"executable graph", "destroy", "destroyed"},
};

static const struct kind *kind_of(uint32_t kind)
{
    return &kinds[kind < HANDLE_KINDS ? kind : HANDLE_NONE];
}

static const char *kind_name(const struct event_stale_use *use)
{
    return kind_of(use->kind)->name;
}

static const char *ended(const struct event_stale_use *use)
{
    return kind_of(use->kind)->ended;
}

/* What the destroying call was given, if not the handle itself. */
static const struct kind *owner_of(const struct event_stale_use *use)
{
    return use->with_context ? &kinds[HANDLE_CONTEXT]
           : use->with_code  ? kind_of(use->with_code)
                             : NULL;
}

/* The runtime function that the program called, or else the driver's. */
static const char *call_at(struct arena *arena, const struct stack *stack, const char *driver_call)
{
    g_autofree char *call = stack_runtime_call(stack);
    return call ? arena_text(arena, call)
                : arena_printf(arena, "%.*s", api_stem_length(driver_call), driver_call);
}

static void note_history(struct finding *finding, const struct event *event)
{
    const struct event_stale_use *use = &event->as.stale_use;
    const struct process *process = finding->process;
    struct arena *arena = finding->arena;
    const struct stack *destroyed = process_stack(process, use->destroyed_stack);
    const struct stack *made = process_stack(process, use->made_stack);
    const char *destroyer = call_at(arena, destroyed, use->destroyer);
    const char *destroyed_site = describe_site(arena, destroyed);
    const char *made_site = describe_site(arena, made);
    finding_note(finding, "the %s was %s %sby %s%s%s", kind_name(use), ended(use),
                 owner_of(use) ? arena_printf(arena, "with its %s, ", owner_of(use)->name) : "",
                 destroyer, describe_origin(arena, destroyed),
                 use->destroyed_by == event->thread
                     ? ""
                     : arena_printf(arena, ", in %s", describe_thread(process, use->destroyed_by)));
    if (made_site)
        finding_note(finding, "it was made in %s", made_site);
    finding_detail(finding, "handle_kind", kind_name(use));
    finding_detail(finding, "handle", arena_printf(arena, "%#" PRIx64, use->handle));
    finding_detail(finding, "destroyed_by", destroyer);
    if (destroyed_site)
        finding_detail(finding, "destroyed_at", destroyed_site);
    if (made_site)
        finding_detail(finding, "made_at", made_site);
}

static void add_help(struct finding *finding, const struct event_stale_use *use)
{
    const struct api *api = api_find(use->call);
    const char *name = kind_name(use), *end = kind_of(use->kind)->end;
    if (use->with_context)
        finding_help(finding,
                     "a context's %s end with it: make them again after "
                     "that call, or move it after their last use",
                     use->kind == HANDLE_STREAM || use->kind == HANDLE_EVENT
                         ? "streams and events"
                         : "modules and their functions");
    else if (use->with_code)
        finding_help(finding,
                     "unload the %s only after the last use of its %ss, or load it again and get a "
                     "new handle",
                     owner_of(use)->name, name);
    else if (use->kind == HANDLE_BUFFER || (api && api->flags & API_DESTROYS))
        finding_help(
            finding,
            "%s the %s only once; look for two owners of it, such as an object and its copy", end,
            name);
    else if (use->exiting || stack_in_cleanup(finding->first_seen.stack))
        finding_help(finding,
                     "this call comes from clean-up code: keep the %s alive until then, "
                     "or clean up before it is %s",
                     name, ended(use));
    else
        finding_help(finding,
                     "%s the %s only after its last use, and drop every copy of its handle then",
                     end, name);
}

static void describe(struct finding *finding, const struct event *event, const char *outcome)
{
    const struct event_stale_use *use = &event->as.stale_use;
    const struct process *process = finding->process;
    const char *call = call_at(finding->arena, finding->first_seen.stack, use->call);
    finding_title(finding, "%s %s %s %s %s, and %s", call,
                  use->is_current ? "was called in" : "was given", *ended(use) == 'u' ? "an" : "a",
                  ended(use), kind_name(use), outcome);
    finding_identify(finding, "%s %s", call, kind_name(use));
    finding_identify_site(finding, finding->first_seen.stack, finding->first_seen.symbol);
    finding_identify_site(finding, process_stack(process, use->destroyed_stack), NULL);
    note_history(finding, event);
    add_help(finding, use);
}

/* The driver reads freed memory, so it may say any of these. Others have causes of their own. */
static bool is_about_handle(int code)
{
    return code == ERROR_INVALID_HANDLE || code == ERROR_CONTEXT_IS_DESTROYED ||
           code == ERROR_INVALID_CONTEXT || code == ERROR_INVALID_VALUE;
}

static struct error *error_of(const struct process *process, const struct event_stale_use *use,
                              int code)
{
    FOR_EACH (struct error, error, process->errors)
        if (error->event->code == code && error->event->stack == use->stack && !error->claimed &&
            g_str_equal(error->event->call, use->call))
            return error;
    return NULL;
}

static void add_failure(struct report *report, const struct process *process,
                        const struct event *event, int code)
{
    const struct event_stale_use *use = &event->as.stale_use;
    struct error *error = is_about_handle(code) ? error_of(process, use, code) : NULL;
    if (!error || (use->is_current && error_is_benign(error)))
        return;
    /* Destructors release what a context took with it, and lose nothing by failing. */
    if (use->with_context && call_releases(use->call) &&
        (use->exiting || stack_in_cleanup(process_stack(process, use->stack)))) {
        error->claimed = true;
        return;
    }
    struct finding *finding = report_add_for_error(report, FINDING_STALE_HANDLE, error);
    describe(
        finding, event,
        arena_printf(report->arena, "failed with %s", finding_keep(finding, format_result(code))));
    if (!error_loses_work(error) && !error_may_have_failed_command(process, error->event->id))
        finding->severity = SEVERITY_WARNING;
}

static bool crashed(const struct process *process)
{
    const struct process_exit *end =
        process_exits_find(process->trace->process_exits->deaths, process);
    return end && (end->signal == SIGSEGV || end->signal == SIGBUS || end->signal == SIGABRT ||
                   end->signal == SIGILL || end->signal == SIGFPE);
}

static void add_crash(struct report *report, const struct process *process,
                      const struct event *event)
{
    const struct event_stale_use *use = &event->as.stale_use;
    struct finding *finding = report_add(report, FINDING_STALE_HANDLE, process, event->time);
    finding->first_seen.call = finding->first_seen.subject =
        arena_printf(report->arena, "%.*s", api_stem_length(use->call), use->call);
    finding->first_seen.stack = process_stack(process, use->stack);
    finding->first_seen.thread = event->thread;
    if (use->exiting || stack_in_cleanup(finding->first_seen.stack))
        finding->when = WHEN_FINALIZER;
    describe(finding, event, "the driver crashed");
}

void rule_stale_handle(struct report *report, const struct process *process)
{
    g_autoptr(GHashTable) results = g_hash_table_new(NULL, NULL);
    FOR_EACH (struct event, event, process_events(process, EVENT_stale_result))
        g_hash_table_insert(results, GUINT_TO_POINTER(event->as.stale_result.use), event);
    /* A runtime call and the driver call inside it may both be in progress. */
    const struct event *in_progress = NULL;
    FOR_EACH (const struct event, event, process_events(process, EVENT_stale_use)) {
        const struct event *result =
            g_hash_table_lookup(results, GUINT_TO_POINTER(event->as.stale_use.id));
        if (result)
            add_failure(report, process, event, result->as.stale_result.code);
        else
            in_progress = event;
    }
    if (in_progress && crashed(process) && !process_lost_events(process))
        add_crash(report, process, in_progress);
}
