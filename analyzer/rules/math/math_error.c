/* library-error: a failing status of a math library, unless it follows from an earlier failure. */
#include <string.h>

#include "analyzer/findings/error_links.h"
#include "analyzer/model/error_history.h"
#include "analyzer/model/frames.h"
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/job/death_cause.h"
#include "analyzer/rules/math/math_call.h"
#include "analyzer/rules/rules.h"
#include "analyzer/rules/survival.h"
#include "common/text.h"
#include "format/math_api.h"

enum { EFFECTS_SHOWN = 1 };

struct unmade {
    struct finding *finding;
    uint64_t launches; /* the process's count then */
};

/* The state of one pass over a process's failed calls, in the order of time. */
struct judge {
    struct report *report;
    const struct process *process;
    uint64_t last_error;  /* the time of the last error that another rule found, or 0 */
    GPtrArray *causes;    /* other rules' findings that can make a library fail */
    GHashTable *by_error; /* other rules' findings, by the id of each error of theirs */
    GHashTable *effects;  /* by finding: how many calls have followed from it */
    GHashTable *redone;   /* the ids of the errors whose own line later succeeded */
    GHashTable *uses;     /* by the error's id: the use of an output that nothing filled */
    GHashTable *unmade;   /* by library: the latest handle or plan that it did not make */
    GHashTable *searches; /* by thread: the finding for a search that found nothing */
};

/* One library called another, and its own status says whether that mattered. */
static bool is_nested(const struct math_call *call)
{
    const struct stack *stack = process_stack(call->process, call->event->stack);
    for (size_t i = 0; stack && i < stack->count; i++) {
        const struct event_object *object = stack->addresses[i].object;
        const char *name = object ? file_name(object->path) : "";
        if (g_str_has_prefix(name, "lib") && math_library_of(name + 3) &&
            !g_str_has_prefix(name, "libcufftw"))
            return true;
    }
    return false;
}

/* ---- Earlier causes ---- */

static bool is_fault(const struct finding *finding)
{
    return finding_is(finding, FINDING_KERNEL_FAULT) || finding_is(finding, FINDING_HARDWARE_FAULT);
}

/* A library's runtime can learn of a fault before any call that is recorded. */
static uint64_t earliest_time(const struct finding *fault)
{
    uint64_t time = fault->time;
    FOR_EACH (const struct culprit, culprit, fault->culprits)
        time = MIN(time, culprit->op->time);
    return time;
}

static bool explains(const struct finding *cause, const struct math_call *call)
{
    enum math_status status = call->status;
    bool is_refusal = status == STATUS_INVALID || status == STATUS_UNSUPPORTED;
    /* Arguments are checked on the host, and are as wrong after a fault as before. */
    if (is_fault(cause))
        return is_refusal
                   ? call->event->after_snapshot && !math_find_mistake(cause->arena, call).argument
                   : call->event->after_snapshot || earliest_time(cause) < call->time;
    if (is_refusal)
        return false;
    /* The findings about loading are timed by the process's end. */
    if (cause->class == CLASS_ENVIRONMENT)
        return !call->process->init || status == STATUS_INSTALLATION;
    return cause->severity == SEVERITY_ERROR && cause->time <= call->time;
}

static bool can_be_cause(const struct finding *finding)
{
    static const enum finding_kind kinds[] = {
        FINDING_OUT_OF_MEMORY,  FINDING_FORK_AFTER_INIT, FINDING_CAPTURE_INVALIDATED,
        FINDING_DRIVER_MISSING, FINDING_DRIVER_STUB,     FINDING_DRIVER_MISMATCH,
        FINDING_NO_DEVICE,      FINDING_LIBRARY_MISSING, FINDING_LIBRARY_SHADOWED};
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (finding_is(finding, kinds[i]))
            return true;
    return is_fault(finding);
}

