/* Programs probe for things and do without them. This weighs a probe against what came next. */
#include "analyzer/libraries/load_results.h"

bool process_succeeded(const struct process *process)
{
    const struct load_results *load_results = process_load_results(process);
    return load_results && load_results->status == 0;
}

bool process_carried_on(const struct process *process, uint64_t time)
{
    const struct load_results *load_results = process_load_results(process);
    if (!load_results)
        return false;
    if (load_results->last_load > time)
        return true;
    if (process->pid == process->trace->pid)
        return load_results->latest_start > time;
    /* A script that tidies up and then passes the status on has not carried on. */
    return load_results->ended && load_results->latest_start > load_results->ended &&
           load_results->status != process->trace->exit_code;
}
