/*
 * Healthy programs take some errors for an answer. One that a failing program never went past, and
 * that nothing else accounts for, was no answer to it.
 */
#include <signal.h>

#include "analyzer/model/frames.h"
#include "analyzer/model/process_exits.h"
#include "analyzer/model/test_spans.h"
#include "analyzer/rules/calls/api_error.h"
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/rules.h"
#include "analyzer/rules/survival.h"
#include "format/cuda_codes.h"
#include "format/time_units.h"

#define STRAIGHT_AFTER (10 * SECOND) /* an interpreter can take seconds to shut down */

/* The runtime and the libraries ask these of the driver as they start, and expect a refusal. */
static bool is_asked_at_start(const struct error *error)
{
    int code = error->event->code;
    return call_role(error->event->call) == ROLE_PROC_ADDRESS || code == ERROR_INVALID_CONTEXT ||
           code == ERROR_NOT_INITIALIZED;
}

/* Whether the program's own native code called the driver. A stripped runtime has no names. */
static bool was_called_directly(const struct stack *stack)
{
    const struct frame *site = stack_user_frame(stack, NULL);
    if (!site || site->is_script || !stack->count)
        return false;
    const GPtrArray *frames = symbols_resolve(stack->symbols, stack->addresses);
    return *site->symbol && g_ptr_array_find((GPtrArray *)frames, site, NULL);
}

static bool reached_program(const struct error *error)
{
    const struct stack *stack = process_stack(error->process, error->event->stack);
    FOR_EACH (const struct event, event, process_events(error->process, EVENT_runtime_error))
        if (event->as.runtime_error.cause == error->event->id)
            return event->as.runtime_error.code == error->event->code;
    g_autofree char *runtime_call = stack_runtime_call(stack);
    return !runtime_call && (!is_asked_at_start(error) || was_called_directly(stack));
}

static bool is_routine(const struct error *error)
{
    FOR_EACH (const struct error, other, error->process->errors)
        if (other->event->code == error->event->code &&
            g_str_equal(other->event->call, error->event->call) &&
            (other->passed || other->retries->len))
            return true;
    return false;
}

static bool ended_straight_after(const struct error *error)
{
    const struct process *process = error->process;
    const struct test_span *test = process_span_at(process, error->time);
    if (test && test != process_owner(process))
        return test->outcome == TEST_FAILED;
    /* A crash is a finding of its own, which names the last call. */
    const struct process_exit *death =
        process_exits_find(process->trace->process_exits->deaths, process);
    return (!death || death->signal == SIGABRT) &&
           process_end_time(process) < error->last_time + STRAIGHT_AFTER;
}

static struct error *find_last_query(const struct process *process)
{
    struct error *last = NULL;
    FOR_EACH (struct error, error, process->errors) {
        int code = error->event->code;
        if (error->is_answer && code != ERROR_DEINITIALIZED && code != ERROR_NOT_READY &&
            !error->event->exiting && !error_was_survived(process, error->event->id) &&
            (!last || error->last_time > last->last_time) && error_when(error) == WHEN_RUNNING)
            last = error;
    }
    return last && ended_straight_after(last) && !is_routine(last) && reached_program(last) ? last
                                                                                            : NULL;
}

void rule_last_query(struct report *report)
{
    g_autoptr(GHashTable) explained = g_hash_table_new(NULL, NULL);
    FOR_EACH (struct finding, finding, report->findings)
        if (finding->severity == SEVERITY_ERROR)
            g_hash_table_insert(explained, (void *)finding->process, finding);
    FOR_EACH (const struct trace, trace, report->traces) {
        FOR_EACH (const struct process, process, trace->processes) {
            const struct finding *other = g_hash_table_lookup(explained, process);
            if ((other && !report->suppressions) || !process_failed_with_command(process))
                continue;
            struct error *error = find_last_query(process);
            if (!error)
                continue;
            struct finding *finding = report_add_api_error(report, error);
            finding->severity = SEVERITY_ERROR;
            finding->certainty = CERTAINTY_LIKELY;
            finding_note(finding, "programs often take this error for an answer, but this one "
                                  "did no more work on the GPU, and failed");
            /* Then it stays only if the other is suppressed: see suppressions_apply(). */
            if (other)
                finding_detail(finding, "follows_from", other->fingerprint);
        }
    }
}
