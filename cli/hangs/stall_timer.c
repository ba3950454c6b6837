#include "cli/hangs/stall_timer.h"

#include "analyzer/model/stall.h"

/* Sixteen launches between two marks get two seconds. */
#define PATIENCE SECOND
#define PATIENCE_PER_OP (SECOND / 8)
/* The stalled work may be waiting its turn, or for a peer that is still at work. */
#define PATIENCE_BESIDE_PROGRESS (10 * SECOND)
/* A call can be slow for reasons of its own. */
#define PATIENCE_ON_HOST (10 * SECOND)
/* A thread that has not polled for this long has stopped waiting. */
#define POLL_PAUSE (2 * SECOND)

/* About how many ops a stream holds, so any older ones have finished. */
enum { DRIVER_QUEUE = 1024 };

struct stall_timer *stall_timer_create(void)
{
    struct stall_timer *timer = g_new0(struct stall_timer, 1);
    timer->streams = g_array_new(FALSE, TRUE, sizeof(struct stream_watch));
    return timer;
}

void stall_timer_destroy(struct stall_timer *timer)
{
    g_array_unref(timer->streams);
    g_free(timer);
}

static struct stream_watch *stream_at(const struct stall_timer *timer, size_t slot)
{
    return &g_array_index(timer->streams, struct stream_watch, slot);
}

/* Returns a time before which none of the work that has newly finished was queued. */
static uint64_t look_at_stream(struct stall_timer *timer, const struct page *page, size_t slot,
                               uint64_t now)
{
    struct stream_progress stream = page_stream_progress(page, slot);
    struct stream_watch *watch = stream_at(timer, slot);
    uint64_t done = stream.done;
    if (watch->number != stream.number)
        *watch = (struct stream_watch){
            .number = stream.number, .floor = timer->looked, .fence_time = timer->looked};

    bool moved = done != watch->done, unlanded = stream.marked;
    uint64_t floor = moved ? watch->floor : UINT64_MAX;
    /* Without marks, all that shows of a busy stream is that it takes more work. */
    if (moved || (!unlanded && stream.queued != watch->queued))
        timer->active = now;
    if (moved)
        watch->moved = now;
    if (moved || !unlanded || !watch->unlanded)
        watch->unlanded = unlanded ? now : 0;
    if (done >= watch->fence) {
        watch->floor = done >= stream.queued ? now : watch->fence_time;
        watch->fence = stream.queued;
        watch->fence_time = now;
    }
    watch->mark = stream.mark;
    watch->span = stream.span;
    watch->counted = stream.counted;
    watch->done = done;
    watch->queued = stream.queued;
    return floor;
}

/* Work that was queued after a wait began is none that it waits for. */
static void look_at_waiter(struct waiter_watch *watch, struct waiter_watch seen, uint64_t last_sign,
                           uint64_t finished_floor, uint64_t now)
{
    if (watch->call != seen.call || watch->thread != seen.thread || watch->stream != seen.stream) {
        *watch = seen;
        watch->since = seen.began;
    }
    if (finished_floor <= watch->began)
        watch->since = now;
    watch->length = watch->call && last_sign > watch->since ? last_sign - watch->since : 0;
}

static void look_at_waiters(struct stall_timer *timer, const struct page *page,
                            uint64_t finished_floor, uint64_t now)
{
    for (size_t i = 0; i < PAGE_THREADS; i++) {
        struct page_call call = page_thread_call(page, i);
        struct waiter_watch seen = {0};
        /* A call that the last look did not see began after it, whatever its clock says. */
        if (call.since)
            seen = (struct waiter_watch){call.thread,
                                         call.stream,
                                         call.since,
                                         .began = CLAMP(call.since, timer->looked, now),
                                         .on_host = call_waiting(call.name) == WAITING_NOT,
                                         .compiles = call_may_compile(call.name)};
        look_at_waiter(&timer->waiters[i], seen, now, finished_floor, now);
    }
    const struct page_nccl *nccl = &page->header.nccl;
    look_at_waiter(&timer->waiters[WAITER_NCCL],
                   (struct waiter_watch){.call = nccl->in_calls ? nccl->changed : 0,
                                         .began = CLAMP(nccl->changed, timer->looked, now),
                                         .on_host = true},
                   now, finished_floor, now);
    const struct page_poll *poll = &page->header.poll;
    struct waiter_watch seen = {0};
    for (size_t slot = 0; poll->stream && slot < timer->streams->len; slot++)
        if (stream_at(timer, slot)->number == poll->stream &&
            stream_at(timer, slot)->done < poll->index && poll->time + POLL_PAUSE > now)
            seen = (struct waiter_watch){poll->thread, poll->stream, poll->index,
                                         .began = CLAMP(poll->time, timer->looked, now)};
    look_at_waiter(&timer->waiters[WAITER_POLLING], seen, MIN(poll->time, now), finished_floor,
                   now);
}

