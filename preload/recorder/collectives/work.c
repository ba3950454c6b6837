/* Ties each group of calls to the op on its stream with which it ends. */
#include <stdlib.h>

#include "preload/recorder/collectives/collectives.h"
#include "preload/recorder/gpu/gpu.h"

#define WORK_MAX (WORK_CHUNKS * WORK_PER_CHUNK)
#define TRANSFERS_PER_GROUP 64
#define PLACES_TRIED 8

static PER_PROCESS struct {
    uint32_t next;
    uint64_t last_time;
    bool given_up[WORK_MAX];
} ring;

bool group_add(struct group **group, struct member_call call)
{
    struct group *grown = *group;
    if (!grown || grown->count == grown->capacity) {
        uint32_t count = grown ? grown->count : 0, capacity = 2 * count + 1;
        if (!(grown = realloc(grown, sizeof *grown + capacity * sizeof call))) {
            report_full_table("NCCL calls");
            return false;
        }
        *grown = (struct group){.count = count, .capacity = capacity};
    }
    grown->calls[grown->count++] = call;
    *group = grown;
    return true;
}

static struct nccl_work *work_at(uint32_t place, bool create)
{
    struct nccl_directory *directory = collectives_directory();
    uint32_t *number = directory ? &directory->work[place / WORK_PER_CHUNK] : NULL;
    struct nccl_work *chunk = number && (*number || create) ? collectives_chunk(number) : NULL;
    return chunk ? &chunk[place % WORK_PER_CHUNK] : NULL;
}

static bool is_unfinished(const struct nccl_work *work)
{
    if (work->state != WORK_QUEUED)
        return work->state == WORK_IN_CALL;
    return LOAD(page->streams[work->slot].number) == work->stream &&
           queue_done(work->slot) < work->index;
}

/* Unfinished work is passed over, since the oldest is the one that may be stuck. */
static struct nccl_work *take_work(void)
{
    for (unsigned tried = 1; tried <= WORK_MAX; tried++) {
        uint32_t place = ring.next;
        ring.next = (place + 1) % WORK_MAX;
        struct nccl_work *work = work_at(place, true);
        if (!work)
            return NULL;
        if (tried < PLACES_TRIED ? !is_unfinished(work) : work->state != WORK_IN_CALL) {
            ring.given_up[place] = false;
            STORE(work->state, WORK_OVER);
            return work;
        }
    }
    return NULL;
}

static void add_work(struct member_call *call, uint64_t time)
{
    const struct logged_call *logged = &call->logged;
    if (!(call->work = take_work()))
        return;
    *call->work = (struct nccl_work){.time = time,
                                     .sequence = logged->sequence,
                                     .calls = 1,
                                     .communicator = logged->communicator,
                                     .stack = logged->stack,
                                     .peer = logged->peer,
                                     .function = logged->function};
    STORE(call->work->state, WORK_IN_CALL);
    page->header.nccl.in_calls++;
}

void group_begin(struct group *group)
{
    uint64_t time = now();
    struct nccl_work *collectives = NULL;
    unsigned transfers = 0;
    pthread_mutex_lock(&collectives_lock);
    time = ring.last_time = time > ring.last_time ? time : ring.last_time + 1;
    for (struct member_call *call = group->calls; call < group->calls + group->count; call++) {
        unsigned function = call->logged.function;
        call->work = NULL;
        if (nccl_is_collective(function) || nccl_is_transfer(function))
            log_append(&call->logged);
        if (nccl_is_collective(function) && collectives &&
            collectives->communicator == call->logged.communicator) {
            collectives->calls++;
            continue;
        }
        if (nccl_is_transfer(function) && ++transfers > TRANSFERS_PER_GROUP &&
            call->communicator == call[-1].communicator)
            continue;
        add_work(call, time);
        if (nccl_is_collective(function))
            collectives = call->work;
    }
    STORE(page->header.nccl.changed, time);
    pthread_mutex_unlock(&collectives_lock);
}

static struct position end_of_stream(CUstream handle)
{
    struct record record = {
        .api = &api_table[API_cuEventRecord], .entry = API_cuEventRecord, .has_stack = true};
    struct stream *stream = stream_acquire(&record, handle);
    if (!stream)
        return (struct position){0};
    struct position end = queue_end(stream);
    stream_release(stream);
    return end;
}

static void settle(struct member_call *call, struct position at)
{
    pthread_mutex_lock(&collectives_lock);
    call->work->stream = at.number;
    call->work->slot = (uint16_t)at.slot;
    call->work->index = at.index;
    STORE(call->work->state, at.number ? WORK_QUEUED : WORK_OVER);
    page->header.nccl.in_calls--;
    pthread_mutex_unlock(&collectives_lock);
    call->work = NULL;
}

/* NCCL makes every stream of a group wait for its kernel, so the stream's newest op will do. */
void group_queued(struct group *group, const struct communicator *only, const struct position *at)
{
    const struct member_call *asked = NULL;
    struct position end = at ? *at : (struct position){0};
    for (struct member_call *call = group->calls; call < group->calls + group->count; call++) {
        if (!call->work || (only && call->communicator != only))
            continue;
        unsigned function = call->logged.function;
        bool on_gpu = function < NCCL_CommSplit || nccl_is_transfer(function);
        if (on_gpu && !at && (!asked || asked->stream != call->stream))
            end = end_of_stream((asked = call)->stream);
        settle(call, on_gpu ? end : (struct position){0});
    }
    STORE(page->header.nccl.changed, now());
}

static void emit_given_up(const struct nccl_work *work)
{
    EMIT(nccl_given_up, .communicator = work->communicator, .function = work->function,
         .peer = work->peer, .sequence = work->sequence, .calls = work->calls, .began = work->time,
         .stream = work->stream, .index = work->index, .stack = work->stack);
}

void group_failed(struct group *group, const struct communicator *only, bool refused)
{
    for (uint32_t i = group->count; i-- > 0;) {
        struct member_call *call = &group->calls[i];
        if (only && call->communicator != only)
            continue;
        if (refused) {
            pthread_mutex_lock(&collectives_lock);
            log_withdraw(&call->logged);
            pthread_mutex_unlock(&collectives_lock);
        } else if (call->work) {
            emit_given_up(call->work);
        }
        if (call->work)
            settle(call, (struct position){0});
    }
    STORE(page->header.nccl.changed, now());
}

static bool copy_if_unfinished(uint32_t place, struct nccl_work *copy, bool give_up)
{
    pthread_mutex_lock(&collectives_lock);
    const struct nccl_work *work = work_at(place, false);
    bool unfinished = work && !ring.given_up[place] && is_unfinished(work);
    if (unfinished)
        *copy = *work;
    ring.given_up[place] |= unfinished && give_up;
    pthread_mutex_unlock(&collectives_lock);
    return unfinished;
}

/* Other communicators' work is listed too, as it may be queued behind this one's. */
void work_give_up(const struct communicator *communicator)
{
    struct nccl_work work;
    uint32_t asked = 0;
    bool any = false;
    for (uint32_t place = 0; place < WORK_MAX; place++) {
        if (!copy_if_unfinished(place, &work, false))
            continue;
        if (work.stream && work.stream != asked) {
            polls_ask(stream_in_slot(work.slot));
            queue_refresh(stream_in_slot(work.slot));
        }
        asked = work.stream;
        any |=
            work.communicator == communicator->facts.id && copy_if_unfinished(place, &work, false);
    }
    for (uint32_t place = 0; any && place < WORK_MAX; place++)
        if (copy_if_unfinished(place, &work, true))
            emit_given_up(&work);
}
