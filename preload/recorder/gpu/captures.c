/* Follows stream captures, during which the recorder must not query any stream. */
#include <stdlib.h>

#include "preload/recorder/gpu/gpu.h"

struct capture {
    struct capture *older;
    CUstream stream;
    struct event_error_capture facts;
};

static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct capture *newest;
    uint32_t count;
    int possible; /* those that are open or about to be */
    bool called_unknown;
} captures;

bool captures_open(void)
{
    return LOAD(captures.newest);
}

bool captures_may_be_hidden(void)
{
    return LOAD(captures.called_unknown) || LOAD(preload->missed_calls);
}

bool captures_possible(void)
{
    return LOAD(captures.possible) || captures_may_be_hidden();
}

/* An entry point that is newer than the headers may begin a capture, whatever its name. */
void unknown_call_begin(struct record *record)
{
    STORE(captures.called_unknown, true);
    if (record->api->role == ROLE_UNKNOWN_WORK)
        op_begin_on(record, stream_acquire_unknown(), OP_UNKNOWN);
    polls_suspend();
}

void unknown_call_end(struct record *record)
{
    polls_resume();
    op_end(record);
}

static void capture_over(void)
{
    ADD(captures.possible, -1);
    polls_resume();
}

void capture_beginning(struct record *record)
{
    (void)record;
    ADD(captures.possible, 1);
    polls_suspend();
}

void capture_begun(struct record *record)
{
    if (record->result != CUDA_SUCCESS) {
        capture_over();
        return;
    }
    struct capture *capture = malloc(sizeof *capture);
    if (!capture)
        return;
    const struct api *api = record->api;
    *capture = (struct capture){
        .stream = (CUstream)record->args[0],
        .facts = {.begun_by = thread_current()->id,
                  .stack = record_stack(record),
                  .mode = api->capture_mode == API_NO_ARG
                              ? 0
                              : (uint32_t)record->args[api->capture_mode]},
    };
    pthread_mutex_lock(&captures.lock);
    capture->facts.capture = ++captures.count;
    capture->older = captures.newest;
    STORE(captures.newest, capture);
    pthread_mutex_unlock(&captures.lock);
}

static bool is_per_thread(CUstream stream)
{
    return !stream || stream == CU_STREAM_PER_THREAD;
}

static bool ends(const struct capture *capture, CUstream stream)
{
    if (!is_per_thread(stream))
        return capture->stream == stream;
    return is_per_thread(capture->stream) && capture->facts.begun_by == thread_current()->id;
}

/* A capture that failed is over too, unless the call was not one that may end it. */
void capture_ended(struct record *record)
{
    CUstream stream = (CUstream)record->args[0];
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    thread_current()->ended_capture = (struct event_error_capture){0};
    if (record->result != CUDA_SUCCESS && !record->stale_handle)
        DRIVER(cuStreamIsCapturing, stream ? stream : CU_STREAM_PER_THREAD, &status);
    if (status != CU_STREAM_CAPTURE_STATUS_NONE)
        return;
    pthread_mutex_lock(&captures.lock);
    struct capture **from = &captures.newest;
    while (*from && !ends(*from, stream))
        from = &(*from)->older;
    struct capture *capture = *from;
    if (capture) {
        STORE(*from, capture->older);
        thread_current()->ended_capture = capture->facts;
        capture_over();
    }
    pthread_mutex_unlock(&captures.lock);
    free(capture);
}

void capture_describe(const struct record *record, uint32_t error)
{
    struct event_error_capture facts = {0};
    pthread_mutex_lock(&captures.lock);
    if (record->api->role == ROLE_CAPTURE_END && thread_current()->ended_capture.capture)
        facts = thread_current()->ended_capture;
    else if (captures.newest)
        facts = captures.newest->facts;
    pthread_mutex_unlock(&captures.lock);
    facts.error = error;
    if (facts.capture)
        emit_error_capture(&facts);
}