static uint64_t longest_wait(const struct stall_timer *timer, const struct stream_watch *stream)
{
    uint64_t longest = 0;
    for (const struct waiter_watch *each = timer->waiters; each < timer->waiters + WAITERS; each++)
        if (each->call && !each->on_host && (!each->stream || each->stream == stream->number))
            longest = MAX(longest, each->length);
    return longest;
}

static uint64_t ops_to_next_mark(const struct stream_watch *stream)
{
    uint64_t unconfirmed = stream->queued - stream->done;
    return MIN(unconfirmed, stream->unlanded ? MAX(stream->span, 1) : DRIVER_QUEUE);
}

static void measure_on_host(struct stall_timer *timer, uint64_t now)
{
    timer->compiles = false;
    for (const struct waiter_watch *each = timer->waiters; each < timer->waiters + WAITERS;
         each++) {
        uint64_t length = MIN(each->length, now - timer->active);
        if (length < SECOND)
            continue;
        timer->on_host = timer->awaited = true;
        timer->compiles |= each->compiles;
        timer->length = MAX(timer->length, length);
    }
}

static void measure(struct stall_timer *timer, uint64_t now)
{
    uint64_t waited = 0, unlanded = 0;
    timer->pending = false;
    timer->unmarked = 0;
    for (size_t slot = 0; slot < timer->streams->len; slot++) {
        const struct stream_watch *stream = stream_at(timer, slot);
        if (!stream->number || stream->done >= stream->queued)
            continue;
        timer->pending = true;
        uint64_t wait = MIN(longest_wait(timer, stream), now - stream->moved);
        waited = MAX(waited, wait);
        if (stream->unlanded)
            unlanded = MAX(unlanded, now - MAX(stream->unlanded, timer->active));
        /* A wait may depend on any stream, through events. */
        timer->unmarked = MAX(timer->unmarked, ops_to_next_mark(stream));
    }
    timer->length = MAX(waited, unlanded);
    /* A launch or a call of NCCL's that is held up shows a wait as well as a sync does. */
    for (const struct waiter_watch *each = timer->waiters; each < timer->waiters + WAITERS; each++)
        waited = unlanded ? MAX(waited, each->length) : waited;
    timer->awaited = waited && waited >= timer->length / 2;
    timer->on_host = false;
    if (!timer->length)
        measure_on_host(timer, now);
}

void stall_timer_look(struct stall_timer *timer, const struct page *page, uint64_t now)
{
    size_t used = PAGE_STREAMS;
    while (used > timer->streams->len && !page_stream_progress(page, used - 1).number)
        used--;
    g_array_set_size(timer->streams, used);

    uint64_t finished_floor = UINT64_MAX, before = timer->on_host ? 0 : timer->length;
    for (size_t slot = 0; slot < used; slot++) {
        uint64_t floor = look_at_stream(timer, page, slot, now);
        finished_floor = MIN(finished_floor, floor);
    }
    look_at_waiters(timer, page, finished_floor, now);
    measure(timer, now);
    if (timer->length < before && finished_floor != UINT64_MAX)
        timer->usual = MAX(timer->usual, before);
    timer->looked = now;
}

static void shift(uint64_t *time, uint64_t by)
{
    *time += *time ? by : 0;
}

void stall_timer_skip_to(struct stall_timer *timer, uint64_t time)
{
    uint64_t by = time - timer->looked;
    for (size_t slot = 0; slot < timer->streams->len; slot++) {
        shift(&stream_at(timer, slot)->unlanded, by);
        shift(&stream_at(timer, slot)->moved, by);
    }
    for (size_t i = 0; i < WAITERS; i++)
        shift(&timer->waiters[i].since, by);
    shift(&timer->active, by);
    timer->looked = time;
}

uint64_t stall_timer_patience(const struct stall_timer *timer, bool others_progress)
{
    if (timer->on_host)
        return PATIENCE_ON_HOST;
    uint64_t patience = others_progress ? PATIENCE_BESIDE_PROGRESS : PATIENCE;
    patience = MAX(patience, timer->unmarked * PATIENCE_PER_OP);
    return MAX(patience, 2 * timer->usual);
}

uint64_t stall_timer_limit(const struct stall_timer *timer, uint64_t timeout)
{
    if (timer->on_host)
        return timer->compiles ? UINT64_MAX : MAX(timeout, PATIENCE_ON_HOST);
    return MAX(timeout, timer->unmarked * MIN(timeout, PATIENCE_PER_OP));
}
