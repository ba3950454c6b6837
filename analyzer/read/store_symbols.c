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

bool trace_store_symbols(const char *folder, char **error)
{
    struct trace *trace = trace_load(folder, error);
    if (!trace)
        return false;
    FOR_EACH (const struct process, process, trace->processes)
        g_hash_table_foreach(process->stack_ids, capture_stack, trace->symbols);
    g_autofree char *path = g_build_filename(folder, TRACE_SYMBOLS, NULL);
    bool ok = symbols_save(trace->symbols, path, error);
    trace_destroy(trace);
    return ok;
}
