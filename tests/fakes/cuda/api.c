/* Entering the driver: start-up, shutdown, forks, failures on request, and looking up entry points.
 */
#include "tests/fakes/cuda/driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;
_Thread_local bool per_thread_default;
_Thread_local const char *current_call;

static bool initialised, forked, deinitialised;

static struct planned_failure {
    char function[64];
    unsigned long call, seen;
    int code;
} planned[16];
static size_t planned_count;

bool name_is(const char *name, const char *base)
{
    size_t length = strlen(base);
    return strncmp(name, base, length) == 0 &&
           (!name[length] || strncmp(name + length, "_v", 2) == 0);
}

__attribute__((constructor)) static void read_planned_failures(void)
{
    const char *text = getenv("FAKE_CUDA_FAIL");
    while (text && *text) {
        struct planned_failure failure = {0};
        int used = 0;
        if (planned_count == COUNT(planned) || sscanf(text, "%63[^:]:%lu:%d%n", failure.function,
                                                      &failure.call, &failure.code, &used) != 3) {
            fprintf(stderr,
                    "fake libcuda: FAKE_CUDA_FAIL takes up to %zu of function:N:code, not '%s'\n",
                    COUNT(planned), text);
            abort();
        }
        planned[planned_count++] = failure;
        text += used + (text[used] == ',');
    }
}

static CUresult planned_failure(const char *name)
{
    CUresult code = CUDA_SUCCESS;
    for (size_t i = 0; i < planned_count; i++)
        if (name_is(name, planned[i].function) && ++planned[i].seen == planned[i].call)
            code = (CUresult)planned[i].code;
    CUcontext context = error_is_sticky(code) ? context_current() : NULL;
    if (context)
        context_fault(context, code, true);
    return code;
}

static CUresult admit(const char *name, unsigned needs)
{
    TRY(planned_failure(name));
    if (needs & BEFORE_INIT)
        return CUDA_SUCCESS;
    if (deinitialised)
        return CUDA_ERROR_DEINITIALIZED;
    if (!initialised)
        return CUDA_ERROR_NOT_INITIALIZED;
    if (needs & NEEDS_CONTEXT)
        TRY(context_usable(context_current()));
    if ((needs & SEES_FAULT) && context_current() && context_current()->active)
        TRY(context_health(context_current()));
    return needs & BREAKS_CAPTURE ? capture_check_unsafe_call() : CUDA_SUCCESS;
}

struct call call_enter(const char *name, unsigned needs)
{
    /* The lock may belong to a thread that the fork left behind. */
    if (forked)
        return (struct call){CUDA_ERROR_NOT_INITIALIZED, false};
    pthread_mutex_lock(&driver_lock);
    current_call = name;
    return (struct call){admit(name, needs), true};
}

void call_leave(const struct call *call)
{
    if (call->locked)
        pthread_mutex_unlock(&driver_lock);
}

CUresult call_per_thread(WORDS, void *function)
{
    per_thread_default = true;
    CUresult result = ((CUresult(*)(WORDS))function)(a, b, c, d, e, f, g, h, i, j, k);
    per_thread_default = false;
    return result;
}

static void note_fork(void)
{
    forked = true;
}

static void shut_down(void)
{
    if (forked)
        return;
    pthread_mutex_lock(&driver_lock);
    deinitialised = true;
    pthread_mutex_unlock(&driver_lock);
    engine_stop();
}

API(cuInit, unsigned flags)
{
    ENTER(BEFORE_INIT);
    REQUIRE(flags == 0);
    if (initialised)
        return deinitialised ? CUDA_ERROR_DEINITIALIZED : CUDA_SUCCESS;
    TRY(devices_init());
    TRY(engine_start());
    pthread_atfork(NULL, NULL, note_fork);
    atexit(shut_down);
    initialised = true;
    return CUDA_SUCCESS;
}

API(cuDriverGetVersion, int *version)
{
    REQUIRE(version);
    const char *claimed = getenv("FAKE_CUDA_VERSION");
    *version = claimed ? (int)strtol(claimed, NULL, 10) : DRIVER_VERSION;
    return CUDA_SUCCESS;
}

extern const struct entry_point *const __start_entry_points[] __attribute__((visibility("hidden")));
extern const struct entry_point *const __stop_entry_points[] __attribute__((visibility("hidden")));

API_SINCE(12000, cuGetProcAddress_v2, const char *name, void **function, int version,
          cuuint64_t flags, CUdriverProcAddressQueryResult *status)
{
    REQUIRE(name && function && version <= DRIVER_VERSION);
    const struct entry_point *best = NULL;
    CUdriverProcAddressQueryResult found = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    for (const struct entry_point *const *at = __start_entry_points; at != __stop_entry_points;
         at++) {
        if (strstr(name, "_v") || !name_is((*at)->name, name))
            continue;
        found = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
        if ((*at)->since <= version && (!best || (*at)->since > best->since))
            best = *at;
    }
    *function = NULL;
    if (best)
        *function = flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ? best->per_thread
                                                                          : best->function;
    if (status)
        *status = best ? CU_GET_PROC_ADDRESS_SUCCESS : found;
    return CUDA_SUCCESS;
}

API(cuGetExportTable, const void **table, const CUuuid *id)
{
    REQUIRE(table && id);
    *table = NULL;
    return CUDA_ERROR_INVALID_VALUE;
}

/* No header knows this one. The weights make a lost or swapped argument show. */
API(cuFutureCall, uint64_t *checksum, uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e,
    uint64_t f, uint64_t g, uint64_t h, uint64_t i)
{
    ENTER(BEFORE_INIT);
    REQUIRE(checksum);
    *checksum = a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i;
    return CUDA_SUCCESS;
}
