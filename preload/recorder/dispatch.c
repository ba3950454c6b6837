/* Receives each call from the wrappers and passes it to the handlers for its role. */
#include <string.h>

#include "preload/recorder/faults/sticky_error.h"
#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/graphs/graphs.h"
#include "preload/recorder/libraries/cupti.h"
#include "preload/recorder/libraries/math_watch.h"
#include "preload/recorder/lttng/ust_attach.h"
#include "preload/recorder/resources/handles.h"
#include "preload/recorder/resources/resources.h"
#include "preload/recorder/test_runners/current_test.h"

#define POLL_SHOWN_EVERY (100 * MILLISECOND)

const struct preload *preload;
intptr_t link_offset;

/* In a capture, these two make nodes. */
static void allocated_on_stream(struct record *record)
{
    buffer_allocated(record);
    site_memory_captured(record);
}

static void freed(struct record *record)
{
    buffer_freed(record);
    site_memory_captured(record);
}

static const struct handlers {
    void (*begin)(struct record *record);
    void (*end)(struct record *record);
} handlers[ROLE_COUNT] = {
    [ROLE_UNKNOWN] = {unknown_call_begin, unknown_call_end},
    [ROLE_UNKNOWN_WORK] = {unknown_call_begin, unknown_call_end},
    [ROLE_INIT] = {NULL, driver_initialised},
    [ROLE_CTX_CREATE] = {NULL, context_created},
    [ROLE_CTX_DESTROY] = {context_releasing, context_released},
    [ROLE_CTX_RESET] = {context_releasing, context_released},
    [ROLE_CTX_RELEASE] = {context_releasing, context_released},
    [ROLE_CTX_SET_LIMIT] = {NULL, context_limit_set},
    [ROLE_LOAD_FILE] = {image_loading, image_loaded},
    [ROLE_LOAD_DATA] = {image_loading, image_loaded},
    [ROLE_LINK_DATA] = {image_loading, image_loaded},
    [ROLE_LINK_FILE] = {image_loading, image_loaded},
    [ROLE_UNLOAD] = {image_unloading, NULL},
    [ROLE_GET_MODULE] = {image_loading, image_module_found},
    [ROLE_GET_FUNCTION] = {image_loading, kernel_found},
    [ROLE_KERNEL_FUNCTION] = {image_loading, kernel_function_found},
    [ROLE_GET_GLOBAL] = {NULL, image_global_found},
    [ROLE_LAUNCH] = {launch_begin, launch_end},
    [ROLE_LAUNCH_EX] = {launch_begin, launch_end},
    [ROLE_LAUNCH_MULTI] = {NULL, multi_launch_end},
    [ROLE_LAUNCH_OLD] = {launch_begin, launch_end},
    [ROLE_GRAPH_LAUNCH] = {launch_begin, launch_end},
    [ROLE_GRAPH_ADD_NODE] = {NULL, site_node_added},
    [ROLE_GRAPH_SET_NODE] = {NULL, site_node_set},
    [ROLE_EVENT_IN_GRAPH] = {NULL, event_recorded},
    [ROLE_GRAPH_CLONE] = {NULL, site_graph_cloned},
    [ROLE_GRAPH_DESTROY] = {graph_destroying, NULL},
    [ROLE_GRAPH_RELEASE] = {graph_releasing, NULL},
    [ROLE_EXEC_CREATE] = {NULL, exec_created},
    [ROLE_EXEC_UPDATE] = {NULL, exec_updated},
    [ROLE_EXEC_SET_NODE] = {NULL, exec_node_set},
    [ROLE_EXEC_UPLOAD] = {NULL, exec_uploaded},
    [ROLE_EXEC_DESTROY] = {exec_destroying, NULL},
    [ROLE_COPY] = {copy_begin, copy_end},
    [ROLE_WAIT_EVENT] = {wait_event_begin, op_end},
    [ROLE_WAIT_VALUE] = {wait_host_begin, op_end},
    [ROLE_HOST_FUNCTION] = {wait_host_begin, op_end},
    [ROLE_EVENT_RECORD] = {event_recording, event_recorded},
    [ROLE_EVENT_FORGET] = {event_forget, NULL},
    [ROLE_SYNC_CONTEXT] = {sync_begin, sync_end},
    [ROLE_SYNC_STREAM] = {sync_begin, sync_end},
    [ROLE_SYNC_EVENT] = {sync_begin, sync_end},
    [ROLE_STREAM_CREATE] = {NULL, stream_created},
    [ROLE_STREAM_DESTROY] = {stream_destroying, NULL},
    [ROLE_CAPTURE_BEGIN] = {capture_beginning, capture_begun},
    [ROLE_CAPTURE_END] = {NULL, capture_ended},
    [ROLE_ALLOC] = {NULL, buffer_allocated},
    [ROLE_ALLOC_PITCH] = {NULL, buffer_allocated},
    [ROLE_ALLOC_MANAGED] = {NULL, buffer_allocated},
    [ROLE_ALLOC_ASYNC] = {NULL, allocated_on_stream},
    [ROLE_ALLOC_HOST] = {NULL, buffer_allocated},
    [ROLE_HOST_REGISTER] = {NULL, buffer_allocated},
    [ROLE_MEM_MAP] = {NULL, buffer_allocated},
    [ROLE_IPC_OPEN] = {NULL, buffer_allocated},
    [ROLE_FREE] = {buffer_freeing, freed},
    [ROLE_MEM_UNMAP] = {NULL, buffer_freed},
};

