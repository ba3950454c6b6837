/*
 * A CUPTI for the fake runtime. It has one subscriber, and once one copy has attached another's
 * first call returns 15 and its later ones 39. Every kernel takes 5 microseconds.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "tests/fakes/cupti/fake.h"

#define DECLARE(name, ...) PUBLIC int cupti##name(__VA_ARGS__);
CUPTI_FUNCTIONS(DECLARE)

enum { INVALID = 1, LIMIT_REACHED = 12, NOT_INITIALIZED = 15, TAKEN = 39, KERNEL_NS = 5000 };

static struct state {
    api_callback *callback;
    int last_error;
    bool enabled[CALL_IDS], timing, was_refused;
    buffer_request *request;
    buffer_return *give_back;
    uint8_t *buffer;
    size_t size, used;
} state;

static void time_kernel(const char *name)
{
    size_t most;
    if (!state.buffer)
        state.request(&state.buffer, &state.size, &most);
    struct kernel_record record = {.kind = ACTIVITY_KERNEL, .stream = 7, .name = name};
    cuptiGetTimestamp(&record.start);
    record.end = record.start + KERNEL_NS;
    *(struct kernel_record *)(state.buffer + state.used) = record;
    state.used += sizeof record;
    if (state.used + sizeof record > state.size)
        cuptiActivityFlushAll(0);
}

static void called(enum call_id id, const struct callback_data *call)
{
    if (state.timing && call->symbol && *(const int *)call->result == 0)
        time_kernel(call->symbol);
    if (!state.callback || !state.enabled[id])
        return;
    /* A failure of CUPTI's own, which is not the program's. */
    cuMemFree(1);
    state.callback(NULL, DOMAIN_RUNTIME, id, call);
}

static int attach(void)
{
    if (fake_profiler_slot.called == called)
        return 0;
    if (fake_profiler_slot.called || getenv("CUDA_INJECTION64_PATH")) {
        int result = state.was_refused ? TAKEN : NOT_INITIALIZED;
        state.was_refused = true;
        return result;
    }
    fake_profiler_slot.called = called;
    return cuInit(0) == CUDA_SUCCESS ? 0 : NOT_INITIALIZED;
}

int cuptiSubscribe(void **subscriber, api_callback *callback, void *data)
{
    (void)data;
    int result = state.callback ? TAKEN : attach();
    if (result == 0) {
        state.callback = callback;
        *subscriber = &state;
    }
    return result;
}

int cuptiUnsubscribe(void *subscriber)
{
    if (subscriber != &state)
        return INVALID;
    state.callback = NULL;
    return 0;
}

int cuptiFinalize(void)
{
    state = (struct state){0};
    return 0;
}

int cuptiGetLastError(void)
{
    int result = state.last_error;
    state.last_error = 0;
    return result;
}

int cuptiGetCallbackName(int domain, uint32_t id, const char **name)
{
    static const char *const names[CALL_IDS] = {
        [SET_DEVICE] = "cudaSetDevice_v3020",   [GET_DEVICE] = "cudaGetDevice_v3020",
        [LAUNCH] = "__cudaLaunchKernel_v13000", [COPY] = "cudaMemcpy_ptds_v7000",
        [SYNC] = "cudaDeviceSynchronize_v3020", [SYMBOL_ADDRESS] = "cudaGetSymbolAddress_v3020",
    };
    *name = id < CALL_IDS ? names[id] : NULL;
    return domain == DOMAIN_RUNTIME && *name ? 0 : (state.last_error = INVALID);
}

int cuptiEnableCallback(uint32_t enable, void *subscriber, int domain, uint32_t id)
{
    const char *name;
    if (subscriber != &state || cuptiGetCallbackName(domain, id, &name))
        return INVALID;
    if (enable && getenv("FAKE_CUPTI_VERBOSE"))
        printf("enabled: %s\n", name);
    state.enabled[id] = enable;
    return 0;
}

int cuptiGetTimestamp(uint64_t *time)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *time = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    return 0;
}

int cuptiActivityRegisterCallbacks(buffer_request *request, buffer_return *give_back)
{
    state.request = request;
    state.give_back = give_back;
    return attach();
}

int cuptiActivityEnable(int kind)
{
    int result = attach();
    state.timing = result == 0 && kind == ACTIVITY_KERNEL && state.request;
    return result;
}

int cuptiActivityDisable(int kind)
{
    state.timing &= kind != ACTIVITY_KERNEL;
    return 0;
}

int cuptiActivityFlushAll(uint32_t flags)
{
    (void)flags;
    if (state.buffer)
        state.give_back(NULL, 0, state.buffer, state.size, state.used);
    state.buffer = NULL;
    state.used = 0;
    return 0;
}

int cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, struct kernel_record **record)
{
    *record = *record ? *record + 1 : (struct kernel_record *)buffer;
    return (uint8_t *)*record < buffer + used ? 0 : LIMIT_REACHED;
}
