/*
 * Code that Julia compiles in memory is gone by the time of the report, so Julia is asked for its
 * lines here. The function that answers is the one behind its crash reports: it makes no Julia
 * object, and so may run while another thread collects garbage. Julia never frees such code.
 */
#include <stdlib.h>

#include "preload/recorder/julia/julia.h"
#include "preload/recorder/map.h"

#define ADDRESSES_MAX (1 << 18)

static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct map seen;
} addresses;

static bool is_new(uint64_t address)
{
    pthread_mutex_lock(&addresses.lock);
    bool added = addresses.seen.count < ADDRESSES_MAX && !map_get(&addresses.seen, address) &&
                 map_put(&addresses.seen, address, &addresses);
    pthread_mutex_unlock(&addresses.lock);
    return added;
}

static int holds(struct dl_phdr_info *info, size_t size, void *address)
{
    (void)size;
    return object_holds(info, (uintptr_t)address);
}

static void describe(uint64_t address)
{
    struct julia_frame *frames = NULL;
    /* A return address may already belong to the next line. */
    int count = julia_runtime.describe(&frames, address - 1, true, false);
    uint32_t depth = 0;
    for (struct julia_frame *frame = frames; frame < frames + count; frame++) {
        if (frame->function && frame->file && !frame->is_c && frame->line > 0)
            EMIT(jit_frame, .address = address, .depth = depth++, .function = frame->function,
                 .file = frame->file, .line = (uint32_t)frame->line);
        free(frame->function);
        free(frame->file);
    }
    free(frames);
}

void julia_describe(struct words frames)
{
    /* In exit(), the compiler's own destructors may have run. */
    if (!LOAD(julia_runtime.found) || !julia_runtime.describe || threads_exiting() ||
        !julia_runtime.gc_stack())
        return;
    for (uint32_t i = 0; i < frames.count; i++)
        if (frames.data[i] && is_new(frames.data[i]) &&
            !dl_iterate_phdr(holds, (void *)frames.data[i]))
            describe(frames.data[i]);
}
