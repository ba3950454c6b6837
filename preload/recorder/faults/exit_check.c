/*
 * Finds the fault that the program would never be told of, because it exits or releases its context
 * with work unconfirmed. The driver is asked from another thread, so that the deadline holds even
 * if it never answers, and is only polled: a sync would print the kernels' printf output.
 */
#include <signal.h>
#include <stdlib.h>

#include "preload/recorder/faults/sticky_error.h"
#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/libraries/cupti.h"
#include "preload/recorder/resources/resources.h"
#include "preload/recorder/stacks/unwind.h"
#include "preload/recorder/test_runners/current_test.h"

/* In deep mode the fault shows only once the core dump is written. */
#define DEADLINE (preload->settings.mode == MODE_DEEP ? 10 * SECOND : SECOND)
#define GRACE (100 * MILLISECOND)

struct check {
    struct context *context;
    uint64_t deadline;
    CUresult result; /* not ready if the work is still running */
};

static PER_PROCESS struct {
    bool installed, begun;
} exits;

/* Covers streams that cannot be queried: destroyed ones, and other threads' default streams. */
static CUevent record_all_work(const struct context *context)
{
    CUevent event = NULL;
    if (!captures_open() &&
        DRIVER(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS &&
        DRIVER(cuCtxRecordEvent, context->handle, event) != CUDA_SUCCESS) {
        DRIVER(cuEventDestroy_v2, event);
        event = NULL;
    }
    return event;
}

static CUresult poll_context(const struct context *context, CUevent event)
{
    if (event)
        return DRIVER(cuEventQuery, event);
    CUstreamCaptureStatus status;
    CUresult result = DRIVER(cuStreamIsCapturing, CU_STREAM_LEGACY, &status);
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
        return result;
    polls_run(context, NULL, now());
    return queues_unfinished(context) ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

static void *await_work(void *data)
{
    struct check *check = data;
    preload->link()->busy = true;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    DRIVER(cuThreadExchangeStreamCaptureMode, &mode);
    DRIVER(cuCtxSetCurrent, check->context->handle);
    uint64_t epoch = queue_next_epoch();
    CUevent event = record_all_work(check->context);
    CUresult result;
    while ((result = poll_context(check->context, event)) == CUDA_ERROR_NOT_READY &&
           now() < check->deadline)
        pause_for(200 * MICROSECOND);
    if (event) {
        DRIVER(cuEventDestroy_v2, event);
        if (result == CUDA_SUCCESS)
            queue_confirm_context(check->context, epoch, true);
    }
    check->result = result;
    return NULL;
}

static CUresult ask_by(struct context *context, uint64_t deadline)
{
    struct check *check = malloc(sizeof *check);
    if (!check)
        return CUDA_ERROR_NOT_READY;
    *check = (struct check){context, deadline, CUDA_ERROR_NOT_READY};
    pthread_t thread;
    bool started = thread_start(&thread, await_work, check);
    struct timespec limit = to_time_of_day(deadline + GRACE);
    if (started && pthread_timedjoin_np(thread, NULL, &limit) != 0) {
        pthread_detach(thread); /* `check` is the thread's now */
        return CUDA_ERROR_NOT_READY;
    }
    CUresult result = check->result;
    free(check);
    return result;
}

/* Returns whether work is still running. */
static bool check_context(struct context *context, enum snapshot_reason reason,
                          struct record *record, uint64_t deadline)
{
    if (LOAD(context->failure) || LOAD(context->closing) || !queues_may_hide_fault(context))
        return false;
    CUresult result = ask_by(context, deadline);
    if (api_error_is_sticky(result)) {
        failure_lock();
        failure_noticed(reason, result, context, record, 0);
        failure_unlock();
        return false;
    }
    return result != CUDA_SUCCESS && queues_unfinished(context);
}

void release_check(struct context *context, struct record *record)
{
    context->outlasted_check = !LOAD(page->header.exited) &&
                               check_context(context, SNAPSHOT_RELEASE, record, now() + DEADLINE);
}

static bool is_same(const struct context *context, const void *other)
{
    return context == other;
}

/* The release may have waited for the work, and thrown its fault away. Only the marks can tell. */
void release_note_unfinished(struct context *context, struct record *record)
{
    if (!context->outlasted_check || LOAD(context->failure) || !queues_unfinished(context))
        return;
    struct event_snapshot facts = {
        .reason = SNAPSHOT_RELEASE, .context = context->id, .stack = record_stack(record)};
    snapshot_write(&facts, 0, is_same, context);
}

static bool is_alive(const struct context *context, const void *unused)
{
    (void)unused;
    return !LOAD(context->failure) && !LOAD(context->ended);
}

static bool check_all(void)
{
    uint64_t deadline = now() + DEADLINE;
    bool running = false;
    for (struct context *each = contexts_first(); each; each = LOAD(each->next))
        running |= check_context(each, SNAPSHOT_EXIT, NULL, deadline);
    return running;
}

struct ending {
    void (*check)(void);
    const void *frame;
    bool checked;
};

/* A signal handler may have interrupted this thread while it held any lock at all. */
static void check_if_safe(void *data)
{
    struct ending *ending = data;
    struct thread_link *link = preload->link();
    if (stack_in_signal_handler(ending->frame))
        return;
    if (link->call && !call_is_in_progress(link, NULL))
        call_abandon(link);
    else if (link->busy && !link->call)
        preload->report_gap("a thread jumped out of the recorder", NULL);
    if (link->busy || LOAD(preload->stopped))
        return;
    link->busy = true;
    ending->check();
    link->busy = false;
    ending->checked = true;
}

static void run_check(void (*check)(void))
{
    if (!process_is_this_one() || LOAD(exits.begun) || LOAD(preload->stopped))
        return;
    struct ending ending = {check, __builtin_frame_address(0), false};
    /* Measuring the stack of a thread that is new to us allocates, which a handler must not. */
    const struct thread_link *link = preload->link();
    if (!stack_is_for_signals() && (link->stack_measured || !stack_in_signal_handler(ending.frame)))
        preload->with_stack(check_if_safe, &ending);
    if (!ending.checked)
        STORE(page->header.exit_unchecked, 1);
}

/* The process goes on if the exec fails, and may well try again for each folder of its PATH. */
static void check_before_exec(void)
{
    if (!LOAD(page->header.exit_unchecked) && check_all())
        STORE(page->header.exit_unchecked, 1);
}

void exit_check_before_exec(void)
{
    if (contexts_first())
        run_check(check_before_exec);
}

static void check_at_exit(void)
{
    if (__atomic_exchange_n(&exits.begun, true, __ATOMIC_SEQ_CST))
        return;
    threads_set_exiting();
    idle_fault_stop();
    if (check_all())
        snapshot_write(&(struct event_snapshot){.reason = SNAPSHOT_EXIT}, 0, is_alive, NULL);
    flags_sample(NULL);
    /* Without a context of ours this runs after CUPTI's own exit handler. */
    if (LOAD(exits.installed))
        cupti_tracer_flush();
    struct thread *thread = thread_current();
    if (thread && thread->log_size)
        stray_log_emit(thread);
    errors_emit_totals();
    tests_finish();
    threads_emit_counts();
    threads_silence_others();
    EMIT(exit, .launches = LOAD(page->header.launches));
    STORE(page->header.exited, 1);
}

void exit_check_immediate(void)
{
    run_check(check_at_exit);
}

/* For a process that never makes a context. It runs after the other, if there is one. */
void exit_check_install_fallback(void)
{
    atexit(exit_check_immediate);
    at_quick_exit(exit_check_immediate);
}

/* Registered after the driver's own handler, so that it runs while the driver is still up. */
void exit_check_install(void)
{
    if (!__atomic_exchange_n(&exits.installed, true, __ATOMIC_SEQ_CST))
        atexit(exit_check_immediate);
}
