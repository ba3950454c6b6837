/* The program's own calls into CUPTI: those that take it, give it back, or often fail. */
#include <errno.h>
#include <stddef.h>

#include "preload/cupti_watcher_interface.h"
#include "preload/libraries/hook.h"

static void *watcher_cache;

static struct cupti_call describe(const struct hooked_call *call, enum cupti_use use)
{
    const struct dl_phdr_info *info = &call->copy->info;
    struct cupti_call seen = {
        use, call->symbol, call->copy->path, call->real, call->caller, info->dlpi_addr, 0};
    for (unsigned i = 0; i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == PT_LOAD)
            seen.size = info->dlpi_phdr[i].p_vaddr + info->dlpi_phdr[i].p_memsz;
    return seen;
}

/* The thread stays inside the recorder, so that CUPTI's driver calls are not the program's. */
static int watch(struct hooked_call *call, enum cupti_use use)
{
    int saved = errno;
    const struct cupti_watcher *watcher = hook_recorder_enter(CUPTI_WATCHER, &watcher_cache);
    struct cupti_call seen = describe(call, use);
    if (watcher)
        watcher->before(&seen);
    errno = saved;
    int result = hook_forward(call);
    if (watcher) {
        saved = errno;
        watcher->after(&seen, result);
        hook_recorder_leave();
        errno = saved;
    }
    return result;
}

/* For calls that run the program's callbacks, whose driver calls are its own. */
static int watch_failure(struct hooked_call *call)
{
    int result = hook_forward(call), saved = errno;
    const struct cupti_watcher *watcher =
        result ? hook_recorder_enter(CUPTI_WATCHER, &watcher_cache) : NULL;
    if (watcher) {
        struct cupti_call seen = describe(call, CUPTI_OTHER);
        watcher->after(&seen, result);
        hook_recorder_leave();
    }
    errno = saved;
    return result;
}

static int subscribes(struct hooked_call *call)
{
    return watch(call, CUPTI_SUBSCRIBES);
}

static int unsubscribes(struct hooked_call *call)
{
    return watch(call, CUPTI_UNSUBSCRIBES);
}

static int profiles(struct hooked_call *call)
{
    return watch(call, CUPTI_PROFILES);
}

static int finalises(struct hooked_call *call)
{
    return watch(call, CUPTI_FINALISES);
}

/* Profilers read the clock before they subscribe, and then at every call that they see. */
static int reads_clock(struct hooked_call *call)
{
    static uint64_t copies_seen;
    uint64_t bit = 1ULL << call->copy->serial % 64;
    if (this_thread.busy || __atomic_load_n(&copies_seen, __ATOMIC_RELAXED) & bit)
        return hook_forward(call);
    __atomic_fetch_or(&copies_seen, bit, __ATOMIC_RELAXED);
    return profiles(call);
}

static const struct hook hooks[] = {
    {"cuptiSubscribe*", subscribes},
    {"cuptiUnsubscribe", unsubscribes},
    {"cuptiFinalize", finalises},
    {"cuptiGetTimestamp", reads_clock},
    {"cuptiActivityEnable*", profiles},
    {"cuptiActivityRegister*", profiles},
    {"cuptiActivityConfigure*", profiles},
    {"cuptiActivitySetAttribute", profiles},
    {"cuptiActivityFlushPeriod", profiles},
    {"cuptiSetThreadIdType", profiles},
    {"cuptiEventGroupCreate", profiles},
    {"cuptiProfilerInitialize", profiles},
    {"cuptiRangeProfilerEnable", profiles},
    {"cuptiPCSamplingEnable", profiles},
    {"cuptiPmSamplingEnable", profiles},
    {"cuptiSassMetricsEnable", profiles},
    {"cuptiEnable*", watch_failure},
    {"cuptiActivityFlushAll", watch_failure},
    {"cuptiProfilerBeginSession", watch_failure},
    {0},
};

const struct hooked_library hooked_cupti = {.soname = "libcupti", .hooks = hooks};
