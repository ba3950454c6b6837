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

/* What a failed call leaves the program without. */
enum lack { LACK_DRIVER, LACK_CONTEXT, LACK_MEMORY, LACK_CODE, LACK_COUNT };

/* LACK_COUNT if nothing, or if a later call made it good. */
static enum lack lack_after(const struct error *error)
{
    const char *call = error->event->call;
    if (call_role(call) == ROLE_INIT)
        return error->process->init ? LACK_COUNT : LACK_DRIVER;
    if (call_role(call) == ROLE_CTX_CREATE)
        return error_was_retried(error, false) ? LACK_COUNT : LACK_CONTEXT;
    enum lack lack = call_allocates(call)              ? LACK_MEMORY
                     : api_role_loads(call_role(call)) ? LACK_CODE
                                                       : LACK_COUNT;
    return lack == LACK_COUNT || error_was_retried(error, true) ? LACK_COUNT : lack;
}

/* How the later call shows the lack that the earlier one left, or NULL if it does not. */
static const char *describe_lack(enum lack lack, const struct error *earlier,
                                 const struct error *later)
{
    int code = later->event->code;
    switch (lack) {
    case LACK_DRIVER:
        return code == ERROR_NOT_INITIALIZED || code == ERROR_INVALID_CONTEXT ||
                       code == earlier->event->code
                   ? "with the driver not initialised"
                   : NULL;
    case LACK_CONTEXT:
        return code == ERROR_INVALID_CONTEXT ? "with no context" : NULL;
    case LACK_MEMORY:
        return used_null_address(later->event) ? "on a null address" : NULL;
    default:
        return used_bad_handle(later->event) ? "on a bad handle" : NULL;
    }
}

/* A library that is denied memory fails in its next few calls, with whatever code. */
static bool is_starved(const struct error *shortage, const struct error *later)
{
    return trace_command_failed(later->process->trace) &&
           later->event->launches == shortage->event->launches &&
           call_role(later->event->call) != ROLE_COPY && !call_launches(later->event->call);
}

/* The state of one pass over a process's errors, in the order of time. */
struct linker {
    struct report *report;
    GHashTable *findings; /* by error: the one made for it, or that took it in */
    GHashTable *joined;   /* the findings that became part of another */
    struct error *latest[LACK_COUNT];
    GHashTable *shortages; /* by thread: its latest error of a fatal out-of-memory */
};

static void map_findings(struct linker *linker, const struct process *process)
{
    FOR_EACH (struct finding, finding, linker->report->findings) {
        if (finding->process != process || api_error_is_sticky(finding->code) ||
            finding_has_detail(finding, "follows_from"))
            continue;
        FOR_EACH (const struct error_link, link, finding_error_links(finding)) {
            struct error *error = process_error(process, link->error);
            if (error && !link->follows &&
                (error->time == finding->time || finding_is(finding, FINDING_OUT_OF_MEMORY)))
                g_hash_table_insert(linker->findings, error, finding);
        }
    }
}

static void join(struct finding *cause, const struct finding *effect, const struct error *error,
                 const char *link)
{
    if (cause->follow_on < EFFECTS_SHOWN)
        finding_note(cause, "then %s failed with %s%s%s%s", describe_call(cause->arena, error),
                     finding_keep(cause, format_result(effect->code)), *link ? " " : "", link,
                     describe_origin(cause->arena, effect->first_seen.stack));
    cause->follow_on += effect->count + effect->follow_on;
    cause->severity = MIN(cause->severity, effect->severity);
    if (cause->severity == SEVERITY_ERROR) {
        finding_remove_note(cause, NOTE_RETRIED);
        finding_remove_note(cause, NOTE_TEST_PASSED);
    }
    finding_join_errors(cause, effect);
}

/* The nearest earlier error that explains this one, or NULL. */
static struct error *find_cause(const struct linker *linker, const struct error *error,
                                const struct finding *effect, const char **link)
{
    struct error *nearest = g_hash_table_lookup(linker->shortages, GUINT_TO_POINTER(error->thread));
    if (nearest && !(finding_is(effect, FINDING_API_ERROR) && is_starved(nearest, error)))
        nearest = NULL;
    *link = "";
    for (enum lack lack = 0; lack < LACK_COUNT; lack++) {
        struct error *earlier = linker->latest[lack];
        const char *shown = earlier ? describe_lack(lack, earlier, error) : NULL;
        if (shown && (!nearest || earlier->time >= nearest->time)) {
            nearest = earlier;
            *link = shown;
        }
    }
    return nearest;
}

static void join_to_cause(struct linker *linker, struct error *error)
{
    struct finding *effect = g_hash_table_lookup(linker->findings, error);
    const char *link;
    struct error *earlier = effect && finding_has_trait(effect, TRAIT_MAY_FOLLOW_CALL)
                                ? find_cause(linker, error, effect, &link)
                                : NULL;
    if (!earlier)
        return;
    /* A lookup that finds nothing is routine, until its result is used. */
    if (!g_hash_table_contains(linker->findings, earlier))
        g_hash_table_insert(linker->findings, earlier,
                            report_add_api_error(linker->report, earlier));
    struct finding *cause = g_hash_table_lookup(linker->findings, earlier);
    join(cause, effect, error, link);
    g_hash_table_add(linker->joined, effect);
    g_hash_table_insert(linker->findings, error, cause);
}

static void remember(struct linker *linker, struct error *error)
{
    const struct finding *finding = g_hash_table_lookup(linker->findings, error);
    enum lack lack = finding || error_is_benign(error) ? lack_after(error) : LACK_COUNT;
    if (lack != LACK_COUNT)
        linker->latest[lack] = error;
    if (finding && finding->severity == SEVERITY_ERROR && finding->code == ERROR_OUT_OF_MEMORY)
        g_hash_table_insert(linker->shortages, GUINT_TO_POINTER(error->thread), error);
}

void rule_consequences(struct report *report, const struct process *process)
{
    if (process->errors->len < 2)
        return;
    g_autoptr(GHashTable) findings = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) joined = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) shortages = g_hash_table_new(NULL, NULL);
    struct linker linker = {
        .report = report, .findings = findings, .joined = joined, .shortages = shortages};
    map_findings(&linker, process);
    FOR_EACH (struct error, error, process->errors) {
        join_to_cause(&linker, error);
        remember(&linker, error);
    }
    guint kept = 0;
    FOR_EACH (struct finding, finding, report->findings)
        if (!g_hash_table_contains(joined, finding))
            report->findings->pdata[kept++] = finding;
    g_ptr_array_set_size(report->findings, (gint)kept);
}
