#include "analyzer/device_code/facts.h"
#include "analyzer/read/load.h"
#include "format/trace_layout.h"

void trace_read_device_code(struct trace *trace)
{
    g_autofree char *path = g_build_filename(trace->path, TRACE_DEVICE_CODE, NULL);
    trace->device_code = device_code_load(trace->arena, path);
    if (!trace->device_code)
        trace_add_gap(trace, GAP_FLOW, TRACE_DEVICE_CODE " is damaged, so kernels may lack lines");
}
