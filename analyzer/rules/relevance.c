/* Decides, for all rules, which of the errors that a program survived bear on its failure. */
#include "analyzer/findings/error_links.h"
#include "analyzer/model/error_history.h"
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/rules.h"
#include "analyzer/rules/setup/library_advice.h"
#include "analyzer/rules/survival.h"
#include "format/cuda_codes.h"

enum { MENTIONS_MAX = 2, LAUNCHES_JUST_BEFORE = 8 };

/* The runtime answers later tests from its memory, as it does for a driver that did not start. */
static bool may_be_remembered(const struct finding *finding)
{
    enum api_role role = call_role(finding->first_seen.call);
    bool was_given_image =
        (role == ROLE_LOAD_FILE || role == ROLE_LOAD_DATA) && !finding_runtime_call(finding);
    return finding->class == CLASS_BUILD
               ? finding->code && !was_given_image
               : finding->class == CLASS_ENVIRONMENT && !finding->process->init;
}

static bool was_provoked_by_passing_tests(const struct finding *finding)
{
    FOR_EACH (const struct error_link, link, finding_error_links(finding))
        if (!error_was_in_passing_tests(finding->process, link->error))
            return false;
    return finding_error_links(finding)->len && finding->first_seen.call &&
           !may_be_remembered(finding);
}

/* The process never got a GPU, and the runtime told it so again just before it failed. */
static bool came_back_at_the_end(const struct finding *finding)
{
    const struct process *process = finding->process;
    if (finding->class != CLASS_ENVIRONMENT || !finding->code || process->init ||
        !process_failed_with_command(process))
        return false;
    FOR_EACH (const struct error_link, link, finding_error_links(finding))
        if (!process_error(process, link->error) &&
            link != finding_error_links(finding)->pdata[0] &&
            !error_was_survived(process, link->error))
            return true;
    return false;
}

void rule_reweigh(struct report *report)
{
    FOR_EACH (struct finding, finding, report->findings) {
        if (!finding_has_trait(finding, TRAIT_SURVIVABLE))
            continue;
        if (finding->severity == SEVERITY_WARNING && came_back_at_the_end(finding)) {
            finding->severity = SEVERITY_ERROR;
            finding_withdraw_doubt(finding);
        } else if (finding->severity == SEVERITY_ERROR &&
                   trace_command_failed(finding->process->trace) &&
                   was_provoked_by_passing_tests(finding)) {
            finding->severity = SEVERITY_WARNING;
            finding_note(finding, NOTE_TEST_PASSED);
        }
    }
}

/* The driver's error that it was made for, or NULL. */
static const struct error *first_error(const struct finding *finding)
{
    const GPtrArray *links = finding_error_links(finding);
    return links->len
               ? process_error(finding->process, ((struct error_link *)links->pdata[0])->error)
               : NULL;
}

static bool is_just_before(const struct error *error, const struct finding *fault)
{
    FOR_EACH (const struct culprit, culprit, fault->culprits)
        if (error->time < culprit->op->time &&
            culprit->op->launch <= error->event->launches + LAUNCHES_JUST_BEFORE)
            return true;
    return false;
}

/* A kernel that never ran, or a descriptor that was never made, leaves the next one garbage. */
static void tie_to_fault(const struct report *report, struct finding *fault)
{
    unsigned mentions = 0;
    FOR_EACH (struct finding, finding, report->findings) {
        const struct error *error =
            finding->process == fault->process ? first_error(finding) : NULL;
        bool rejected =
            finding_is(finding, FINDING_LAUNCH_REJECTED) && finding->severity == SEVERITY_ERROR;
        bool ignored = finding_is(finding, FINDING_API_ERROR) && finding->class == CLASS_CODE &&
                       finding->code != ERROR_NOT_SUPPORTED && finding->code != ERROR_NOT_PERMITTED;
        if (!error || !(rejected || (ignored && !error_was_retried(error, true))) ||
            !is_just_before(error, fault))
            continue;
        finding->tied = true;
        if (rejected)
            finding->severity = SEVERITY_WARNING;
        if (++mentions > MENTIONS_MAX)
            continue;
        if (rejected)
            finding_note(fault,
                         "shortly before, a launch of %s was rejected (see launch-rejected), so "
                         "whatever it should have written is missing",
                         finding->kernel ? finding->kernel : "a kernel");
        else
            finding_note(fault, "shortly before, %s failed (see api-error)",
                         finding->first_seen.call);
    }
}

/* One of its errors was never made good, and is the last that the failing process was doing. */
static bool is_last_act(const struct finding *finding)
{
    const struct process *process = finding->process;
    if (!process_failed_with_command(process))
        return false;
    FOR_EACH (const struct error_link, link, finding_error_links(finding)) {
        const struct error_history *history = process_error_history(process, link->error);
        if (history && !history->retried && !error_was_survived(process, link->error))
            return finding->when != WHEN_FINALIZER;
    }
    return false;
}

void rule_relevance(struct report *report)
{
    FOR_EACH (struct finding, finding, report->findings)
        if (finding_is(finding, FINDING_KERNEL_FAULT))
            tie_to_fault(report, finding);
    FOR_EACH (struct finding, finding, report->findings)
        finding->incidental = finding->severity != SEVERITY_ERROR &&
                              finding_has_trait(finding, TRAIT_SURVIVABLE) && !finding->tied &&
                              !finding->may_hide_error && !is_last_act(finding);
}
