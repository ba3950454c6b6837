/* Stands in for libc10.so: the two functions by which PyTorch's allocators reach its profiler. */
#include "tests/fakes/torch/c10.h"

void report_memory_usage(uint64_t address, int64_t size, size_t in_use, size_t reserved,
                         struct device device)
{
    (void)address, (void)size, (void)in_use, (void)reserved, (void)device;
}

void report_out_of_memory(int64_t size, size_t in_use, size_t reserved, struct device device)
{
    (void)size, (void)in_use, (void)reserved, (void)device;
}
