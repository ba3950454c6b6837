#include "analyzer/read/store_symbols.h"

#include "analyzer/read/load.h"
#include "analyzer/symbols/symbols.h"
#include "format/trace_layout.h"

static void capture_stack(void *id, void *value, void *symbols)
{
    (void)id;
    const struct stack *stack = value;
    for (size_t i = 0; i < stack->count; i++)
        symbols_capture(symbols, &stack->addresses[i]);
}

bool trace_save_symbols(const struct trace *trace, char **error)
{
    FOR_EACH (const struct process, process, trace->processes)
        g_hash_table_foreach(process->stack_ids, capture_stack, trace->symbols);
    g_autofree char *path = g_build_filename(trace->path, TRACE_SYMBOLS, NULL);
    return symbols_save(trace->symbols, path, error);
}

bool trace_store_symbols(const char *folder, char **error)
{
    struct trace *trace = trace_load(folder, error);
    bool ok = trace && trace_save_symbols(trace, error);
    trace_destroy(trace);
    return ok;
}
