/* The bodies of the generated wrappers. */
#ifndef CUTRACE_PRELOAD_DRIVER_FORWARD_H
#define CUTRACE_PRELOAD_DRIVER_FORWARD_H

#include "format/cuda_api.h"
#include "preload/preload.h"

#define REAL(name) ((__typeof__(&wrap_##name))preload.real[API_##name])

#define DECLARE_CALL(id, ...)                                                                      \
    uint64_t args[] = {__VA_ARGS__};                                                               \
    struct call call = {.args = args, .caller = __builtin_return_address(0), .entry = (id)}

#define FORWARD(name, passed, ...)                                                                 \
    DECLARE_CALL(API_##name, __VA_ARGS__);                                                         \
    call_begin(&call);                                                                             \
    return call_end(&call, REAL(name) passed)

#define FORWARD_LAUNCH(name, passed, ...)                                                          \
    DECLARE_CALL(API_##name, __VA_ARGS__);                                                         \
    launch_call_begin(&call);                                                                      \
    return launch_call_end(&call, REAL(name) passed)

/* The driver may crash on a destroyed handle, so the recorder must hear of such a getter first. */
#define FORWARD_IF_DESTROYED(handle, ...)                                                          \
    if (__builtin_expect(may_be_destroyed(&preload, (uint64_t)(handle)), 0)) {                     \
        FORWARD(__VA_ARGS__);                                                                      \
    }

/* Frameworks make twenty of these for each launch, so success costs one increment. */
#define FORWARD_GETTER(name, passed, ...)                                                          \
    CUresult result = REAL(name) passed;                                                           \
    if (__builtin_expect(result == CUDA_SUCCESS && this_thread.counts, 1)) {                       \
        this_thread.counts[API_##name]++;                                                          \
        return result;                                                                             \
    }                                                                                              \
    DECLARE_CALL(API_##name, __VA_ARGS__);                                                         \
    return getter_end(&call, result)

#endif