/* These reach the recorder only after the driver has returned, unless a handle is in doubt. */
static bool is_getter(const struct api *api)
{
    return api->role == ROLE_GETTER || api->role == ROLE_PROC_ADDRESS;
}

static bool is_launch(const struct api *api)
{
    return handlers[api->role].end == launch_end;
}

/* The compiler's own way to clear this much, `rep stos`, is several times slower. */
static void clear(void *memory, size_t size)
{
    __asm__("" : "+r"(size));
    memset(memory, 0, size);
}

static bool may_wait_long(const struct api *api)
{
    return api_role_syncs(api->role) && !(api->flags & API_POLLS);
}

HOT struct record *record_start(struct thread *thread, const struct call *call)
{
    struct record *record = &thread->record;
    clear(record, sizeof *record);
    record->api = entry_api(preload, call->entry);
    record->args = call->args;
    record->caller = call->caller;
    record->entry = call->entry;
    record->began = now();
    return record;
}

HOT void show_call(struct thread *thread, const struct record *record)
{
    struct page_thread *slot = thread->slot;
    if (!slot)
        return;
    if (thread->shown_api != record->api)
        strncpy(slot->call, record->api->name, sizeof slot->call - 1);
    thread->shown_api = record->api;
    slot->stream = page->thread_stacks[slot - page->threads] = 0;
    STORE(slot->since, record->began);
}

HOT void show_call_details(const struct thread *thread, const struct record *record)
{
    struct page_thread *slot = thread->slot;
    if (!slot)
        return;
    slot->stream =
        record->api->role == ROLE_SYNC_EVENT ? record->position.number : record->stream_number;
    page->thread_stacks[slot - page->threads] = record->stack;
}

/* A program that polls has no call in progress to show that it waits. */
static COLD void show_poll(const struct thread *thread, struct record *record)
{
    struct page_poll *poll = &page->header.poll;
    if (record->began < LOAD(poll->time) + POLL_SHOWN_EVERY)
        return;
    STORE(poll->stack, preload->settings.mode == MODE_LIGHT ? 0 : record_stack(record));
    STORE(poll->index, record->position.index);
    STORE(poll->stream, record->position.number);
    STORE(poll->thread, thread->id);
    STORE(poll->entry, record->entry);
    STORE(poll->time, record->began);
}

static HOT void begin(struct call *call)
{
    struct thread *thread = call->link->thread ? call->link->thread : thread_attach(call->link);
    if (!thread)
        return;
    if (!thread->id) {
        process_report_raw_fork();
        return;
    }
    if (is_in_any_cupti(call->caller)) {
        thread->record.api = NULL;
        return;
    }
    struct record *record = record_start(thread, call);
    if (is_getter(record->api)) {
        handles_begin(record);
        return;
    }
    tests_look(record);
    show_call(thread, record);
    if (handlers[record->api->role].begin)
        handlers[record->api->role].begin(record);
    handles_begin(record);
    if (may_wait_long(record->api) && preload->settings.mode != MODE_LIGHT)
        record_stack(record);
    show_call_details(thread, record);
    if (may_wait_long(record->api))
        flow_flush_before_wait(thread);
    if (thread->log_size)
        stray_log_emit(thread);
    thread->logging = true;
}

static COLD void emit_flow(const struct record *record)
{
    EMIT(call, .call = record->api->name, .result = record->result,
         .args = {record->args, record->api->param_count}, .value = record->value,
         .stream = record->stream_number, .stack = record->stack,
         .duration = is_getter(record->api) ? 0 : now() - record->began);
}

static HOT void end(struct call *call, int result)
{
    struct thread *thread = call->link->thread;
    if (!thread || !thread->record.api)
        return;
    struct record *record = &thread->record;
    thread->logging = false;
    record->result = result;
    if (handlers[record->api->role].end)
        handlers[record->api->role].end(record);
    handles_end(record);
    if (thread->slot)
        STORE(thread->slot->since, 0);

    bool polls = record->api->flags & API_POLLS;
    bool failed = result != CUDA_SUCCESS && !(polls && result == CUDA_ERROR_NOT_READY);
    if (failed) {
        tests_note_error(record);
        error_returned(record);
    } else {
        errors_note_success(record);
        if (thread->watches_output)
            math_watch_call(record);
    }
    thread->log_size = 0;
    flags_sample(record);

    if (polls && result == CUDA_ERROR_NOT_READY)
        show_poll(thread, record);
    if (is_launch(record->api))
        flow_add_launch(record);
    else if ((polls || record->repeated) && !failed && !preload->settings.all_calls)
        thread->counts[record->entry]++;
    else
        emit_flow(record);
}

static void check_nesting(struct call *call)
{
    struct thread_link *link = preload->link();
    if (!call_is_in_progress(link, call->caller))
        call_abandon(link);
}

static void install_handlers(void)
{
    ust_share_buffers();
    process_watch_forks();
    exit_check_install_fallback();
}

const struct recorder *cutrace_recorder_open(const struct preload *loaded_by)
{
    static const struct recorder recorder = {
        .begin = begin,
        .end = end,
        .repeated_launch_begin = repeated_launch_begin,
        .repeated_launch_end = repeated_launch_end,
        .check_nesting = check_nesting,
        .exit_begins = threads_set_exiting,
        .before_immediate_exit = exit_check_immediate,
        .before_exec = exit_check_before_exec,
        .before_driver_aborts = failure_aborts,
        .fault_heard = fault_heard,
    };
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    STORE(preload, loaded_by);
    STORE(link_offset, (char *)loaded_by->link() - (char *)__builtin_thread_pointer());
    pthread_once(&once, install_handlers);
    return &recorder;
}
