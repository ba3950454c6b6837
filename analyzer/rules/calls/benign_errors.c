/* Claims the errors that healthy programs get, and says nothing; but see last_query.c. */
#include "analyzer/model/frames.h"
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/rules.h"
#include "common/text.h"
#include "format/cuda_codes.h"

/* Calls whose failure is one of their answers. */
static bool is_probe(const char *call)
{
    static const char *const probes[] = {
        "GetProcAddress",
        "GetExportTable",
        "GetAttribute",
        "GetP2PAttribute",
        "CanAccessPeer",
        "Occupancy",
        "GetAddressRange",
        "HostGetDevicePointer",
        "HostGetFlags",
        "GetParamInfo",
        "GetName",
        "RetainAllocationHandle",
        "GetError",
        "GraphExecUpdate",
        "PrimaryCtxGetState",
        "GetAllocationGranularity",
        "MulticastGetGranularity",
    };
    return HAS_ANY_PART(call, probes);
}

static bool is_release_at_exit(const struct error *error)
{
    return call_releases(error->event->call) &&
           (error->event->exiting ||
            stack_in_cleanup(process_stack(error->process, error->event->stack)));
}

bool error_is_benign(const struct error *error)
{
    const char *call = error->event->call;
    enum api_role role = call_role(call);
    if (api_error_is_sticky(error->event->code))
        return false;
    if (is_probe(call))
        return true;
    switch (error->event->code) {
    case ERROR_DEINITIALIZED:
    case ERROR_NOT_READY:
    case ERROR_PEER_ACCESS_ALREADY_ENABLED:
    case ERROR_PEER_ACCESS_NOT_ENABLED:
    case ERROR_HOST_MEMORY_ALREADY_REGISTERED:
    case ERROR_HOST_MEMORY_NOT_REGISTERED:
        return true;
    case ERROR_NOT_INITIALIZED:
        return g_str_has_prefix(call, "cuCtxGet");
    case ERROR_INVALID_CONTEXT:
        return g_str_has_prefix(call, "cuCtxGet") || is_release_at_exit(error);
    case ERROR_CONTEXT_IS_DESTROYED:
        return is_release_at_exit(error);
    case ERROR_NOT_FOUND:
        return role == ROLE_GET_FUNCTION || role == ROLE_GET_GLOBAL || role == ROLE_GETTER;
    default:
        return false;
    }
}

void rule_benign_errors(struct report *report, const struct process *process)
{
    (void)report;
    FOR_EACH (struct error, error, process->errors)
        if (!error->claimed && error_is_benign(error))
            error->claimed = error->is_answer = true;
}
