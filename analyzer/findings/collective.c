#include "analyzer/findings/collective.h"

#include <inttypes.h>

const char *call_state_name(enum call_state state)
{
    return (const char *[]){"absent", "in-call", "queued", "started", "finished"}[state];
}

char *logged_call_describe(const struct logged_call *call)
{
    GString *text = g_string_new(nccl_function_name(call->function));
    if (call->function == NCCL_CommSplit)
        return g_string_free(text, FALSE);
    g_string_append_printf(text, "(%" PRIu64 " %s", call->count, nccl_type_name(call->type));
    if (nccl_reduces(call->function))
        g_string_append_printf(text, ", %s", nccl_reduction_name(call->reduction));
    if (nccl_has_root(call->function))
        g_string_append_printf(text, ", root %d", call->peer);
    if (nccl_is_transfer(call->function))
        g_string_append_printf(text, ", peer %d", call->peer);
    return g_string_free(g_string_append_c(text, ')'), FALSE);
}

bool report_has_collective(const struct report *report, bool partial)
{
    FOR_EACH (const struct finding, finding, report->findings)
        if (finding->collective && finding->collective->is_partial == partial)
            return true;
    return false;
}
