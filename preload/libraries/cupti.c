/* The program's own calls into CUPTI: those that take it, give it back, or often fail. */
#include <errno.h>
#include <stddef.h>

#include "preload/cupti_watcher_interface.h"
#include "preload/libraries/hook.h"

static void *watcher_cache;

static struct cupti_call describe(const struct hooked_call *call, enum cupti_use use)
{
    const struct hooked_function *function = call->function;
    const struct dl_phdr_info *info = &function->copy->info;
    struct cupti_call seen = {
        .use = use,
        .name = function->symbol,
        .path = function->copy->path,
        .function = function->original,
        .caller = call->caller,
        .start = info->dlpi_addr,
    };
    for (unsigned i = 0; i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == PT_LOAD)
            seen.size = info->dlpi_phdr[i].p_vaddr + info->dlpi_phdr[i].p_memsz;
    return seen;
}

/* The thread stays inside the recorder, so that CUPTI's driver calls are not the program's. */
static const struct cupti_watcher *before(const struct hooked_call *call, enum cupti_use use)
{
    int saved = errno;
    const struct cupti_watcher *watcher = hook_recorder_enter(CUPTI_WATCHER, &watcher_cache);
    struct cupti_call seen = describe(call, use);
    if (watcher)
        watcher->before(&seen);
    errno = saved;
    return watcher;
}

static int after(const struct cupti_watcher *watcher, const struct hooked_call *call,
                 enum cupti_use use, int result)
{
    if (watcher) {
        int saved = errno;
        struct cupti_call seen = describe(call, use);
        watcher->after(&seen, result);
        hook_recorder_leave();
        errno = saved;
    }
    return result;
}

/* cuptiSubscribe_v2 has one more parameter. */
static int subscribes(ANY_PARAMETERS)
{
    struct hooked_call call = HOOKED_CALL;
    const struct cupti_watcher *watcher = before(&call, CUPTI_SUBSCRIBES);
    return after(watcher, &call, CUPTI_SUBSCRIBES, ORIGINAL(call, subscribes)(ANY_ARGUMENTS));
}

static int unsubscribes(void *subscriber)
{
    struct hooked_call call = HOOKED_CALL;
    const struct cupti_watcher *watcher = before(&call, CUPTI_UNSUBSCRIBES);
    return after(watcher, &call, CUPTI_UNSUBSCRIBES, ORIGINAL(call, unsubscribes)(subscriber));
}

static int finalises(void)
{
    struct hooked_call call = HOOKED_CALL;
    const struct cupti_watcher *watcher = before(&call, CUPTI_FINALISES);
    return after(watcher, &call, CUPTI_FINALISES, ORIGINAL(call, finalises)());
}

static int profiles(ANY_PARAMETERS)
{
    struct hooked_call call = HOOKED_CALL;
    const struct cupti_watcher *watcher = before(&call, CUPTI_PROFILES);
    return after(watcher, &call, CUPTI_PROFILES, ORIGINAL(call, profiles)(ANY_ARGUMENTS));
}

/* Profilers read the clock before they subscribe, and then at every call that they see. */
static int reads_clock(uint64_t *time)
{
    static uint64_t copies_seen;
    struct hooked_call call = HOOKED_CALL;
    uint64_t bit = 1ULL << call.function->copy->serial % 64;
    const struct cupti_watcher *watcher = NULL;
    if (!this_thread.busy && !(__atomic_load_n(&copies_seen, __ATOMIC_RELAXED) & bit)) {
        __atomic_fetch_or(&copies_seen, bit, __ATOMIC_RELAXED);
        watcher = before(&call, CUPTI_PROFILES);
    }
    return after(watcher, &call, CUPTI_PROFILES, ORIGINAL(call, reads_clock)(time));
}

/* For calls that run the program's callbacks, whose driver calls are its own. */
static int watch_failure(ANY_PARAMETERS)
{
    struct hooked_call call = HOOKED_CALL;
    int result = ORIGINAL(call, watch_failure)(ANY_ARGUMENTS), saved = errno;
    const struct cupti_watcher *watcher =
        result ? hook_recorder_enter(CUPTI_WATCHER, &watcher_cache) : NULL;
    errno = saved;
    return after(watcher, &call, CUPTI_OTHER, result);
}

/* clang-format off */
HOOK_LIBRARY("libcupti",
    HOOK("cuptiSubscribe*", subscribes),
    HOOK("cuptiUnsubscribe", unsubscribes),
    HOOK("cuptiFinalize", finalises),
    HOOK("cuptiGetTimestamp", reads_clock),
    HOOK("cuptiActivityEnable*", profiles),
    HOOK("cuptiActivityRegister*", profiles),
    HOOK("cuptiActivityConfigure*", profiles),
    HOOK("cuptiActivitySetAttribute", profiles),
    HOOK("cuptiActivityFlushPeriod", profiles),
    HOOK("cuptiSetThreadIdType", profiles),
    HOOK("cuptiEventGroupCreate", profiles),
    HOOK("cuptiProfilerInitialize", profiles),
    HOOK("cuptiRangeProfilerEnable", profiles),
    HOOK("cuptiPCSamplingEnable", profiles),
    HOOK("cuptiPmSamplingEnable", profiles),
    HOOK("cuptiSassMetricsEnable", profiles),
    HOOK("cuptiEnable*", watch_failure),
    HOOK("cuptiActivityFlushAll", watch_failure),
    HOOK("cuptiProfilerBeginSession", watch_failure));
/* clang-format on */
