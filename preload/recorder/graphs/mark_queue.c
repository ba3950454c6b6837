/*
 * Keeps side marks from filling the driver's queue. A replay takes one of a connection's 1,021
 * entries whatever its size, but its marks take one each on theirs, and a full queue blocks the
 * host. That would hang a program whose replays wait for something that it does after them.
 */
#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/graphs/marks.h"

#define REPLAYS_MAX 1024

/* Once in a process. After that, a replay that finds no room runs unmarked at once. */
#define PATIENCE (500 * MILLISECOND)

static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct replay {
        struct position position;
        uint32_t entries;
    } replays[REPLAYS_MAX];
    uint32_t count;
    bool waited_in_vain;
} queued;

enum room { ROOM_FREE, ROOM_HELD_BY_OWN, ROOM_HELD_BY_OTHERS };

static bool has_finished(struct position position)
{
    return LOAD(page->streams[position.slot].number) != position.number ||
           queue_done(position.slot) >= position.index;
}

/* The driver chooses the connection, so all the marks of a context may be on one. */
static enum room look(const struct stream *stream, const struct mark_plan *plan)
{
    uint32_t own = plan->entries, all = plan->entries, kept = 0;
    pthread_mutex_lock(&queued.lock);
    for (uint32_t i = 0; i < queued.count; i++) {
        struct replay replay = queued.replays[i];
        if (has_finished(replay.position))
            continue;
        const struct stream *its = stream_in_slot(replay.position.slot);
        own += its == stream ? replay.entries : 0;
        all += LOAD(its->context) == stream->context ? replay.entries : 0;
        queued.replays[kept++] = replay;
    }
    queued.count = kept;
    pthread_mutex_unlock(&queued.lock);
    if (own > MARK_ENTRIES_MAX)
        return ROOM_HELD_BY_OWN;
    return all > MARK_ENTRIES_MAX || kept == REPLAYS_MAX ? ROOM_HELD_BY_OTHERS : ROOM_FREE;
}

/* No mark follows a stream's last replay, so only the driver can tell that it is over. */
static void ask_streams(const struct context *context)
{
    struct stream *stream;
    for (uint32_t i = 0; (stream = stream_in_slot(i)); i++)
        if (LOAD(stream->context) == context && marks_unconfirmed(stream))
            polls_ask(stream);
}

/* A loop that merely runs ahead of the GPU keeps its marks, and the GPU has work meanwhile. */
static enum room await_room(struct stream *stream, const struct mark_plan *plan)
{
    uint64_t since = now(), progress = 0;
    enum room room = look(stream, plan);
    for (unsigned tries = 0; room == ROOM_HELD_BY_OWN; tries++) {
        uint64_t latest = queue_done(stream_slot(stream)) << 32 | LOAD(plan->words.host[0]);
        if (latest != progress) {
            progress = latest;
            since = now();
        } else if (now() - since > PATIENCE) {
            STORE(queued.waited_in_vain, true);
        }
        if (LOAD(queued.waited_in_vain) || LOAD(page->header.faulted))
            break;
        back_off(tries);
        polls_ask(stream);
        room = look(stream, plan);
    }
    return room;
}

bool mark_queue_has_room(struct stream *stream, const struct mark_plan *plan)
{
    /* Deep mode is asked for in order to find the node, and its marks never fit a large graph. */
    if (plan->in_line || look(stream, plan) == ROOM_FREE)
        return true;
    if (plan->entries > MARK_ENTRIES_MAX)
        return false;
    ask_streams(stream->context);
    return await_room(stream, plan) == ROOM_FREE;
}

void mark_queue_add(struct position position, const struct mark_plan *plan)
{
    pthread_mutex_lock(&queued.lock);
    if (!plan->in_line && queued.count < REPLAYS_MAX)
        queued.replays[queued.count++] = (struct replay){position, plan->entries};
    pthread_mutex_unlock(&queued.lock);
}
