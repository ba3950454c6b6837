/* Passes on CUPTI's records of when each kernel ran. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "cupti_tracer/tracer.h"

#define BUFFER_SIZE ((size_t)1 << 20)

static bool started;
static uint64_t clock_offset;

static void give_buffer(uint8_t **buffer, size_t *size, size_t *most_records)
{
    *buffer = malloc(BUFFER_SIZE);
    *size = *buffer ? BUFFER_SIZE : 0;
    *most_records = 0;
}

static void take_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
    (void)context, (void)stream, (void)size;
    struct kernel_record *record = NULL;
    /* A kernel that had not finished at a flush or a fault has no end. */
    while (used && cupti.ActivityGetNextRecord(buffer, used, &record) == 0)
        if (record->kind == ACTIVITY_KERNEL && record->start && record->end >= record->start)
            host->kernel_time(&(struct event_kernel_time){
                .name = record->name,
                .start = record->start + clock_offset,
                .end = record->end + clock_offset,
                .device = record->device,
                .driver_stream = record->stream,
            });
    free(buffer);
}

/* CUPTI would take our clock, but then keep it for a profiler that comes after us. */
static int compare_clocks(void)
{
    uint64_t theirs = 0;
    struct timespec ours;
    int result = cupti.GetTimestamp(&theirs);
    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &ours); /* libfaketime shifts the function */
    clock_offset = (uint64_t)ours.tv_sec * 1000000000 + (uint64_t)ours.tv_nsec - theirs;
    return result;
}

int times_start(const char **call)
{
    *call = "cuptiGetTimestamp";
    int result = compare_clocks();
    if (result)
        return result;
    *call = "cuptiActivityRegisterCallbacks";
    result = cupti.ActivityRegisterCallbacks(give_buffer, take_buffer);
    if (result)
        return result;
    *call = "cuptiActivityEnable";
    result = cupti.ActivityEnable(ACTIVITY_KERNEL);
    started = result == 0;
    return result;
}

void times_flush(void)
{
    if (started)
        cupti.ActivityFlushAll(FLUSH_FORCED);
}

void times_stop(void)
{
    if (started)
        cupti.ActivityDisable(ACTIVITY_KERNEL);
    times_flush();
    started = false;
}
