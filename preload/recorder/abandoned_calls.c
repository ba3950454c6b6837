/*
 * A thread can leave a call without returning from it: by siglongjmp from a signal handler, by an
 * exception, or by being cancelled. That shows only later, when it seems to make a nested call.
 */
#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/libraries/cupti.h"
#include "preload/recorder/stacks/unwind.h"

#define NESTED_FRAMES_MAX 256

/* The unfinished call is in progress as long as its return address is on the thread's stack. */
bool call_is_in_progress(const struct thread_link *link, const void *own_caller)
{
    if (own_caller && is_in_any_cupti((void *)own_caller))
        return true;
    void *frames[NESTED_FRAMES_MAX];
    int returns = own_caller == link->caller ? -1 : 0;
    for (int i = stack_addresses(frames, NESTED_FRAMES_MAX); i-- > 0;)
        returns += frames[i] == link->caller;
    return returns > 0;
}

/* The call's arguments are gone with its frame, so none of its handlers can run. */
static void release_record(struct thread *thread)
{
    struct record *record = &thread->record;
    thread->logging = false;
    thread->log_size = 0;
    if (thread->slot)
        STORE(thread->slot->since, 0);
    /* A sync changes nothing, and a fault that it would have returned is there for the next call.
     */
    if (!record->api || api_role_syncs(record->api->role))
        return;
    preload->report_gap("a thread jumped out of a call, whose effect is not known",
                        record->api->name);
    record->result = CUDA_ERROR_UNKNOWN;
    op_end(record);
}

void call_abandon(struct thread_link *link)
{
    if (!link->in_driver) {
        /* Its locks are held and its tables half updated, for good. */
        preload->report_gap("a thread jumped out of the recorder, which has stopped", NULL);
        preload->stop();
        return;
    }
    if (link->thread && link->thread->id)
        release_record(link->thread);
    link->call = NULL;
    link->in_driver = link->busy = false;
    pthread_setcancelstate(link->cancel_state, NULL);
}
