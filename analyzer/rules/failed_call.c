#include "analyzer/rules/failed_call.h"

#include <string.h>

#include "analyzer/findings/error_links.h"
#include "analyzer/model/frames.h"
#include "analyzer/model/process_index.h"
#include "common/text.h"

enum { LOG_LINES_MAX = 4 };

enum api_role call_role(const char *call)
{
    const struct api *api = api_find(call);
    return api ? api->role : ROLE_OTHER;
}

bool call_releases(const char *call)
{
    const struct api *api = api_find(call);
    return api && api->flags & API_RELEASES;
}

static bool came_from_script(const struct error *error)
{
    const struct stack *stack = process_stack(error->process, error->event->stack);
    return stack && stack->script;
}

bool retry_has_same_site(const struct error *error, const struct event_retry *retry)
{
    const struct process *process = error->process;
    const struct frame *failed = stack_site(process_stack(process, error->event->stack), NULL);
    const struct frame *retried = stack_site(process_stack(process, retry->stack), NULL);
    if (!failed || !retried || !*failed->file)
        return false;
    return failed->line == retried->line && g_str_equal(failed->file, retried->file);
}

/*
 * A tuner's winner follows its last trial. So does the next step of a program that never checked,
 * but that has a line of its own, where a tuner launches whichever variant it is given.
 */
static bool stands_in(const struct error *error, const struct event_retry *retry)
{
    return retry->launches == error->event->launches + 1 &&
           (came_from_script(error) || retry_has_same_site(error, retry));
}

/* Another call in the same function filled the same variable, with memory of whatever size. */
static bool refills_variable(const struct error *error, const struct event_retry *retry)
{
    const struct process *process = error->process;
    const struct frame *failed = stack_site(process_stack(process, error->event->stack), NULL);
    const struct frame *retried = stack_site(process_stack(process, retry->stack), NULL);
    return retry->same_target && failed && retried && !failed->is_script &&
           failed->offset != retried->offset && g_str_equal(failed->object, retried->object) &&
           g_str_equal(failed->function, retried->function);
}

static bool makes_good(const struct error *error, const struct event_retry *retry)
{
    bool other_target = retry->compared && !retry->same_target;
    /* A wrapper has one variable for all its callers, and a script a new one for each call. */
    if (call_allocates(error->event->call))
        return retry->same_stack ? !other_target || (retry->like_size && came_from_script(error))
                                 : retry->like_size || refills_variable(error, retry);
    return !other_target && (retry->same_stack || retry->same_kernel ||
                             (retry->compared && stands_in(error, retry)));
}

bool error_was_retried(const struct error *error, bool closely)
{
    FOR_EACH (const struct event_retry, retry, error->retries)
        if (retry->count >= error->count && (!closely || makes_good(error, retry)))
            return true;
    return false;
}

static uint64_t site_key(const struct error *error)
{
    return (uint64_t)error->event->stack << 32 | (uint32_t)error->event->code;
}

static bool was_made_good_in_place(const struct error *error)
{
    FOR_EACH (const struct event_retry, retry, error->retries)
        if (retry->same_stack && makes_good(error, retry))
            return true;
    return false;
}

/* For each stack and code, how many errors were made good from that same stack. */
static GHashTable *index_tolerant_sites(const struct process *process)
{
    GHashTable *sites = arena_table(process->trace->arena, NULL, NULL);
    FOR_EACH (const struct error, error, process->errors) {
        void *key = GSIZE_TO_POINTER(site_key(error));
        if (error->event->stack && was_made_good_in_place(error))
            g_hash_table_insert(
                sites, key,
                GUINT_TO_POINTER(GPOINTER_TO_UINT(g_hash_table_lookup(sites, key)) + 1));
    }
    return sites;
}

bool error_is_tolerated(const struct error *error)
{
    GHashTable *sites = process_index(error->process, index_tolerant_sites);
    void *count = g_hash_table_lookup(sites, GSIZE_TO_POINTER(site_key(error)));
    return GPOINTER_TO_UINT(count) > was_made_good_in_place(error);
}

bool call_launches(const char *call)
{
    return api_role_launches(call_role(call));
}

bool call_allocates(const char *call)
{
    return api_role_allocates(call_role(call));
}

bool error_stopped_launch(const struct error *error)
{
    g_autofree char *call = stack_runtime_call(process_stack(error->process, error->event->stack));
    /* nvcc's launch stubs ask for their kernel with __cudaGetKernel. */
    return call_launches(error->event->call) ||
           (call && (strstr(call, "Launch") || g_str_has_suffix(call, "cudaGetKernel")));
}

const char *describe_site(struct arena *arena, const struct stack *stack)
{
    const struct frame *site = stack_site(stack, NULL);
    return site ? arena_adopt(arena, frame_describe(site), g_free) : NULL;
}

const char *describe_origin(struct arena *arena, const struct stack *stack)
{
    const char *site = describe_site(arena, stack);
    return site ? arena_printf(arena, ", from %s", site) : "";
}

const char *describe_call(struct arena *arena, const struct error *error)
{
    const char *driver_call = error->event->call;
    g_autofree char *call = stack_runtime_call(process_stack(error->process, error->event->stack));
    return call ? arena_text(arena, call)
                : arena_printf(arena, "%.*s", api_stem_length(driver_call), driver_call);
}

const char *describe_thread(const struct process *process, uint32_t thread)
{
    return arena_printf(process->trace->arena, "thread %u%s", thread,
                        thread == process->pid ? " (the main thread)" : "");
}

void finding_absorb(struct finding *finding, struct error *error)
{
    error->claimed = true;
    finding->follow_on += error->count;
    finding_add_follow_on_error(finding, error->event->id, error->event->code);
}

enum when error_when(const struct error *error)
{
    return error->event->exiting || call_releases(error->event->call) ||
                   stack_in_cleanup(process_stack(error->process, error->event->stack))
               ? WHEN_FINALIZER
               : WHEN_RUNNING;
}

struct finding *report_add_for_error(struct report *report, enum finding_kind kind,
                                     struct error *error)
{
    struct finding *finding = report_add(report, kind, error->process, error->time);
    error->claimed = true;
    finding_seen_by(finding, error);
    finding_add_cause_error(finding, error->event->id);
    finding->count = error->count;
    finding->when = error_when(error);
    finding->first_seen.subject = finding->first_seen.call;
    if (finding->first_seen.symbol) {
        finding->kernel = finding_keep(finding, demangle(finding->first_seen.symbol));
        finding->first_seen.subject =
            arena_printf(report->arena, "%s for %s", finding->first_seen.call, finding->kernel);
    }
    return finding;
}

void finding_note_driver_log(struct finding *finding, const struct error *error)
{
    g_auto(GStrv) lines = g_strsplit(error->event->log, "\n", -1);
    unsigned shown = 0;
    /* The driver's last line only repeats the call and the code. */
    for (char **line = lines; *line && shown < LOG_LINES_MAX; line++) {
        if (*g_strstrip(*line) && !g_str_has_prefix(*line, "Returning ")) {
            finding_note(finding, "the driver says: %s", *line);
            shown++;
        }
    }
}

unsigned device_arch(const struct event_device *device)
{
    return (unsigned)device->major * 10 + (unsigned)device->minor;
}

const char *describe_device(struct arena *arena, const struct event_device *device)
{
    return arena_printf(arena, "GPU %d (%s, sm_%u)", device->ordinal, device->name,
                        device_arch(device));
}
