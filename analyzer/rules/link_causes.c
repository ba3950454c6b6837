/* Joins a failed call to the earlier, ignored failure that explains it. */
#include <string.h>

#include "analyzer/findings/error_links.h"
#include "analyzer/model/test_spans.h"
#include "analyzer/rules/calls/api_error.h"
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/rules.h"
#include "common/text.h"
#include "format/cuda_codes.h"

enum {
    NEAR_NULL = 1 << 16, /* Linux maps nothing below this */
    EFFECTS_SHOWN = 2,
    LAUNCHES_JUST_BEFORE = 8,
};

static bool is_near_null(struct words args, int position)
{
    return position >= 0 && (uint32_t)position < args.count && args.data[position] < NEAR_NULL;
}

static bool used_null_address(const struct event_error *event)
{
    const struct api *api = api_find(event->call);
    if (!api || event->code != ERROR_INVALID_VALUE)
        return false;
    if (api->role == ROLE_FREE)
        return is_near_null(event->args, 0);
    return api->role == ROLE_COPY &&
           (is_near_null(event->args, api->destination) || is_near_null(event->args, api->source));
}

static bool gives_code(const char *call)
{
    enum api_role role = call_role(call);
    return role >= ROLE_LOAD_FILE && role <= ROLE_KERNEL_FUNCTION && role != ROLE_UNLOAD;
}

static bool used_bad_handle(const struct event_error *event)
{
    enum api_role role = call_role(event->call);
    if (event->kernel || event->image)
        return false;
    if (call_launches(event->call))
        return event->code == ERROR_INVALID_HANDLE || event->code == ERROR_INVALID_VALUE;
    return event->code == ERROR_INVALID_HANDLE &&
           ((role >= ROLE_UNLOAD && role <= ROLE_GET_GLOBAL) ||
            g_str_has_prefix(event->call, "cuFunc"));
}

/* What the later call lacked because of the earlier one's failure, or NULL. */
static const char *link_between(const struct error *earlier, const struct error *later)
{
    const struct process *process = later->process;
    const char *call = earlier->event->call;
    int code = later->event->code;
    bool lacks_driver = code == ERROR_NOT_INITIALIZED || code == ERROR_INVALID_CONTEXT;
    if (call_role(call) == ROLE_INIT)
        return !process->init && (lacks_driver || code == earlier->event->code)
                   ? "with the driver not initialised"
                   : NULL;
    if (call_role(call) == ROLE_CTX_CREATE)
        return code == ERROR_INVALID_CONTEXT && !error_was_retried(earlier, false)
                   ? "with no context"
                   : NULL;
    if (error_was_retried(earlier, true))
        return NULL;
    if (call_allocates(call) && used_null_address(later->event))
        return "on a null address";
    if (gives_code(call) && used_bad_handle(later->event))
        return "on a bad handle";
    return NULL;
}

/* A library that is denied memory fails in its next few calls, with whatever code. */
static bool is_starved(const struct finding *cause, const struct error *earlier,
                       const struct error *later)
{
    return cause && cause->severity == SEVERITY_ERROR && cause->code == ERROR_OUT_OF_MEMORY &&
           trace_command_failed(later->process->trace) && later->thread == earlier->thread &&
           later->event->launches == earlier->event->launches &&
           call_role(later->event->call) != ROLE_COPY && !call_launches(later->event->call);
}

/* Maps each error to the finding that was made for it, or that took it in as more of the same. */
static GHashTable *map_findings(const struct report *report, const struct process *process)
{
    GHashTable *findings = g_hash_table_new(NULL, NULL);
    FOR_EACH (struct finding, finding, report->findings) {
        if (finding->process != process || api_error_is_sticky(finding->code))
            continue;
        bool shortage =
            finding_is(finding, FINDING_OUT_OF_MEMORY) && finding->severity == SEVERITY_ERROR;
        FOR_EACH (struct error, error, process->errors)
            if (error->event->code == finding->code &&
                (error->time == finding->time || (shortage && error->time > finding->time)))
                g_hash_table_insert(findings, error, finding);
    }
    return findings;
}

