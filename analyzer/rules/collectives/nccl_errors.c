/* library-error: a call of NCCL's failed, or NCCL told of an error in the background. */
#include "analyzer/model/collectives.h"
#include "analyzer/rules/rules.h"
#include "analyzer/rules/survival.h"

static const char *result_name(int code)
{
    static const char *const names[] = {
        "ncclSuccess",       "ncclUnhandledCudaError", "ncclSystemError",
        "ncclInternalError", "ncclInvalidArgument",    "ncclInvalidUsage",
        "ncclRemoteError",   "ncclInProgress",         "ncclTimeout"};
    return (unsigned)code < G_N_ELEMENTS(names) ? names[code] : NULL;
}

static bool went_on(const struct process *process, const struct event *error)
{
    return process->collectives && process->collectives->last_call > error->time;
}

/* What failed inside NCCL says more than NCCL does. */
static bool add_to_cause(const struct report *report, const struct process *process,
                         const struct event *error)
{
    const struct event_nccl_error *told = &error->as.nccl_error;
    FOR_EACH (struct finding, finding, report->findings) {
        if (finding->process != process || finding->severity != SEVERITY_ERROR || !finding->code ||
            finding->time > error->time)
            continue;
        if (!finding->follow_on++)
            finding_note(finding, "%s then failed: %s", told->call,
                         *told->text ? told->text : told->meaning);
        return true;
    }
    return false;
}

static void describe(struct finding *finding, const struct event *error)
{
    const struct event_nccl_error *told = &error->as.nccl_error;
    finding->api = "nccl";
    finding->code = told->code;
    finding->code_name = result_name(told->code);
    finding->first_seen.call = finding->first_seen.subject = told->call;
    finding->first_seen.stack = process_stack(finding->process, told->stack);
    finding->first_seen.thread = error->thread;
    finding_identify(finding, "%s %d", told->call, told->code);
    finding_identify_site(finding, finding->first_seen.stack, NULL);
    finding_title(finding, "%s gave %s (%d)", told->call,
                  finding->code_name ? finding->code_name : told->meaning, told->code);
    finding_detail(finding, "library", "NCCL");
    if (*told->text) {
        finding_note(finding, "NCCL says: %s", told->text);
        finding_detail(finding, "nccl_error", told->text);
    }
    if (told->code == NCCL_SYSTEM_ERROR || told->code == NCCL_REMOTE_ERROR) {
        finding->class = CLASS_ENVIRONMENT;
        finding_help(finding, "look for a rank that failed before this one; if none did, check the "
                              "network with NCCL_DEBUG=INFO");
    } else if (!*told->text) {
        finding_help(finding, "for NCCL's reason, run again with NCCL_DEBUG=WARN");
    } else if (told->code == NCCL_INVALID_ARGUMENT || told->code == NCCL_INVALID_USAGE) {
        finding_help(finding, "compare the call's arguments with that reason");
    }
}

void rule_nccl_errors(struct report *report, const struct process *process)
{
    const GPtrArray *errors = process_events(process, EVENT_nccl_error);
    FOR_EACH (const struct event, error, errors) {
        bool survived = went_on(process, error) || !process_may_have_failed_command(process);
        if (!survived && add_to_cause(report, process, error))
            continue;
        struct finding *finding = report_add(report, FINDING_LIBRARY_ERROR, process, error->time);
        finding->severity = survived ? SEVERITY_WARNING : SEVERITY_ERROR;
        describe(finding, error);
    }
}
