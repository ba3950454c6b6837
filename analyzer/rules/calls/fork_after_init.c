/* fork-after-init: a child called CUDA, which its parent had initialised before the fork. */
#include <string.h>

#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/rules.h"
#include "analyzer/rules/survival.h"
#include "common/text.h"
#include "format/cuda_codes.h"

/* What the child wanted, from least to most. */
enum intent { INTENT_EXIT, INTENT_ASK_OR_RELEASE, INTENT_START, INTENT_WORK };

static const struct process *parent_of(const struct process *process)
{
    FOR_EACH (const struct process, other, process->trace->processes)
        if (process->event && process->event->parent && other->key == process->event->parent)
            return other;
    return NULL;
}

static const struct process *initialised_ancestor(const struct process *process)
{
    /* The bound keeps a damaged trace's cycle from hanging us. */
    for (guint steps = process->trace->processes->len; steps--;) {
        process = parent_of(process);
        if (!process || process->init)
            return process;
    }
    return NULL;
}

/* The runtime gives up at its first getter, so the call that the program made is what counts. */
static enum intent intent_of(const struct error *error)
{
    static const char *const modest[] = {"Get",     "Query",      "Peek",       "Free",
                                         "Destroy", "Unregister", "IsCapturing"};
    const char *call = describe_call(error->process->trace->arena, error);
    bool runtime = g_str_has_prefix(call, "cuda") && !strstr(call, "GetKernel");
    if (error->event->exiting)
        return INTENT_EXIT;
    if (error_when(error) == WHEN_FINALIZER)
        return INTENT_ASK_OR_RELEASE;
    if (g_str_equal(call, "cuInit") || g_str_equal(call, "cudaSetDevice") ||
        g_str_equal(call, "cuCtxSetCurrent"))
        return INTENT_START;
    if (error_stopped_launch(error))
        return INTENT_WORK;
    return HAS_ANY_PART(call, modest) || (!runtime && call_role(error->event->call) == ROLE_GETTER)
               ? INTENT_ASK_OR_RELEASE
               : INTENT_WORK;
}

static bool runs_python(const struct process *process)
{
    return process_has_object(process, "libpython") || process_has_object(process, "python");
}

static struct finding *add_fork(struct report *report, struct error *error,
                                const struct process *parent)
{
    struct finding *finding = report_add_for_error(report, FINDING_FORK_AFTER_INIT, error);
    const struct stack *init = process_stack(parent, parent->init->stack);
    finding_title(finding, "a forked child called %s, but CUDA was initialised before the fork",
                  describe_call(report->arena, error));
    finding_identify_site(finding, init, NULL);
    finding_note(finding, "process %u initialised it%s", parent->pid,
                 describe_origin(report->arena, init));
    if (runs_python(parent)) {
        finding_help(finding, "start workers with multiprocessing.set_start_method(\"spawn\"), or "
                              "give a DataLoader multiprocessing_context=\"spawn\"");
        finding_help(finding, "or fork before the first use of CUDA, which can be as little as "
                              "asking whether there is a GPU");
    } else {
        finding_help(finding, "fork before the first CUDA call, or have the child exec a program");
    }
    return finding;
}

void rule_fork_after_init(struct report *report, const struct process *process)
{
    const struct process *parent = process->init ? NULL : initialised_ancestor(process);
    if (!parent)
        return;
    struct error *cause = NULL;
    enum intent most = INTENT_EXIT;
    FOR_EACH (struct error, error, process->errors) {
        if (error->claimed || error->event->code != ERROR_NOT_INITIALIZED)
            continue;
        error->claimed = true;
        enum intent intent = intent_of(error);
        if (intent > most) {
            most = intent;
            cause = error;
        }
    }
    bool failed = cause && error_may_have_failed_command(process, cause->event->id);
    /* A worker that drops what it inherited does no harm. */
    if (!cause || (most == INTENT_ASK_OR_RELEASE && !failed))
        return;
    struct finding *finding = add_fork(report, cause, parent);
    if (most == INTENT_ASK_OR_RELEASE || (most == INTENT_START && !failed))
        finding->severity = SEVERITY_WARNING;
    FOR_EACH (struct error, error, process->errors)
        if (error->time > cause->time &&
            (!error->claimed || error->event->code == ERROR_NOT_INITIALIZED))
            finding_absorb(finding, error);
}
