#include "cli/lttng/shim/stall.h"

#include "cli/lttng/shim/shim.h"

#include <time.h>

enum {
    SETTLE_MS = 5,
    /* At the end another thread closes packets too, and a stopped writer is not waited for. */
    FINAL_SETTLE_MS = 50,
    PATIENCE_MS = 500,
};

uint64_t now_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_nsec / 1000000;
}

bool stall_is_possible(void)
{
    return SESSION_GET(session_state->stopping) || session_state_shows_torn_event(session_state);
}

void stall_begin(struct stall *stall)
{
    stall->since = now_ms();
    for (uint32_t i = 0, count = session_state_writer_count(session_state); i < count; i++) {
        stall->written[i] = SESSION_GET(session_state->writers[i].written);
        stall->was_writing[i] = SESSION_GET(session_state->writers[i].writing);
    }
}

static bool writers_have_left(const struct stall *stall)
{
    for (uint32_t i = 0, count = session_state_writer_count(session_state); i < count; i++) {
        const struct session_state_writer *writer = &session_state->writers[i];
        if (stall->was_writing[i] && SESSION_GET(writer->written) == stall->written[i] &&
            session_state_writer_lives(writer))
            return false;
    }
    return !SESSION_GET(session_state->unlisted_writing);
}

bool stall_is_overdue(const struct stall *stall)
{
    return now_ms() - stall->since >= PATIENCE_MS;
}

bool stall_is_final(const struct stall *stall)
{
    bool stopping = SESSION_GET(session_state->stopping);
    return (now_ms() - stall->since >= (stopping ? FINAL_SETTLE_MS : SETTLE_MS) &&
            writers_have_left(stall)) ||
           (stopping && stall_is_overdue(stall));
}

void stall_end_round(bool stalled)
{
    SESSION_SET(session_state->stalled, stalled);
    SESSION_SET(session_state->rounds, session_state->rounds + 1);
}
