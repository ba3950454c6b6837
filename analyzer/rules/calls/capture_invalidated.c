/* capture-invalidated: a call that is not allowed during a stream capture broke it. */
#include "analyzer/explain/explain.h"
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/rules.h"
#include "analyzer/rules/survival.h"
#include "format/cuda_codes.h"

/* The driver's CUstreamCaptureMode. */
enum { MODE_GLOBAL, MODE_THREAD_LOCAL, MODE_RELAXED, MODE_COUNT };

enum { CAPTURE_UNMATCHED = 903 };

static bool is_capture_error(const struct error *error)
{
    return error->event->code >= ERROR_CAPTURE_UNSUPPORTED &&
           error->event->code <= ERROR_CAPTURE_WRONG_THREAD;
}

static bool ends_capture(const struct error *error)
{
    return call_role(error->event->call) == ROLE_CAPTURE_END;
}

/* Ending a capture on a stream that only joined it breaks it, for its own stream to find. */
static bool leaves_capture_open(const struct error *error)
{
    return error->event->code == CAPTURE_UNMATCHED;
}

static bool share_capture(const struct error *a, const struct error *b)
{
    return a->capture && b->capture && a->capture->capture == b->capture->capture;
}

/* Getters can be refused without harm to the capture. */
static bool only_asks(const struct error *error)
{
    return call_role(error->event->call) == ROLE_GETTER || error_is_benign(error);
}

/* The errors so far that could explain a 901, and the earliest of each kind. */
struct breakers {
    GHashTable *calls, *questions; /* by capture */
    struct error *any;
    struct error *elsewhere; /* one whose capture is unknown, or is only the first of several */
};

static void *key_of(const struct error *error)
{
    return GUINT_TO_POINTER(error->capture->capture);
}

static void consider_breaker(struct breakers *breakers, struct error *error)
{
    if (!is_capture_error(error) || error->event->code == ERROR_CAPTURE_INVALIDATED ||
        (ends_capture(error) && !leaves_capture_open(error)))
        return;
    GHashTable *own = only_asks(error) ? breakers->questions : breakers->calls;
    if (error->capture && !g_hash_table_contains(own, key_of(error)))
        g_hash_table_insert(own, key_of(error), error);
    if (!breakers->any)
        breakers->any = error;
    if (!breakers->elsewhere && (!error->capture || (error->count > 1 && !only_asks(error))))
        breakers->elsewhere = error;
}

static struct error *breaker_of(const struct breakers *breakers, const struct error *victim)
{
    if (!victim->capture)
        return breakers->any;
    struct error *call = g_hash_table_lookup(breakers->calls, key_of(victim));
    struct error *question = g_hash_table_lookup(breakers->questions, key_of(victim));
    return call ? call : question ? question : breakers->elsewhere;
}

static void help(struct finding *finding, const struct error *error, const char *call)
{
    const struct event_error_capture *capture = error->capture;
    int code = error->event->code;
    if (code == ERROR_CAPTURE_INVALIDATED) {
        finding_help(finding,
                     "look for an earlier failure during the capture: cutrace log --pid %u %s",
                     error->process->pid, finding_trace(finding));
    } else if (code == ERROR_CAPTURE_IMPLICIT) {
        finding_help(finding, "keep work off the default stream during a capture, or capture on a "
                              "stream made with cudaStreamNonBlocking");
    } else if (code == ERROR_CAPTURE_UNJOINED) {
        finding_help(finding, "before the capture ends, make its first stream wait for every "
                              "stream that joined it");
    } else if (code == ERROR_CAPTURE_WRONG_THREAD) {
        finding_help(finding, "end the capture in the thread that began it, or begin it with "
                              "cudaStreamCaptureModeRelaxed");
    } else if (code != ERROR_CAPTURE_UNSUPPORTED) {
        finding_help(finding, "for what this error forbids, run: cutrace explain %d", code);
    } else if (capture && capture->begun_by != error->thread && capture->mode == MODE_GLOBAL) {
        finding_help(finding, "keep that thread from calling %s during the capture", call);
        finding_help(finding,
                     "if the call has nothing to do with the captured work, capture with "
                     "cudaStreamCaptureModeThreadLocal%s",
                     process_has_object(error->process, "libtorch")
                         ? " (in PyTorch, capture_error_mode=\"thread_local\")"
                         : "");
    } else {
        finding_help(finding,
                     "move %s out of the capture; running the same work once beforehand "
                     "gets lazy set-up out of the way",
                     call);
        if (capture && capture->mode != MODE_RELAXED && call_allocates(error->event->call))
            finding_help(finding, "or allocate with cudaMallocAsync, which can be captured");
    }
}

