#include "analyzer/tests.h"

const char *process_test_at(const struct process *process, uint64_t time, uint32_t thread)
{
    (void)process, (void)time, (void)thread;
    return NULL;
}

const char *process_last_test(const struct process *process)
{
    return process_test_at(process, UINT64_MAX, 0);
}

const GPtrArray *process_tests(const struct process *process)
{
    return arena_list(process->trace->arena);
}
