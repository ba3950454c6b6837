/* Takes one snapshot for each fault, however many calls and contexts go on to report it. */
#include "preload/recorder/faults/sticky_error.h"
#include "preload/recorder/gpu/gpu.h"

/* For a program that faults and resets in a loop. The rest are counted. */
#define FAULTS_DESCRIBED 256

static PER_PROCESS struct {
    pthread_mutex_t lock;
    int last_code;
    uint64_t count;
} failures;

void failure_lock(void)
{
    pthread_mutex_lock(&failures.lock);
}

void failure_unlock(void)
{
    pthread_mutex_unlock(&failures.lock);
}

CUresult failure_of(const struct context *context)
{
    CUstreamCaptureStatus status;
    CUcontext popped;
    if (DRIVER(cuCtxPushCurrent_v2, context->handle) != CUDA_SUCCESS)
        return CUDA_ERROR_INVALID_CONTEXT;
    CUresult result = DRIVER(cuStreamIsCapturing, CU_STREAM_LEGACY, &status);
    DRIVER(cuCtxPopCurrent_v2, &popped);
    return result;
}

static uint64_t device_bit(const struct context *context)
{
    return 1ULL << (context->device & 63);
}

/* A fault ends every context of the process on its GPU, and the call may have been for any GPU. */
static uint64_t failed_devices(void)
{
    uint64_t devices = 0, all = 0;
    for (const struct context *each = contexts_first(); each; each = LOAD(each->next))
        all |= LOAD(each->failure) ? 0 : device_bit(each);
    if (!(all & (all - 1)) && !failures.last_code)
        return all;
    for (const struct context *each = contexts_first(); each; each = LOAD(each->next))
        if (!LOAD(each->failure) && !LOAD(each->closing) && api_error_is_sticky(failure_of(each)))
            devices |= device_bit(each);
    return devices || failures.last_code ? devices : all;
}

static bool is_newly_failed(const struct context *context, const void *devices)
{
    return !LOAD(context->failure) && (!LOAD(context->ended) || LOAD(context->abandoned)) &&
           (device_bit(context) & *(const uint64_t *)devices);
}

static bool is_still_failed_with(int code)
{
    for (const struct context *each = contexts_first(); each; each = LOAD(each->next))
        if (LOAD(each->failure) == code)
            return true;
    return false;
}

void failure_noticed(enum snapshot_reason reason, int code, struct context *context,
                     struct record *record, uint32_t error)
{
    if (context && LOAD(context->failure))
        return;
    uint64_t devices = failed_devices();
    if (!devices && failures.last_code)
        return;
    if (!is_still_failed_with(code) && ++failures.count <= FAULTS_DESCRIBED) {
        contexts_describe_late();
        struct event_snapshot facts = {
            .reason = reason,
            .code = code,
            .error = error,
            .context = context ? context->id : 0,
            .stack = record ? record_stack(record) : 0,
        };
        STORE(page->header.failed, snapshot_write(&facts, 0, is_newly_failed, &devices));
    }
    if (failures.count > FAULTS_DESCRIBED)
        report_full_table("faults");
    failures.last_code = code;
    for (struct context *each = contexts_first(); each; each = LOAD(each->next))
        if (is_newly_failed(each, &devices))
            STORE(each->failure, code);
}

/* On one of the driver's threads, which may hold its locks, so the driver is not asked anything. */
void failure_aborts(void)
{
    uint64_t every_device = UINT64_MAX;
    if (!process_is_this_one() || !lock_by(&failures.lock, now() + SECOND))
        return;
    if (!failures.last_code) {
        struct event_snapshot facts = {.reason = SNAPSHOT_ABORT};
        STORE(page->header.failed, snapshot_write(&facts, 0, is_newly_failed, &every_device));
    }
    failure_unlock();
}