static struct finding *add_broken_capture(struct report *report, struct error *error)
{
    static const char *const modes[MODE_COUNT] = {"global", "thread-local", "relaxed"};
    struct finding *finding = report_add_for_error(report, FINDING_CAPTURE_INVALIDATED, error);
    const struct event_error_capture *capture = error->capture;
    const char *call = describe_call(report->arena, error);
    const char *meaning = explain_code_meaning(CUDA_DRIVER_API, finding->code);
    finding_title(finding,
                  finding->code == ERROR_CAPTURE_INVALIDATED
                      ? "%s in %s found its stream capture already invalidated"
                  : ends_capture(error) && !leaves_capture_open(error)
                      ? "%s in %s could not finish a stream capture"
                      : "%s in %s broke a stream capture",
                  call, describe_thread(error->process, error->thread));
    finding_identify(finding, "%s %d", finding->first_seen.call, finding->code);
    finding_identify_site(finding, finding->first_seen.stack, finding->first_seen.symbol);
    if (meaning)
        finding_note(finding, "error %d: %s", finding->code, meaning);
    if (capture) {
        const char *mode = capture->mode < MODE_COUNT ? modes[capture->mode] : "an unknown";
        finding_note(finding, "%s began the capture in %s mode%s",
                     describe_thread(error->process, capture->begun_by), mode,
                     describe_origin(report->arena, process_stack(error->process, capture->stack)));
        finding_detail(finding, "mode", mode);
    }
    finding_note_driver_log(finding, error);
    help(finding, error, call);
    return finding;
}

static void weigh_ending(struct finding *finding, const struct error *end)
{
    bool retried =
        error_was_retried(end, error_may_have_failed_command(end->process, end->event->id));
    if (retried && finding->severity == SEVERITY_ERROR)
        finding_note(finding, "a later capture succeeded");
    finding->severity = retried ? SEVERITY_WARNING : SEVERITY_ERROR;
}

/* The errors that show a capture to be lost: each joins the finding of the call that broke it. */
static void add_lost_captures(struct report *report, const struct process *process)
{
    g_autoptr(GHashTable) findings = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) calls = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) questions = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) others = g_ptr_array_new(); /* since the last of those errors */
    struct breakers breakers = {.calls = calls, .questions = questions};
    struct error *unexplained = NULL;
    FOR_EACH (struct error, error, process->errors) {
        consider_breaker(&breakers, error);
        if (error->claimed || !is_capture_error(error))
            continue;
        if (error->event->code != ERROR_CAPTURE_INVALIDATED && !ends_capture(error)) {
            g_ptr_array_add(others, error);
            continue;
        }
        struct error *cause =
            error->event->code == ERROR_CAPTURE_INVALIDATED ? breaker_of(&breakers, error) : error;
        if (!cause)
            cause = unexplained =
                unexplained && share_capture(unexplained, error) ? unexplained : error;
        struct finding *finding = g_hash_table_lookup(findings, cause);
        if (!finding) {
            finding = add_broken_capture(report, cause);
            g_hash_table_insert(findings, cause, finding);
            if (cause != error && (!share_capture(cause, error) || only_asks(cause)))
                finding->certainty = CERTAINTY_LIKELY;
        }
        if (cause != error)
            finding_absorb(finding, error);
        FOR_EACH (struct error, other, others)
            if (!other->claimed && other->time > cause->time && share_capture(other, cause))
                finding_absorb(finding, other);
        g_ptr_array_set_size(others, 0);
        if (ends_capture(error))
            weigh_ending(finding, error);
    }
}

void rule_capture_invalidated(struct report *report, const struct process *process)
{
    add_lost_captures(report, process);
    /* A program that checks its calls stops before the capture's end can tell it. */
    FOR_EACH (struct error, error, process->errors)
        if (!error->claimed && is_capture_error(error) && !only_asks(error) &&
            !error_was_retried(error, false) && process_may_have_failed_command(process))
            add_broken_capture(report, error);
}
