/* Keeps a record for each thread that calls the driver, and adds up their counted calls. */
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "format/host/old_glibc.h"
#include "preload/recorder/faults/sticky_error.h"
#include "preload/recorder/gpu/gpu.h"

static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct thread *first;
    uint64_t *counts_of_ended;
    bool exiting;
    pid_t last_writer;
} threads;

static pthread_key_t ending;

static void end_thread(void *data)
{
    struct thread_link *link = data;
    struct thread *thread = link->thread;
    if (link->call)
        call_abandon(link);
    if (LOAD(preload->stopped))
        return;
    link->busy = true;
    streams_thread_ending(thread);
    errors_thread_ending(thread);
    link->busy = false;
    if (thread->batch_chunk && thread_begin_event(thread)) {
        flow_flush(thread);
        thread->slot->launch_chunk = 0;
        page_chunk_give(thread->batch_chunk);
        thread_end_event(thread);
    }
    link->thread = NULL;
    link->counts = NULL;

    pthread_mutex_lock(&threads.lock);
    struct thread **from = &threads.first;
    while (*from != thread)
        from = &(*from)->next;
    *from = thread->next;
    if (!threads.counts_of_ended)
        threads.counts_of_ended = calloc(ENTRY_COUNT, sizeof(uint64_t));
    for (unsigned i = 0; threads.counts_of_ended && i < ENTRY_COUNT; i++)
        threads.counts_of_ended[i] += thread->counts[i];
    if (thread->slot)
        thread->slot->thread = 0;
    pthread_mutex_unlock(&threads.lock);
    munmap(thread, sizeof *thread);
}

static void thread_ended(void *unused)
{
    (void)unused;
    struct thread_link *link = preload->link();
    if (link->thread && link->thread->id)
        preload->with_stack(end_thread, link);
}

static void create_key(void)
{
    pthread_key_create(&ending, thread_ended);
}

/* A child of _Fork or clone runs no fork handler, and would write to its parent's page. */
static struct thread *map_wiped_on_fork(void)
{
    struct thread *thread =
        mmap(NULL, sizeof *thread, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (thread == MAP_FAILED) {
        preload->report_gap("a thread went unrecorded", "out of memory");
        return NULL;
    }
    madvise(thread, sizeof *thread, MADV_WIPEONFORK);
    return thread;
}

COLD struct thread *thread_attach(struct thread_link *link)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!process_attach())
        return NULL;
    if (!process_is_this_one()) {
        process_report_raw_fork();
        return NULL;
    }
    struct thread *thread = map_wiped_on_fork();
    if (!thread)
        return NULL;
    thread->id = (uint32_t)gettid();

    pthread_mutex_lock(&threads.lock);
    thread->next = threads.first;
    threads.first = thread;
    for (unsigned i = 0; i < PAGE_THREADS && !thread->slot; i++) {
        if (!page->threads[i].thread) {
            thread->slot = &page->threads[i];
            *thread->slot = (struct page_thread){.thread = thread->id};
        }
    }
    pthread_mutex_unlock(&threads.lock);

    pthread_once(&once, create_key);
    pthread_setspecific(ending, thread);
    preload->watch_exit();
    link->thread = thread;
    link->counts = preload->settings.all_calls ? NULL : thread->counts;
    return thread;
}

bool threads_exiting(void)
{
    return LOAD(threads.exiting);
}

void threads_set_exiting(void)
{
    STORE(threads.exiting, true);
}

void threads_emit_counts(void)
{
    pthread_mutex_lock(&threads.lock);
    for (unsigned i = 0; i < ENTRY_COUNT; i++) {
        uint64_t count = LOAD(preload->early_counts[i]);
        if (threads.counts_of_ended)
            count += threads.counts_of_ended[i];
        for (const struct thread *thread = threads.first; thread; thread = thread->next)
            count += LOAD(thread->counts[i]);
        if (count)
            EMIT(call_count, .call = entry_api(preload, i)->name, .count = count);
    }
    pthread_mutex_unlock(&threads.lock);
}

void thread_begin_state_event(struct thread *thread)
{
    if (thread)
        __atomic_store_n(&thread->writing, true, __ATOMIC_SEQ_CST);
}

HOT bool thread_may_write(const struct thread *thread)
{
    pid_t only = __atomic_load_n(&threads.last_writer, __ATOMIC_SEQ_CST);
    return !only || only == (pid_t)thread->id;
}

bool thread_begin_event(struct thread *thread)
{
    thread_begin_state_event(thread);
    if (thread_may_write(thread))
        return true;
    thread_end_event(thread);
    return false;
}

void thread_end_event(struct thread *thread)
{
    if (thread)
        STORE(thread->writing, false);
}

/* A thread that dies halfway through an event blocks its buffer, which other processes share. */
void threads_silence_others(void)
{
    __atomic_store_n(&threads.last_writer, gettid(), __ATOMIC_SEQ_CST);
    uint64_t deadline = now() + 100 * MILLISECOND;
    pthread_mutex_lock(&threads.lock);
    for (struct thread *thread = threads.first; thread; thread = thread->next) {
        bool writing;
        while ((writing = __atomic_load_n(&thread->writing, __ATOMIC_SEQ_CST)) && now() < deadline)
            pause_for(50 * MICROSECOND);
        if (!writing)
            flow_flush(thread);
    }
    pthread_mutex_unlock(&threads.lock);
}

bool thread_start(pthread_t *thread, void *(*run)(void *data), void *data)
{
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    bool started = pthread_create(thread, NULL, run, data) == 0;
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return started;
}
