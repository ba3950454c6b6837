/*
 * Takes the snapshot of a fault that the program has not asked about. The driver learns of it with
 * its own locks held, so a short-lived thread waits a moment, and then asks as the program would.
 */

#include "preload/recorder/faults/sticky_error.h"
#include "preload/recorder/gpu/gpu.h"

/* A busy program gets the error within one pause, and then no question of ours is needed. */
#define PAUSE (50 * MILLISECOND)
#define ATTEMPTS 200

static PER_PROCESS struct {
    bool watching, stopped, told_unheard;
    uint32_t failed; /* the page's field of that name when the newest fault was heard */
    pthread_mutex_t asking;
} idle;

static void ask_driver(void)
{
    failure_lock();
    for (struct context *each = contexts_first(); each; each = LOAD(each->next)) {
        if (LOAD(each->failure) || LOAD(each->closing))
            continue;
        CUresult result = failure_of(each);
        if (api_error_is_sticky(result))
            failure_noticed(SNAPSHOT_IDLE, result, each, NULL, 0);
    }
    failure_unlock();
}

static bool is_open(void)
{
    return !LOAD(idle.stopped) && !LOAD(preload->stopped) &&
           LOAD(page->header.failed) == LOAD(idle.failed);
}

static void *watch(void *unused)
{
    preload->link()->busy = true;
    for (int attempt = 0; attempt < ATTEMPTS && is_open(); attempt++) {
        pause_for(PAUSE);
        pthread_mutex_lock(&idle.asking);
        if (is_open())
            ask_driver();
        pthread_mutex_unlock(&idle.asking);
    }
    STORE(idle.watching, false);
    return unused;
}

void fault_heard(bool certain)
{
    if (!process_is_this_one())
        return;
    if (certain) {
        queues_show_counters(); /* in case the process is killed before its snapshot */
        STORE(page->header.faulted, now());
    }
    STORE(idle.failed, LOAD(page->header.failed));
    /* In deep mode the driver goes on to write a dump and to abort, which takes the snapshot. */
    if (preload->settings.mode == MODE_DEEP || LOAD(preload->stopped) ||
        __atomic_exchange_n(&idle.watching, true, __ATOMIC_SEQ_CST))
        return;
    pthread_t thread;
    if (thread_start(&thread, watch, NULL))
        pthread_detach(thread);
    else
        STORE(idle.watching, false);
}

void idle_fault_stop(void)
{
    __atomic_store_n(&idle.stopped, true, __ATOMIC_SEQ_CST);
    if (lock_by(&idle.asking, now() + SECOND))
        pthread_mutex_unlock(&idle.asking);
}

void idle_fault_note_context(const struct context *context)
{
    if (!LOAD(preload->hears_faults) &&
        !__atomic_exchange_n(&idle.told_unheard, true, __ATOMIC_SEQ_CST))
        EMIT(faults_unheard, .context = context->id);
}