static void gather_causes(struct judge *judge)
{
    FOR_EACH (struct finding, finding, judge->report->findings) {
        /* A finding about loading may have been made for a process without a record. */
        if (finding->process->trace != judge->process->trace ||
            finding->process->pid != judge->process->pid)
            continue;
        if (finding->severity == SEVERITY_ERROR && finding->class != CLASS_ENVIRONMENT)
            judge->last_error = MAX(judge->last_error, finding->time);
        if (can_be_cause(finding) &&
            (finding->severity == SEVERITY_ERROR || finding->class == CLASS_ENVIRONMENT))
            g_ptr_array_add(judge->causes, finding);
        FOR_EACH (const struct error_link, link, finding_error_links(finding))
            if (!g_hash_table_contains(judge->by_error, GUINT_TO_POINTER(link->error)))
                g_hash_table_insert(judge->by_error, GUINT_TO_POINTER(link->error), finding);
    }
}

/* The finding for a handle, plan or descriptor that was never made, if the call shows its lack. */
static struct finding *unmade_object(const struct judge *judge, const struct math_call *call)
{
    const struct unmade *unmade = g_hash_table_lookup(judge->unmade, call->library);
    if (!unmade)
        return NULL;
    bool uses_it_at_once = call->status != STATUS_UNSUPPORTED && !math_call_prepares(call) &&
                           call->event->launches == unmade->launches &&
                           !math_find_mistake(judge->report->arena, call).argument;
    return call->status == STATUS_NOT_STARTED || uses_it_at_once ? unmade->finding : NULL;
}

static struct finding *earlier_cause(const struct judge *judge, const struct math_call *call)
{
    FOR_EACH (struct finding, cause, judge->causes)
        if (is_fault(cause) && explains(cause, call))
            return cause;
    struct finding *inside =
        g_hash_table_lookup(judge->by_error, GUINT_TO_POINTER(call->event->cause));
    if (inside && (inside->severity == SEVERITY_ERROR || !finding_is(inside, FINDING_API_ERROR)))
        return inside;
    struct finding *best = NULL;
    FOR_EACH (struct finding, cause, judge->causes) {
        bool is_of_driver = !finding_has_trait(cause, TRAIT_LIBRARY);
        bool fits =
            is_of_driver ? call->status != STATUS_INSTALLATION : cause->severity == SEVERITY_ERROR;
        if (fits && explains(cause, call) && (!best || cause->severity < best->severity))
            best = cause;
    }
    return best ? best : unmade_object(judge, call);
}

static void follow(const struct judge *judge, struct finding *cause, const struct math_call *call,
                   enum severity severity)
{
    const struct event_math_error *event = call->event;
    unsigned effects = GPOINTER_TO_UINT(g_hash_table_lookup(judge->effects, cause));
    g_hash_table_insert(judge->effects, cause, GUINT_TO_POINTER(effects + 1));
    /* This is the error that the program showed its user, who will look for it here. */
    if (effects < EFFECTS_SHOWN)
        finding_note(cause, "as a result, %s returned %s%s", call->name,
                     math_status_text(cause->arena, call),
                     describe_origin(cause->arena, process_stack(call->process, event->stack)));
    cause->follow_on += process_error_history(call->process, event->id)->count;
    if (cause->process == call->process)
        finding_add_follow_on_error(cause, event->id, -1);
    if (severity == SEVERITY_ERROR && cause->severity != SEVERITY_ERROR) {
        cause->severity = SEVERITY_ERROR;
        finding_remove_note(cause, NOTE_RETRIED);
    }
}

/* ---- What it cost the program ---- */

enum outcome {
    OUTCOME_SEARCHED, /* it was one try among several */
    OUTCOME_SURVIVED,
    OUTCOME_IGNORED, /* work was lost, and the program went on */
    OUTCOME_FATAL,
};

/* Programs try algorithms until one is accepted, and fall back on another function if none is. */
static bool names_algorithm(const struct math_call *call)
{
    return math_argument(call, "algo") || math_argument(call, "alg") ||
           g_str_has_prefix(call->name, "cublasLtMatmul") ||
           g_str_has_prefix(call->name, "cudnnBackend");
}

static bool is_search(struct arena *arena, const struct math_call *call)
{
    if (math_call_asks(call) || call->status == STATUS_UNSUPPORTED || call->status == STATUS_ANSWER)
        return true;
    return names_algorithm(call) && !math_find_mistake(arena, call).argument;
}

static bool does_work(const struct math_call *call)
{
    return !math_call_prepares(call) && !math_call_asks(call) && !strstr(call->name, "Set") &&
           call->status != STATUS_ANSWER;
}

