#include <stdio.h>

#include "tests/programs/hooks/sample.h"

int sampleJoin(void **group, int ranks, struct unique_id id, int rank)
{
    *group = group;
    printf("join %d of %d, id %d..%d\n", rank, ranks, id.bytes[0], id.bytes[127]);
    return 5;
}

struct complex sampleScale(int a, int b, int c, int d, int e, int f, int g, float alpha,
                           struct complex value, double beta)
{
    return (struct complex){value.real * alpha + a + b + c, value.imaginary * beta + d + e + f + g};
}

struct extent sampleGrow(struct extent extent, float factor)
{
    return (struct extent){extent.width, extent.height, (size_t)((float)extent.depth * factor)};
}

void sampleReportBlock(void *block, int64_t size, size_t used, size_t reserved,
                       struct device device)
{
    printf("block %p %ld %zu %zu on %d:%d\n", block, size, used, reserved, device.type,
           device.index);
}

void sampleAllocate(int64_t size)
{
    sampleReportBlock((void *)0x1000, size, 2, 3, (struct device){1, 7});
}

int sampleAnyPitch(struct extent from, struct extent to, struct extent part, double scale, int last)
{
    return (int)((double)(from.width + to.height + part.depth) * scale) + last;
}

int sampleAnyQuiet(void)
{
    return 0;
}

int sampleAnySerial(void)
{
    static int calls;
    return ++calls;
}
