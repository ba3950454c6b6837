/* Finds each thread that writes events its place on the board. */
#include <errno.h>

#include "preload/recorder/attach.h"

__thread struct board_writer *this_writer;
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

static bool take(struct board_writer *writer)
{
    if (board_writer_lives(writer))
        return false;
    int result = pthread_mutex_trylock(&writer->life);
    if (result != EOWNERDEAD)
        return result == 0;
    pthread_mutex_consistent(&writer->life);
    if (BOARD_GET(writer->writing))
        __atomic_add_fetch(&board->torn, 1, __ATOMIC_SEQ_CST);
    BOARD_SET(writer->writing, 0);
    BOARD_SET(writer->written, BOARD_GET(writer->written) + 1);
    return true;
}

static struct board_writer *find_place(void)
{
    for (uint32_t i = 0; i < BOARD_WRITERS; i++) {
        if (!take(&board->writers[i]))
            continue;
        uint32_t count = BOARD_GET(board->writer_count);
        while (count <= i && !__atomic_compare_exchange_n(&board->writer_count, &count, i + 1, true,
                                                          __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
            continue;
        return &board->writers[i];
    }
    return NULL;
}

bool writer_begin_slowly(void)
{
    if (!board || BOARD_GET(board->stopping))
        return false;
    if (!found_no_place)
        found_no_place = !(this_writer = find_place());
    __atomic_add_fetch(this_writer ? &this_writer->writing : &board->unlisted_writing, 1,
                       __ATOMIC_SEQ_CST);
    return true;
}
