/* Keeps a record for each thread that calls the driver, and adds up their counted calls. */
#include <stdlib.h>
#include <unistd.h>

#include "preload/recorder/gpu/gpu.h"

int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *library);
extern void *__dso_handle;

static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct thread *first;
    uint64_t *counts_of_ended;
    bool exiting;
    pid_t last_writer;
} threads;

static pthread_key_t ending;

static void thread_ended(void *unused)
{
    (void)unused;
    struct thread_link *link = preload->link();
    struct thread *thread = link->thread;
    if (!thread)
        return;
    link->busy = true;
    streams_thread_ending(thread);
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
    free(thread);
}

static void create_key(void)
{
    pthread_key_create(&ending, thread_ended);
}

/* exit() runs the thread's destructors ahead of every exit handler. */
static void main_thread_exits(void *unused)
{
    (void)unused;
    threads_set_exiting();
}

static void find_stack(struct thread *thread)
{
    pthread_attr_t attributes;
    void *start;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        return;
    if (pthread_attr_getstack(&attributes, &start, &size) == 0) {
        thread->stack_start = (uintptr_t)start;
        thread->stack_end = thread->stack_start + size;
    }
    pthread_attr_destroy(&attributes);
}

COLD struct thread *thread_attach(struct thread_link *link)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct thread *thread = process_attach() ? calloc(1, sizeof *thread) : NULL;
    if (!thread)
        return NULL;
    thread->id = (uint32_t)gettid();
    find_stack(thread);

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
    if (thread->id == page->header.pid)
        __cxa_thread_atexit_impl(main_thread_exits, NULL, &__dso_handle);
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

HOT bool thread_begin_event(struct thread *thread)
{
    thread_begin_state_event(thread);
    pid_t only = __atomic_load_n(&threads.last_writer, __ATOMIC_SEQ_CST);
    if (!only || only == (pid_t)thread->id)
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
