#include "analyzer/job.h"

int process_rank(const struct process *process)
{
    (void)process;
    return -1;
}

const char *process_worker(const struct process *process)
{
    (void)process;
    return NULL;
}

const char *finding_gpu(const struct finding *finding)
{
    (void)finding;
    return NULL;
}

uint64_t job_time(const struct trace *trace, uint64_t time)
{
    return time + (uint64_t)trace->clock_offset;
}

bool job_list_traces(const char *path, GPtrArray *traces, char **error)
{
    (void)error;
    g_ptr_array_add(traces, g_strdup(path));
    return true;
}
