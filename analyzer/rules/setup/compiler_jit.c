/* compiler-rejected, where the driver's own compiler refused PTX that is meant for this GPU. */
#include "analyzer/model/process_index.h"
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/rules.h"
#include "analyzer/rules/setup/compiler_rejected.h"
#include "analyzer/rules/setup/image_facts.h"
#include "analyzer/rules/setup/library_errors.h"
#include "analyzer/rules/survival.h"
#include "common/ptx_versions.h"
#include "common/text.h"
#include "format/cuda_codes.h"

#define JIT_KEY "%d %u %u" /* the code, the stack and the image */

static GHashTable *index_jit_errors(const struct process *process)
{
    struct arena *arena = process->trace->arena;
    GHashTable *jits = arena_table(arena, g_str_hash, g_str_equal);
    FOR_EACH (const struct event, event, process_events(process, EVENT_jit_error)) {
        const struct event_jit_error *jit = &event->as.jit_error;
        const char *key = arena_printf(arena, JIT_KEY, jit->code, jit->stack, jit->image);
        if (!g_hash_table_contains(jits, key))
            g_hash_table_insert(jits, (void *)key, (void *)jit);
    }
    return jits;
}

static const struct event_jit_error *jit_of(const struct error *error)
{
    const struct event_error *event = error->event;
    g_autofree char *key = g_strdup_printf(JIT_KEY, event->code, event->stack, event->image);
    return g_hash_table_lookup(process_index(error->process, index_jit_errors), key);
}

/* Those that steer the compiler; the others are buffers and outputs. */
static void note_options(struct finding *finding, struct words options)
{
    static const char *const names[] = {
        [0] = "MAX_REGISTERS", [1] = "THREADS_PER_BLOCK",   [7] = "OPTIMIZATION_LEVEL",
        [9] = "TARGET",        [10] = "FALLBACK_STRATEGY",  [11] = "GENERATE_DEBUG_INFO",
        [12] = "LOG_VERBOSE",  [13] = "GENERATE_LINE_INFO", [14] = "CACHE_MODE",
        [20] = "LTO",
    };
    GString *list = g_string_new(NULL);
    for (uint32_t i = 0; i + 1 < options.count; i += 2)
        if (options.data[i] < G_N_ELEMENTS(names) && names[options.data[i]])
            g_string_append_printf(list, "%sCU_JIT_%s=%u", list->len ? " " : "",
                                   names[options.data[i]], (unsigned)options.data[i + 1]);
    const char *text = arena_string(finding->arena, list);
    if (*text) {
        finding_note(finding, "options: %s", text);
        finding_detail(finding, "options", text);
    }
}

static void add_rejection(struct report *report, const struct refusal *refusal,
                          const struct event_jit_error *jit)
{
    const struct error *error = refusal->error;
    const struct event_process *process = error->process->event;
    const char *source;
    struct finding *finding =
        report_add_for_refusal(report, FINDING_COMPILER_REJECTED, refusal, &source);
    if (g_str_has_prefix(error->event->call, "cuLinkComplete"))
        finding_title(finding, "the driver could not link the device code");
    else
        finding_title(finding, "the driver could not compile %s", source);
    const char *first =
        finding_note_compiler_log(finding, jit && *jit->log ? jit->log : error->event->log);
    finding_identify(finding, "%s", first);
    if (jit)
        note_options(finding, jit->options);
    if (process && process->driver_version > 0) {
        const char *version = release_text(report->arena, process->driver_version);
        finding_note(finding, "the driver is for CUDA %s", version);
        finding_detail(finding, "driver_cuda_version", version);
    }
    if (jit && *jit->log)
        finding_help(finding, "correct the first error in the log");
    else
        finding_help(finding,
                     "for the compiler's own log, save the PTX as kernel.ptx and run: "
                     "ptxas -arch=sm_%u kernel.ptx",
                     refusal->device ? device_arch(refusal->device) : 90);
    if (finding->severity == SEVERITY_ERROR && error_was_retried(error, false) &&
        !finding_may_have_failed_command(finding)) {
        finding->severity = SEVERITY_WARNING;
        finding_note(finding, "a later load succeeded");
    }
}

void rule_driver_jit(struct report *report, const struct process *process)
{
    FOR_EACH (struct error, error, process->errors) {
        int code = error->event->code;
        const struct event_jit_error *jit = error->claimed ? NULL : jit_of(error);
        bool has_log = jit && *jit->log && code != ERROR_NO_BINARY_FOR_GPU &&
                       code != ERROR_UNSUPPORTED_PTX_VERSION && code != ERROR_OUT_OF_MEMORY;
        if (error->claimed || (code != ERROR_INVALID_PTX && !has_log))
            continue;
        struct refusal refusal;
        refusal_init(&refusal, error);
        if (refusal.fits_any || !refusal.codes.count || !refusal.device)
            add_rejection(report, &refusal, jit);
    }
}