static void join(struct report *report, struct finding *cause, struct finding *effect,
                 const struct error *error, const char *link)
{
    if (cause->follow_on < EFFECTS_SHOWN)
        finding_note(cause, "then %s failed with %s%s%s%s", describe_call(cause->arena, error),
                     finding_keep(cause, format_result(effect->code)), *link ? " " : "", link,
                     describe_origin(cause->arena, effect->first_seen.stack));
    cause->follow_on += effect->count + effect->follow_on;
    cause->severity = MIN(cause->severity, effect->severity);
    guint note;
    if (cause->severity == SEVERITY_ERROR &&
        g_ptr_array_find_with_equal_func(cause->notes, NOTE_RETRIED, g_str_equal, &note))
        g_ptr_array_remove_index(cause->notes, note);
    finding_join_errors(cause, effect);
    g_ptr_array_remove(report->findings, effect);
}

/* Gives the finding that the effect has joined, or NULL. The nearest cause wins. */
static struct finding *join_to_cause(struct report *report, GHashTable *findings, guint position,
                                     const struct process *process)
{
    const struct error *error = process->errors->pdata[position];
    struct finding *effect = g_hash_table_lookup(findings, error);
    if (!effect || !finding_has_trait(effect, TRAIT_MAY_FOLLOW_CALL))
        return NULL;
    while (position--) {
        struct error *earlier = process->errors->pdata[position];
        struct finding *cause = g_hash_table_lookup(findings, earlier);
        const char *link = link_between(earlier, error);
        if (!link && finding_is(effect, FINDING_API_ERROR) && is_starved(cause, earlier, error))
            link = "";
        if (!link)
            continue;
        /* A lookup that finds nothing is routine, until its result is used. */
        if (!cause && error_is_benign(earlier)) {
            cause = report_add_api_error(report, earlier);
            g_hash_table_insert(findings, earlier, cause);
        }
        if (cause) {
            join(report, cause, effect, error, link);
            return cause;
        }
    }
    return NULL;
}

static bool is_just_before(const struct error *error, const struct finding *fault)
{
    FOR_EACH (const struct culprit, culprit, fault->culprits)
        if (error->time < culprit->op->time &&
            culprit->op->launch <= error->event->launches + LAUNCHES_JUST_BEFORE)
            return true;
    return false;
}

/* The kernel that never ran may have been meant to write what the faulty one read. */
static void mention_rejections(struct finding *fault, GHashTable *findings)
{
    unsigned shown = 0;
    FOR_EACH (const struct error, error, fault->process->errors) {
        struct finding *rejection = g_hash_table_lookup(findings, error);
        if (!rejection || !finding_is(rejection, FINDING_LAUNCH_REJECTED) ||
            rejection->severity != SEVERITY_ERROR || !is_just_before(error, fault))
            continue;
        rejection->severity = SEVERITY_WARNING;
        if (++shown <= EFFECTS_SHOWN)
            finding_note(fault,
                         "shortly before, a launch of %s was rejected (see launch-rejected), so "
                         "whatever it should have written is missing",
                         rejection->kernel ? rejection->kernel : "a kernel");
    }
}

void rule_consequences(struct report *report, const struct process *process)
{
    g_autoptr(GHashTable) findings = map_findings(report, process);
    for (guint i = 0; i < process->errors->len; i++) {
        struct finding *cause = join_to_cause(report, findings, i, process);
        if (cause)
            g_hash_table_insert(findings, process->errors->pdata[i], cause);
    }
    FOR_EACH (struct finding, finding, report->findings)
        if (finding->process == process && finding_is(finding, FINDING_KERNEL_FAULT))
            mention_rejections(finding, findings);
}
