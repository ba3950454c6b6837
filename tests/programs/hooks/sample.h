/* A library whose signatures are of the kinds that NCCL, cuBLAS and PyTorch's allocator have. */
#ifndef CUTRACE_TESTS_PROGRAMS_HOOKS_SAMPLE_H
#define CUTRACE_TESTS_PROGRAMS_HOOKS_SAMPLE_H

#include <stddef.h>
#include <stdint.h>

struct unique_id {
    char bytes[128];
};

struct device {
    int8_t type, index;
};

struct complex {
    double real, imaginary;
};

struct extent {
    size_t width, height, depth;
};

#define REPORT_BLOCK "_ZN6sample11reportBlockEPvlmmNS_6DeviceE"

#pragma GCC visibility push(default)

int sampleJoin(void **group, int ranks, struct unique_id id, int rank);
struct complex sampleScale(int a, int b, int c, int d, int e, int f, int g, float alpha,
                           struct complex value, double beta);
struct extent sampleGrow(struct extent extent, float factor);
void sampleReportBlock(void *block, int64_t size, size_t used, size_t reserved,
                       struct device device) __asm__(REPORT_BLOCK);
/* Calls the one above through the library's own PLT. */
void sampleAllocate(int64_t size);
int sampleAnyPitch(struct extent from, struct extent to, struct extent part, double scale,
                   int last);
int sampleAnyQuiet(void);
int sampleAnySerial(void);

#pragma GCC visibility pop

#endif
