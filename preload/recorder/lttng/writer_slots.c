/* Gives each thread that writes events a slot in the session's shared state. */
#include <errno.h>
#include <unistd.h>

#include "format/host/old_glibc.h"
#include "preload/recorder/lttng/ust_attach.h"

__thread struct session_state_writer *this_writer;
static __thread bool found_no_place;

static void forget_place(void)
{
    this_writer = NULL;
    found_no_place = false;
}

void writers_watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_place);
}

static bool take(struct session_state_writer *writer)
{
    if (session_state_writer_lives(writer))
        return false;
    int result = pthread_mutex_trylock(&writer->life);
    if (result != EOWNERDEAD)
        return result == 0;
    pthread_mutex_consistent(&writer->life);
    if (SESSION_GET(writer->writing))
        __atomic_add_fetch(&session_state->torn, 1, __ATOMIC_SEQ_CST);
    writer->buffer = 0;
    SESSION_SET(writer->writing, 0);
    SESSION_SET(writer->written, SESSION_GET(writer->written) + 1);
    return true;
}

static struct session_state_writer *find_place(void)
{
    for (uint32_t i = 0; i < SESSION_WRITERS; i++) {
        if (!take(&session_state->writers[i]))
            continue;
        /* Others read the owner from the mutex, whose layout is glibc's own business. */
        if (session_state_writer_owner(&session_state->writers[i]) != gettid()) {
            pthread_mutex_unlock(&session_state->writers[i].life);
            return NULL;
        }
        uint32_t count = SESSION_GET(session_state->writer_count);
        while (count <= i &&
               !__atomic_compare_exchange_n(&session_state->writer_count, &count, i + 1, true,
                                            __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
            continue;
        return &session_state->writers[i];
    }
    return NULL;
}

static bool claim(unsigned buffer)
{
    uint32_t *word = &session_state->claims[buffer].writer, holder = SESSION_GET(*word);
    if (holder) {
        const struct session_state_writer *other =
            &session_state->writers[(holder - 1) % SESSION_WRITERS];
        if (session_state_writer_lives(other) && SESSION_GET(other->writing))
            return false;
    }
    return __atomic_compare_exchange_n(word, &holder, this_writer - session_state->writers + 1,
                                       false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

/*
 * From LTTng 2.15 on, a writer that meets another in a buffer closes the packet and starts a new
 * one, so two busy threads would use up the buffer in microseconds. Any free one is better. If
 * none comes free within an event's time, their holders are not running.
 */
unsigned writer_claim_buffer(unsigned wanted)
{
    enum { TRIES = 256 };
    unsigned count = session_state->claimable;
    if (!count || !this_writer || this_writer->buffer)
        return wanted;
    for (unsigned i = 0; i < TRIES; i++) {
        unsigned buffer = (wanted + i) % count;
        if (claim(buffer)) {
            this_writer->buffer = buffer + 1;
            return buffer;
        }
    }
    return wanted;
}

bool writer_begin_slowly(void)
{
    if (!session_state || SESSION_GET(session_state->stopping))
        return false;
    if (!found_no_place)
        found_no_place = !(this_writer = find_place());
    __atomic_add_fetch(this_writer ? &this_writer->writing : &session_state->unlisted_writing, 1,
                       __ATOMIC_SEQ_CST);
    return true;
}
