#include "analyzer/read/upgrade/upgrade.h"
#include "analyzer/read/mask_secrets.h"

#include <jansson.h>

bool trace_may_predate(const struct trace *trace, int format)
{
    return json_integer_value(json_object_get(trace->manifest, "format")) < format;
}

void trace_upgrade(struct trace *trace)
{
    if (!trace_may_predate(trace, 3))
        return;
    upgrade_passes(trace);
    upgrade_stalls(trace);
    upgrade_process_files(trace);
    trace_mask_secrets(trace);
}
