/*
 * Asks the driver, without waiting, whether streams whose last op has no counter have finished. One
 * that finished long ago would otherwise be a suspect for another stream's fault.
 */
#include <sched.h>

#include "preload/recorder/gpu/gpu.h"

#define POLL_INTERVAL (200 * MICROSECOND)

/* This many streams that together get an op every few microseconds, for some time, are a burst. */
#define BURST_STREAMS 4
#define BURST_PACE (5 * MICROSECOND)
#define BURST_ROUNDS 8
#define BURST_AFTERMATH (5 * POLL_INTERVAL)

static PER_PROCESS struct {
    uint64_t next_time, burst_until;
    uint32_t bursty_rounds;
    const struct stream *alone; /* no other has been given work since all was confirmed */
    int suspensions, running;
} polls;

/* A query would invalidate a capture, and must not be made on a stream that is being destroyed. */
void polls_suspend(void)
{
    ADD(polls.suspensions, 1);
    uint64_t deadline = now() + SECOND;
    while (__atomic_load_n(&polls.running, __ATOMIC_SEQ_CST) && now() < deadline)
        sched_yield();
}

void polls_resume(void)
{
    ADD(polls.suspensions, -1);
}

static bool has_unmarked_work(const struct stream *stream)
{
    uint64_t last_faultable = LOAD(stream->slot->last_faultable);
    return last_faultable > LOAD(stream->last_mark) &&
           last_faultable > LOAD(stream->slot->confirmed) &&
           !(last_faultable == LOAD(stream->last_counted) && counters_trusted(page));
}

/* A destroyed stream runs on. An event can still be asked, and unlike a mark holds nothing up. */
void polls_follow_destroyed(struct stream *stream)
{
    CUevent event;
    if (!has_unmarked_work(stream) ||
        DRIVER(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS)
        return;
    if (DRIVER(cuEventRecord, event, stream->handle) != CUDA_SUCCESS) {
        DRIVER(cuEventDestroy_v2, event);
        return;
    }
    STORE(stream->last_event, event);
    STORE(polls.next_time, 0);
}

/* The event is taken meanwhile, so that no other thread destroys it. */
static void query_last_event(struct stream *stream)
{
    CUevent event = __atomic_exchange_n(&stream->last_event, NULL, __ATOMIC_ACQUIRE);
    if (!event || LOAD(stream->context->closing) || LOAD(stream->context->ended))
        return;
    if (DRIVER(cuEventQuery, event) != CUDA_SUCCESS) {
        STORE(stream->last_event, event);
        return;
    }
    queue_confirm(queue_end(stream));
    DRIVER(cuEventDestroy_v2, event);
}

static void query(struct stream *stream, uint64_t key)
{
    struct position end = queue_end(stream);
    unsigned long long id;
    query_last_event(stream);
    /* A default stream's handle means another stream in another thread or context. */
    if (!LOAD(stream->destroyed) && DRIVER(cuStreamGetId, stream->handle, &id) == CUDA_SUCCESS &&
        DRIVER_KEY(id) == key && DRIVER(cuStreamQuery, stream->handle) == CUDA_SUCCESS)
        queue_confirm(end);
}

/* In the relaxed mode, a query harms only a capture of the very stream. */
static COLD void query_unless_captured(struct stream *stream, uint64_t key)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    CUstreamCaptureStatus status;
    DRIVER(cuThreadExchangeStreamCaptureMode, &mode);
    if (LOAD(stream->destroyed) ||
        (DRIVER(cuStreamIsCapturing, stream->handle, &status) == CUDA_SUCCESS &&
         status == CU_STREAM_CAPTURE_STATUS_NONE))
        query(stream, key);
    DRIVER(cuThreadExchangeStreamCaptureMode, &mode);
}

void polls_ask(struct stream *stream)
{
    uint64_t key = LOAD(stream->key);
    if (!(has_unmarked_work(stream) || LOAD(stream->last_event)) || !LOAD(stream->handle) ||
        !stream_hold(stream, key))
        return;
    ADD(polls.running, 1);
    if (!__atomic_load_n(&polls.suspensions, __ATOMIC_SEQ_CST))
        (captures_may_be_hidden() ? query_unless_captured : query)(stream, key);
    ADD(polls.running, -1);
    stream_release(stream);
}

/*
 * Marks would then halve what the GPU gets through, and each stream has a suspect of its own
 * anyway, so no mark could single one out.
 */
bool polls_see_burst(uint64_t time)
{
    return time < LOAD(polls.burst_until);
}

static COLD void run_round(const struct context *context, const struct stream *except,
                           uint64_t time, uint64_t elapsed)
{
    uint64_t ops = 0;
    uint32_t busy = 0;
    bool alone = except;
    struct stream *stream;
    for (uint32_t i = 0; (stream = stream_in_slot(i)); i++) {
        if (LOAD(stream->context) != context)
            continue;
        uint64_t returned = LOAD(stream->last_issued), before = LOAD(stream->polled_at);
        uint64_t added = before && returned > before ? returned - before : 0;
        STORE(stream->polled_at, returned);
        ops += added;
        busy += added > 0;
        if (stream != except && !(except && added && polls_see_burst(time)))
            polls_ask(stream);
        alone = alone &&
                (stream == except || !(added || LOAD(stream->users) || has_unmarked_work(stream)));
    }
    STORE(polls.alone, alone ? except : NULL);
    bool bursty =
        busy >= BURST_STREAMS && elapsed < ops * BURST_PACE && preload->settings.mode != MODE_DEEP;
    if (!bursty)
        STORE(polls.bursty_rounds, 0);
    else if (ADD(polls.bursty_rounds, 1) >= BURST_ROUNDS || polls_see_burst(time))
        STORE(polls.burst_until, time + BURST_AFTERMATH);
}

bool polls_due(const struct stream *except, uint64_t time)
{
    const struct stream *alone = LOAD(polls.alone);
    return alone != except && (alone || time >= LOAD(polls.next_time));
}

HOT void polls_run(const struct context *context, const struct stream *except, uint64_t time)
{
    const struct stream *alone = LOAD(polls.alone);
    if (alone && alone == except)
        return;
    if (alone && except)
        STORE(polls.alone, NULL);
    uint64_t due = LOAD(polls.next_time);
    if (time < due)
        return;
    STORE(polls.next_time, time + POLL_INTERVAL);
    run_round(context, except, time, time + POLL_INTERVAL - due);
}
