/* Hands calls to the recorder, leaving the result and errno as the driver set them. */
#include <errno.h>
#include <pthread.h>

#include "preload/driver/fault_record.h"
#include "preload/libraries/hook_errors.h"
#include "preload/preload.h"

__thread struct thread_link this_thread;

static struct thread_link *thread_link(void)
{
    return &this_thread;
}

static uint8_t destroyed_handles[1 << DESTROYED_BUCKET_BITS];

struct preload preload = {
    .destroyed_handles = destroyed_handles,
    .link = thread_link,
    .unhooked = driver_unhooked,
    .report_gap = report_gap,
    .take_fault_record = fault_record_take,
    .stop = recorder_stop,
    .with_stack = with_stack,
    .watch_exit = main_thread_watch_exit,
};

/* The recorder reads files and sleeps with locks held, so it must not be cancelled. */
void busy_begin(void)
{
    this_thread.busy = true;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &this_thread.cancel_state);
}

void busy_end(void)
{
    this_thread.busy = false;
    pthread_setcancelstate(this_thread.cancel_state, NULL);
}

/* These hold nothing of ours while the driver runs, and may wait there for ever. */
static bool only_waits(const struct call *call)
{
    return api_role_syncs(entry_api(&preload, call->entry)->role);
}

static void check_nesting(void *call)
{
    const struct recorder *recorder = recorder_loaded();
    if (recorder)
        recorder->check_nesting(call);
}

static void begin_recording(void *data)
{
    struct call *call = data;
    const struct recorder *recorder = recorder_load();
    if (recorder) {
        call->link = &this_thread;
        recorder->begin(call);
    }
}

static void enter_recorder(struct call *call)
{
    int saved = errno;
    if (this_thread.call)
        with_stack(check_nesting, call);
    if (!this_thread.busy && !this_thread.call &&
        !__atomic_load_n(&preload.stopped, __ATOMIC_RELAXED)) {
        this_thread.caller = call->caller;
        this_thread.call = call;
        busy_begin();
        with_stack(begin_recording, call);
        this_thread.in_driver = call->link;
        if (!call->link) {
            busy_end();
            this_thread.call = NULL;
        } else if (only_waits(call)) {
            pthread_setcancelstate(this_thread.cancel_state, NULL);
        }
    }
    errno = saved;
}

/* These may have more to say about the machine or the driver's compiler. */
static bool tells_of_set_up(const struct call *call, int result)
{
    return result || call->entry == API_cuInit || call->entry == API_cuLinkCreate ||
           call->entry == API_cuLinkCreate_v2;
}

struct outcome {
    struct call *call;
    int result;
};

static void end_recording(void *data)
{
    const struct outcome *outcome = data;
    const struct recorder *recorder = recorder_loaded();
    if (recorder)
        recorder->end(outcome->call, outcome->result);
    busy_end();
    this_thread.call = NULL;
    if (recorder && tells_of_set_up(outcome->call, outcome->result))
        hook_driver_returned(outcome->call, outcome->result);
}

static int leave_recorder(struct call *call, int result)
{
    if (!call->link)
        return result;
    int saved = errno;
    if (this_thread.call == call) {
        if (only_waits(call))
            busy_begin();
        this_thread.in_driver = false;
        with_stack(end_recording, &(struct outcome){call, result});
    } else if (result != 0) {
        /* Its coroutine was suspended in the call, which therefore looked abandoned. */
        report_gap("a call failed after its thread had gone on to others",
                   entry_api(&preload, call->entry)->name);
    }
    errno = saved;
    return result;
}

static bool finds_function(const struct call *call)
{
    return call->entry < API_COUNT && api_table[call->entry].role == ROLE_PROC_ADDRESS;
}

void call_begin(struct call *call)
{
    if (!finds_function(call))
        enter_recorder(call);
}

int call_end(struct call *call, int result)
{
    if (!finds_function(call))
        return leave_recorder(call, result);
    void **function = (void **)call->args[1];
    if (result == 0 && function && *function)
        *function = wrapper_for((const char *)call->args[0], *function);
    return getter_end(call, result);
}

/* The shorter way has no cancellation point, and leaves errno alone. */
void launch_call_begin(struct call *call)
{
    const struct recorder *recorder = recorder_loaded();
    if (recorder && this_thread.thread && !this_thread.busy && !this_thread.call &&
        stack_has_room()) {
        this_thread.caller = call->caller;
        this_thread.call = call;
        this_thread.busy = true;
        if ((call->repeats = recorder->repeated_launch_begin(call, this_thread.thread))) {
            this_thread.in_driver = true;
            call->link = &this_thread;
            return;
        }
        this_thread.busy = false;
        this_thread.call = NULL;
    }
    enter_recorder(call);
}

int launch_call_end(struct call *call, int result)
{
    if (call->repeats && this_thread.call == call) {
        const struct recorder *recorder = recorder_loaded();
        this_thread.in_driver = false;
        if (result == 0 && recorder && recorder->repeated_launch_end(this_thread.thread)) {
            this_thread.busy = false;
            this_thread.call = NULL;
            return result;
        }
        busy_begin();
    }
    return leave_recorder(call, result);
}

int getter_end(struct call *call, int result)
{
    if (finds_function(call) || call->entry == API_cuDriverGetVersion)
        hook_driver_asked(call);
    /* A process that only asks questions, and may then fork, gets none of LTTng's threads. */
    if (result == 0 && !preload.settings.all_calls) {
        if (!this_thread.busy)
            __atomic_fetch_add(&preload.early_counts[call->entry], 1, __ATOMIC_RELAXED);
        return result;
    }
    enter_recorder(call);
    return leave_recorder(call, result);
}