/* A script's bindings raise an exception, and its allocator gives the address to another array. */
static const struct event_math_output *use_of_output(const struct judge *judge,
                                                     const struct math_call *call)
{
    const struct event_math_output *use =
        g_hash_table_lookup(judge->uses, GUINT_TO_POINTER(call->event->id));
    const struct stack *stack = process_stack(call->process, call->event->stack);
    return use && does_work(call) && !(use->kernel && stack && stack->script) ? use : NULL;
}

static enum outcome outcome_of(const struct judge *judge, const struct math_call *call)
{
    const struct process *process = call->process;
    uint32_t id = call->event->id;
    bool searches = is_search(judge->report->arena, call);
    /* That function finishes descriptors of every kind, so only its own line makes up for it. */
    bool retried = process_error_history(process, id)->retried_closely &&
                   !g_str_equal(call->name, "cudnnBackendFinalize");
    bool redone = g_hash_table_contains(judge->redone, GUINT_TO_POINTER(id));
    if (searches && retried)
        return OUTCOME_SEARCHED;
    if (redone || call->event->exiting || error_was_in_passing_tests(process, id))
        return searches ? OUTCOME_SEARCHED : OUTCOME_SURVIVED;
    bool was_overtaken = searches && judge->last_error > call->time;
    /* A program that is about to die of it may still make a stream or an event. */
    bool worked_on = process->launches > call->event->launches;
    bool ended_at_once = !searches && !worked_on && process->init &&
                         process_end_time(process) < call->time + AFTERMATH;
    if (process_failed_with_command(process) && !was_overtaken &&
        (ended_at_once || !error_was_survived(process, id)))
        return OUTCOME_FATAL;
    /* With no later work on the GPU before the exit, nothing can have taken its place. */
    if (searches && !worked_on && !was_overtaken && does_work(call) &&
        process_events(process, EVENT_exit)->len)
        return OUTCOME_IGNORED;
    if (searches && use_of_output(judge, call))
        return OUTCOME_IGNORED;
    /* Where the call was to do the work itself, the JSON keeps it in case nothing else did. */
    if (searches)
        return math_call_asks(call) || call->status == STATUS_ANSWER ||
                       g_str_has_prefix(call->name, "cudnnBackend")
                   ? OUTCOME_SEARCHED
                   : OUTCOME_SURVIVED;
    bool loses_work =
        does_work(call) && call->status != STATUS_NO_MEMORY && call->status != STATUS_UNKNOWN;
    return loses_work ? OUTCOME_IGNORED : OUTCOME_SURVIVED;
}

static void gather_retries(struct judge *judge)
{
    FOR_EACH (const struct event, event, process_events(judge->process, EVENT_retry)) {
        const struct event_retry *retry = &event->as.retry;
        const struct error_history *history = process_error_history(judge->process, retry->error);
        if (history && retry->same_kernel && retry->same_stack && retry->count >= history->count)
            g_hash_table_add(judge->redone, GUINT_TO_POINTER(retry->error));
    }
}

static void gather_uses(struct judge *judge)
{
    FOR_EACH (struct event, event, process_events(judge->process, EVENT_math_output))
        g_hash_table_insert(judge->uses, GUINT_TO_POINTER(event->as.math_output.error),
                            &event->as.math_output);
    FOR_EACH (const struct event, event, process_events(judge->process, EVENT_math_output_filled))
        g_hash_table_remove(judge->uses, GUINT_TO_POINTER(event->as.math_output_filled.error));
}

/* ---- Findings ---- */

static void note_use(struct finding *finding, const struct event_math_output *use)
{
    const struct event_kernel *kernel = process_kernel(finding->process, use->kernel);
    g_autofree char *name =
        kernel && *kernel->name ? demangle_without_parameters(kernel->name) : g_strdup("a kernel");
    finding_note(finding, "%s was probably used with no result in it: it was %s%s%s", use->argument,
                 use->kernel ? "given to " : "copied",
                 use->kernel ? finding_keep(finding, shorten(name)) : "",
                 describe_origin(finding->arena, process_stack(finding->process, use->stack)));
}

