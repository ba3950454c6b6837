/* api-error: any failed call that no other rule claimed, weighed by what the program lost. */
#include "analyzer/rules/calls/api_error.h"

#include "analyzer/explain/explain.h"
#include "analyzer/rules/calls/call_arguments.h"
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/rules.h"
#include "analyzer/rules/survival.h"
#include "common/text.h"
#include "format/cuda_codes.h"

enum stake {
    STAKE_ANSWER,  /* a getter */
    STAKE_SETTING, /* something that a program may well do without */
    STAKE_WORK,
    STAKE_LAUNCH, /* work that only the same launch makes up for */
    STAKE_COPY,   /* work that no later success makes up for */
};

static enum stake stake_of(const struct event_error *event)
{
    switch (call_role(event->call)) {
    case ROLE_GETTER:
        return STAKE_ANSWER;
    case ROLE_LAUNCH:
    case ROLE_LAUNCH_EX:
    case ROLE_LAUNCH_MULTI:
    case ROLE_LAUNCH_OLD:
    case ROLE_GRAPH_LAUNCH:
    case ROLE_HOST_FUNCTION:
        return STAKE_LAUNCH;
    case ROLE_COPY:
        return STAKE_COPY;
    case ROLE_ALLOC:
    case ROLE_ALLOC_PITCH:
    case ROLE_ALLOC_MANAGED:
    case ROLE_ALLOC_ASYNC:
    case ROLE_ALLOC_HOST:
    case ROLE_MEM_CREATE:
        /* Libraries find out which kinds of memory there are by asking for some. */
        return event->code == ERROR_NOT_SUPPORTED || event->code == ERROR_NOT_PERMITTED
                   ? STAKE_SETTING
                   : STAKE_WORK;
    case ROLE_LOAD_FILE:
    case ROLE_LOAD_DATA:
    case ROLE_LINK_DATA:
    case ROLE_LINK_FILE:
    case ROLE_GET_MODULE:
    case ROLE_GET_FUNCTION:
    case ROLE_KERNEL_FUNCTION:
    case ROLE_SYNC_CONTEXT:
    case ROLE_SYNC_STREAM:
    case ROLE_SYNC_EVENT:
    case ROLE_CAPTURE_BEGIN:
    case ROLE_CAPTURE_END:
        return STAKE_WORK;
    default:
        return STAKE_SETTING;
    }
}

bool error_loses_work(const struct error *error)
{
    return stake_of(error->event) >= STAKE_WORK;
}

static void weigh(struct finding *finding, const struct error *error)
{
    enum stake stake = stake_of(error->event);
    bool fatal = finding_may_have_failed_command(finding);
    if (stake == STAKE_ANSWER) {
        /* Another question's answer does not make up for this one's. */
        if (!fatal || !process_failed_with_command(error->process) ||
            error_when(error) != WHEN_RUNNING || error_was_retried(error, true))
            finding->severity = SEVERITY_NOTE;
    } else if (stake != STAKE_COPY && error_was_retried(error, stake == STAKE_LAUNCH)) {
        finding->severity = SEVERITY_WARNING;
        finding_note(finding, NOTE_RETRIED);
    } else if (stake == STAKE_SETTING && !fatal) {
        finding->severity = SEVERITY_WARNING;
    }
}

static void classify(struct finding *finding, const struct event_error *event)
{
    switch (event->code) {
    case ERROR_INVALID_IMAGE:
    case ERROR_INVALID_PTX:
    case ERROR_INVALID_SOURCE:
        finding->class = CLASS_BUILD;
        break;
    case ERROR_STUB_LIBRARY:
    case ERROR_DEVICE_UNAVAILABLE:
    case ERROR_NO_DEVICE:
    case ERROR_SYSTEM_NOT_READY:
    case ERROR_SYSTEM_DRIVER_MISMATCH:
    case ERROR_COMPAT_NOT_SUPPORTED:
        finding->class = CLASS_ENVIRONMENT;
        break;
    default:
        if (call_role(event->call) == ROLE_INIT && event->code != ERROR_NOT_INITIALIZED)
            finding->class = CLASS_ENVIRONMENT;
    }
}

static void note_facts(struct finding *finding, const struct error *error)
{
    const struct event_error *event = error->event;
    const struct image *image = process_image(error->process, event->image);
    const char *meaning = explain_code_meaning(CUDA_DRIVER_API, event->code);
    if (meaning)
        finding_note(finding, "that means: %s", meaning);
    finding_note_driver_log(finding, error);
    if (error->launch)
        finding_note(finding, "the launch asked for %s",
                     finding_keep(finding, FORMAT_GEOMETRY(error->launch)));
    if (image && *image->event->path)
        finding_note(finding, "the file is %s", image->event->path);
}

struct finding *report_add_api_error(struct report *report, struct error *error)
{
    struct finding *finding = report_add_for_error(report, FINDING_API_ERROR, error);
    const char *symbol = finding->first_seen.symbol;
    classify(finding, error->event);
    finding_title(finding, "%s failed with %s", finding->first_seen.call,
                  finding_keep(finding, format_result(finding->code)));
    finding_identify(finding, "%s %d %s", finding->first_seen.call, finding->code,
                     symbol ? symbol : "");
    finding_identify_site(finding, finding->first_seen.stack, symbol);
    note_facts(finding, error);
    bool is_explained = finding_explain_arguments(finding, error);
    weigh(finding, error);
    if (is_explained)
        return finding;
    if (call_role(error->event->call) == ROLE_INIT && finding->class == CLASS_ENVIRONMENT)
        finding_help(finding, "check that nvidia-smi lists a GPU here, and that "
                              "CUDA_VISIBLE_DEVICES does not hide it");
    else
        finding_help(finding, "for the calls that led up to it, run: cutrace log --pid %u %s",
                     error->process->pid, finding_trace(finding));
    if (explain_code_meaning(CUDA_DRIVER_API, finding->code))
        finding_help(finding, "for more about this error, run: cutrace explain %d", finding->code);
    return finding;
}

void rule_api_error(struct report *report, const struct process *process)
{
    FOR_EACH (struct error, error, process->errors)
        if (!error->claimed)
            report_add_api_error(report, error);
}
