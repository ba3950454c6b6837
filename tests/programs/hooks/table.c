/* All that it takes to hook the sample library. Each handler prints what it saw. */
#include <stdio.h>
#include <string.h>

#include "preload/libraries/hook.h"
#include "tests/programs/hooks/sample.h"

static int join(void **group, int ranks, struct unique_id id, int rank)
{
    struct hooked_call call = HOOKED_CALL;
    int result = ORIGINAL(call, join)(group, ranks, id, rank);
    fprintf(stderr, "join id[127]=%d rank=%d: %d\n", id.bytes[127], rank, result);
    return result;
}

static struct complex scale(int a, int b, int c, int d, int e, int f, int g, float alpha,
                            struct complex value, double beta)
{
    struct hooked_call call = HOOKED_CALL;
    fprintf(stderr, "scale g=%d alpha=%g imaginary=%g beta=%g\n", g, alpha, value.imaginary, beta);
    return ORIGINAL(call, scale)(a, b, c, d, e, f, g, alpha, value, beta);
}

static struct extent grow(struct extent extent, float factor)
{
    struct hooked_call call = HOOKED_CALL;
    struct extent grown = ORIGINAL(call, grow)(extent, factor);
    fprintf(stderr, "grow depth=%zu: %zu\n", extent.depth, grown.depth);
    return grown;
}

static void report_block(void *block, int64_t size, size_t used, size_t reserved,
                         struct device device)
{
    struct hooked_call call = HOOKED_CALL;
    fprintf(stderr, "block size=%ld index=%d\n", size, device.index);
    ORIGINAL(call, report_block)(block, size, used, reserved, device);
}

static int any(ANY_PARAMETERS)
{
    struct hooked_call call = HOOKED_CALL;
    int result = ORIGINAL(call, any)(ANY_ARGUMENTS);
    fprintf(stderr, "%s in %s: %d\n", call.function->symbol, basename(call.function->copy->path),
            result);
    return result;
}

/* clang-format off */
HOOK_LIBRARY("libsample.so",
    HOOK("sampleJoin", join),
    HOOK("sampleScale", scale),
    HOOK("sampleGrow", grow),
    HOOK(REPORT_BLOCK, report_block),
    LEAVE_ALONE("sampleAnyQuiet"),
    HOOK("sampleAny*", any));
/* clang-format on */