static struct finding *add_finding(struct report *report, const struct math_call *call)
{
    const struct event_math_error *event = call->event;
    struct finding *finding = report_add(report, FINDING_LIBRARY_ERROR, call->process, call->time);
    finding->api = math_library_of(event->call)->prefix;
    finding->code = event->code;
    finding->code_name = *event->status ? event->status : NULL;
    finding->count = process_error_history(call->process, event->id)->count;
    finding->first_seen.call = call->name;
    finding->first_seen.subject = arena_printf(report->arena, "%s returned %s", call->name,
                                               math_status_text(report->arena, call));
    finding->first_seen.stack = process_stack(call->process, event->stack);
    finding->first_seen.thread = call->thread;
    if (event->exiting)
        finding->when = WHEN_FINALIZER;
    finding_add_cause_error(finding, event->id);
    finding_identify(finding, "%s %d", call->name, event->code);
    finding_identify_site(finding, finding->first_seen.stack, NULL);
    math_describe(finding, call);
    const struct error *inside = process_error(call->process, event->cause);
    if (inside && !error_is_benign(inside))
        finding_note(finding, "inside it, %s failed with %s", inside->event->call,
                     finding_keep(finding, format_result(inside->event->code)));
    return finding;
}

/* All the tries of a search that found nothing are one finding. */
static bool join_search(const struct judge *judge, const struct math_call *call)
{
    struct finding *first = g_hash_table_lookup(judge->searches, GUINT_TO_POINTER(call->thread));
    if (!first || !g_str_equal(first->first_seen.call, call->name))
        return false;
    first->count += process_error_history(call->process, call->event->id)->count;
    finding_add_cause_error(first, call->event->id);
    math_note_reason(first, call);
    return true;
}

static void judge_call(const struct judge *judge, const struct math_call *call)
{
    enum outcome outcome = outcome_of(judge, call);
    if (outcome == OUTCOME_SEARCHED)
        return;
    enum severity severity = outcome == OUTCOME_SURVIVED ? SEVERITY_WARNING : SEVERITY_ERROR;
    struct finding *cause = earlier_cause(judge, call);
    if (cause) {
        follow(judge, cause, call, severity);
        return;
    }
    bool searched_in_vain = severity == SEVERITY_ERROR && is_search(judge->report->arena, call);
    if (searched_in_vain && join_search(judge, call))
        return;
    struct finding *finding = add_finding(judge->report, call);
    finding->severity = severity;
    bool retried = process_error_history(call->process, call->event->id)->retried_closely;
    if (outcome == OUTCOME_IGNORED) {
        finding_note(finding, "the call did nothing, and the program carried on");
        if (use_of_output(judge, call))
            note_use(finding, use_of_output(judge, call));
        finding_help(finding, "check the status of each call of %s", call->library);
    } else if (outcome == OUTCOME_SURVIVED && retried) {
        finding_note(finding, NOTE_RETRIED);
    }
    if (searched_in_vain)
        g_hash_table_insert(judge->searches, GUINT_TO_POINTER(call->thread), finding);
    else if (math_call_prepares(call) && !is_search(judge->report->arena, call) &&
             !g_hash_table_contains(judge->redone, GUINT_TO_POINTER(call->event->id)))
        g_hash_table_insert(judge->unmade, (void *)call->library,
                            arena_copy(finding->arena,
                                       &(struct unmade){finding, call->event->launches},
                                       sizeof(struct unmade)));
}

void rule_math_error(struct report *report, const struct process *process)
{
    const GPtrArray *events = process_events(process, EVENT_math_error);
    if (!events->len)
        return;
    struct arena *arena = report->arena;
    struct judge judge = {.report = report,
                          .process = process,
                          .causes = arena_list(arena),
                          .by_error = arena_table(arena, NULL, NULL),
                          .effects = arena_table(arena, NULL, NULL),
                          .redone = arena_table(arena, NULL, NULL),
                          .uses = arena_table(arena, NULL, NULL),
                          .unmade = arena_table(arena, g_str_hash, g_str_equal),
                          .searches = arena_table(arena, NULL, NULL)};
    gather_causes(&judge);
    gather_retries(&judge);
    gather_uses(&judge);
    FOR_EACH (const struct event, event, events) {
        const struct math_call *call = math_call_read(arena, process, event);
        if (call && !is_nested(call))
            judge_call(&judge, call);
    }
}
