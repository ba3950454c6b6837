#include "analyzer/read/store_symbols.h"

#include "analyzer/model/traceback.h"
#include "analyzer/read/load.h"
#include "analyzer/symbols/symbols.h"
#include "format/trace_layout.h"

static void capture_stack(void *id, void *value, void *symbols)
{
    (void)id;
    const struct stack *stack = value;
    for (size_t i = 0; i < stack->count; i++)
        symbols_capture(symbols, &stack->addresses[i]);
    g_autoptr(GPtrArray) frames = stack_frames(stack, NULL);
    FOR_EACH (const struct frame, frame, frames) {
        if (frame_language(frame) || frame_is_users(frame))
            stack_source(stack, frame);
        sources_compiled_from(symbols_sources(symbols), frame);
    }
}

bool trace_save_symbols(const struct trace *trace, char **error)
{
    symbols_trust_local_files(trace->symbols);
    FOR_EACH (const struct process, process, trace->processes)
        g_hash_table_foreach(process->stack_ids, capture_stack, trace->symbols);
    g_autofree char *path = g_build_filename(trace->path, TRACE_SYMBOLS, NULL);
    g_autofree char *sources = g_build_filename(trace->path, TRACE_SOURCES, NULL);
    return symbols_save(trace->symbols, path, error) &&
           sources_save(symbols_sources(trace->symbols), sources, error);
}

bool trace_store_symbols(const char *folder, char **error)
{
    struct trace *trace = trace_load(folder, error);
    bool ok = trace && trace_save_symbols(trace, error);
    trace_destroy(trace);
    return ok;
}
