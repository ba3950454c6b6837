/*
 * A rank that is stuck on the host makes no call that could tell where. So while a Python process
 * has communicators, a thread beside NCCL's own notes the main thread's lines once it falls silent.
 */

#include "preload/recorder/collectives/collectives.h"
#include "preload/recorder/python/python.h"

#define TICK (250 * MILLISECOND)
#define FIRST_LOOK SECOND
#define LOOKS_APART_MAX (8 * SECOND)
/* A thread that computes for days must not use up the table of stacks. */
#define NEW_STACKS_MAX 4096

/* Guarded by collectives_lock, apart from the last two, which are the thread's. */
static PER_PROCESS struct {
    bool wanted, running;
    uint32_t newest_stack, new_stacks;
} absence;

static void look(void)
{
    struct python_stack stack;
    uint64_t time = now();
    uint32_t id = absence.new_stacks < NEW_STACKS_MAX && python_read_main(&stack)
                      ? stack_of_script(&stack)
                      : 0;
    if (id > absence.newest_stack) {
        absence.newest_stack = id;
        absence.new_stacks++;
    }
    pthread_mutex_lock(&collectives_lock);
    struct nccl_directory *directory = collectives_directory();
    if (directory) {
        directory->silent_stack = id;
        directory->silent_time = time;
    }
    pthread_mutex_unlock(&collectives_lock);
}

static bool goes_on(void)
{
    pthread_mutex_lock(&collectives_lock);
    bool running = absence.running =
        absence.wanted && !threads_exiting() && !LOAD(preload->stopped);
    pthread_mutex_unlock(&collectives_lock);
    return running;
}

static void *watch(void *unused)
{
    preload->link()->busy = true;
    pthread_setname_np(pthread_self(), "cutrace");
    uint64_t since = 0, due = 0;
    for (; goes_on(); pause_for(TICK)) {
        uint64_t changed = LOAD(page->header.nccl.changed), time = now();
        if (changed != since)
            due = (since = changed) + FIRST_LOOK;
        if (time < due)
            continue;
        look();
        due = time + (time - since < LOOKS_APART_MAX ? time - since : LOOKS_APART_MAX);
    }
    return unused;
}

void absence_watch(bool wanted)
{
    struct python_stack stack;
    if (wanted)
        python_read(&stack);
    pthread_mutex_lock(&collectives_lock);
    absence.wanted = wanted && (absence.wanted || (stack.count && !stack.is_julia));
    if (absence.wanted && !absence.running) {
        pthread_t thread;
        if ((absence.running = thread_start(&thread, watch, NULL)))
            pthread_detach(thread);
    }
    pthread_mutex_unlock(&collectives_lock);
}
