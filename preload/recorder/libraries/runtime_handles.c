/*
 * The runtime asks the driver about a stream through private calls, which may crash before any
 * public one is made. So a destroyed handle is noticed as the runtime is entered.
 */
#include <string.h>

#include "preload/recorder/libraries/cupti.h"
#include "preload/recorder/resources/handles.h"

enum { NO_STREAM = -1, CONFIG_STREAM_WORD = 4 };

/* Which word of its arguments is the stream. The first name that a function starts with decides. */
static const struct {
    const char *name;
    int word;
} streams[] = {
    {"cudaLaunchKernelExC", 0}, /* which points to it */
    {"cudaLaunchKernel", 6},
    {"cudaLaunchCooperativeKernel", 6},
    {"cudaLaunchHostFunc", 0},
    {"cudaStreamCreate", NO_STREAM},
    {"cudaStream", 0},
    {"cudaEventRecord", 1},
    {"cudaGraphLaunch", 1},
    {"cudaGraphUpload", 1},
    {"cudaFreeAsync", 1},
    {"cudaMallocAsync", 2},
    {"cudaMallocFromPoolAsync", 3},
    {"cudaMemsetAsync", 3},
    {"cudaMemcpyAsync", 4},
    {"cudaMemset2DAsync", 5},
    {"cudaMemcpyPeerAsync", 5},
    {"cudaMemcpyToSymbolAsync", 5},
    {"cudaMemcpyFromSymbolAsync", 5},
    {"cudaMemcpy2DAsync", 7},
    {"cudaMemcpy3DAsync", 1},
};

uint64_t runtime_destroyed_stream(const char *call, const uint64_t *params)
{
    if (!params || !handles_any_stream_destroyed())
        return 0;
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        if (strncmp(call, streams[i].name, strlen(streams[i].name)) != 0)
            continue;
        uint64_t stream = streams[i].word == NO_STREAM ? 0 : params[streams[i].word];
        if (i == 0 && stream)
            stream = ((const uint64_t *)stream)[CONFIG_STREAM_WORD];
        return handle_is_destroyed((const void *)stream) ? stream : 0;
    }
    return 0;
}
