/* Two functions of libc10.so, as PyTorch 2.11 exports them. */
#ifndef CUTRACE_TESTS_FAKES_TORCH_C10_H
#define CUTRACE_TESTS_FAKES_TORCH_C10_H

#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)

struct device {
    int8_t type, index;
};

#define FIRST_GPU ((struct device){1, 0})

void report_memory_usage(
    uint64_t address, int64_t size, size_t in_use, size_t reserved,
    struct device device) __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
void report_out_of_memory(
    int64_t size, size_t in_use, size_t reserved,
    struct device device) __asm__("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE");

#pragma GCC visibility pop

#endif
