/* no-context: a thread called the driver with no current context, or with a destroyed one. */
#include <string.h>

#include "analyzer/model/frames.h"
#include "analyzer/model/process_index.h"
#include "analyzer/rules/calls/api_error.h"
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/rules.h"
#include "analyzer/rules/survival.h"
#include "format/cuda_codes.h"

static bool lacks_context(const struct event_error *event)
{
    if (event->code == ERROR_CONTEXT_IS_DESTROYED)
        return true;
    /* Otherwise 201 is about a context that was passed in. */
    return event->code == ERROR_INVALID_CONTEXT && !event->context &&
           (!strstr(event->call, "Ctx") || call_role(event->call) == ROLE_SYNC_CONTEXT);
}

/* The newest context made before the error that had ended by then, or that had not. */
static const struct event *find_context(const struct error *error, bool ended)
{
    const struct event *found = NULL;
    FOR_EACH (const struct event, made, process_events(error->process, EVENT_context)) {
        const struct context *context = process_context(error->process, made->as.context.id);
        if (made->time > error->time ||
            ended != (context && context->ended && context->ended < error->time))
            continue;
        /* A context can be written twice, and only the first has the thread that made it. */
        if (!found || (made->as.context.id > found->as.context.id &&
                       found->as.context.id != error->event->context))
            found = made;
    }
    return found;
}

static void note_maker(struct finding *finding, const struct event *made)
{
    finding_note(
        finding, "%s made a context on GPU %d%s", describe_thread(finding->process, made->thread),
        made->as.context.device,
        describe_origin(finding->arena, process_stack(finding->process, made->as.context.stack)));
}

static void explain_destroyed(struct finding *finding, const struct event *made)
{
    if (made)
        note_maker(finding, made);
    FOR_EACH (const struct event, end, process_events(finding->process, EVENT_context_end))
        if (made && end->as.context_end.id == made->as.context.id)
            finding_note(finding, "%s destroyed it before this call",
                         describe_thread(finding->process, end->thread));
    finding_help(finding, "destroy, release or reset the context only after its last use; its "
                          "streams, modules and buffers end with it");
}

static void explain_missing(struct finding *finding, const struct error *error)
{
    const struct event *live = find_context(error, false), *dead = find_context(error, true);
    if (live) {
        note_maker(finding, live);
        finding_help(finding,
                     "each thread has its own current context: call cuCtxSetCurrent, or "
                     "cudaSetDevice(%d), in this thread first",
                     live->as.context.device);
    } else if (dead) {
        explain_destroyed(finding, dead);
    } else {
        finding_note(finding, process_events(error->process, EVENT_context)->len
                                  ? "the process had not made a context yet"
                                  : "the process never made a context");
        finding_help(finding, "first call cuDevicePrimaryCtxRetain and cuCtxSetCurrent, or "
                              "cudaSetDevice");
    }
}

/* The errors that the thread which got them retried. */
static GHashTable *index_own_retries(const struct process *process)
{
    GHashTable *errors = arena_table(process->trace->arena, NULL, NULL);
    FOR_EACH (const struct event, event, process_events(process, EVENT_retry)) {
        struct error *error = process_error(process, event->as.retry.error);
        if (error && error->thread == event->thread)
            g_hash_table_add(errors, error);
    }
    return errors;
}

/* Another thread's success says nothing about this one. */
static bool thread_recovered(const struct error *error)
{
    const struct process *process = error->process;
    g_autofree char *runtime_call = stack_runtime_call(process_stack(process, error->event->stack));
    /* The runtime answers 201 by making its context current and trying again. */
    if (runtime_call && error->event->code == ERROR_INVALID_CONTEXT &&
        process_events(process, EVENT_context)->len)
        return true;
    /* Only the first retry of each closeness is written, whichever thread makes it. */
    return error_was_retried(error, false) &&
           (error->count > 1 ||
            g_hash_table_contains(process_index(process, index_own_retries), error));
}

static bool did_without(const struct error *error)
{
    return !error_loses_work(error) &&
           !error_may_have_failed_command(error->process, error->event->id);
}

static void add_no_context(struct report *report, struct error *error)
{
    struct finding *finding = report_add_for_error(report, FINDING_NO_CONTEXT, error);
    bool destroyed = finding->code == ERROR_CONTEXT_IS_DESTROYED;
    finding_title(finding, "%s called %s %s", describe_thread(error->process, error->thread),
                  describe_call(report->arena, error),
                  destroyed ? "after its context was destroyed" : "with no current context");
    finding_identify(finding, "%s %d", finding->first_seen.call, finding->code);
    finding_identify_site(finding, finding->first_seen.stack, finding->first_seen.symbol);
    if (destroyed)
        explain_destroyed(finding, find_context(error, true));
    else
        explain_missing(finding, error);
    if (thread_recovered(error) || did_without(error))
        finding->severity = SEVERITY_WARNING;
}

void rule_no_context(struct report *report, const struct process *process)
{
    FOR_EACH (struct error, error, process->errors)
        if (!error->claimed && lacks_context(error->event))
            add_no_context(report, error);
}
