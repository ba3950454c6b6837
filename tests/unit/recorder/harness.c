#include "tests/unit/recorder/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "format/trace_layout.h"
#include "preload/fault_record_interface.h"
#include "preload/recorder/lttng/ust_attach.h"

#define MARKS_KEPT 4096

extern char __start_per_process[], __stop_per_process[];

struct emitted emitted;
struct preload fake_preload;
unsigned marks_queued;

/* ---- In place of preload/recorder/lttng ---- */

struct session_state *session_state = &(struct session_state){.arrivals_max = UINT32_MAX};

#define DEFINE_EMIT(name)                                                                          \
    void emit_##name(const struct event_##name *event)                                             \
    {                                                                                              \
        emitted.name.count++;                                                                      \
        emitted.name.last = *event;                                                                \
    }
STATE_EVENTS(DEFINE_EMIT)
FLOW_EVENTS(DEFINE_EMIT)

bool emit_enabled(void)
{
    return true;
}

#define IGNORE(function, ...)                                                                      \
    void function(__VA_ARGS__)                                                                     \
    {                                                                                              \
    }
IGNORE(attach_report_failure, void)
IGNORE(ust_share_buffers, void)
IGNORE(ust_before_fork, void)
IGNORE(ust_after_fork_in_parent, void)
IGNORE(ust_after_fork_in_child, void)
IGNORE(flow_prepare_launch, __attribute__((unused)) const struct record *record)
IGNORE(flow_add_launch, __attribute__((unused)) const struct record *record)
IGNORE(flow_add_row, __attribute__((unused)) const struct record *record,
       __attribute__((unused)) const uint8_t *args)
IGNORE(flow_flush, __attribute__((unused)) struct thread *thread)
IGNORE(flow_flush_before_wait, __attribute__((unused)) struct thread *thread)

bool flow_has_room(const struct record *record)
{
    return record;
}

/* ---- In place of the driver ---- */

static struct mark {
    uint32_t *place, value;
} marks[MARKS_KEPT];
static unsigned marks_landed;

static CUresult succeed(void)
{
    return CUDA_SUCCESS;
}

static CUresult not_ready(void)
{
    return CUDA_ERROR_NOT_READY;
}

static CUresult give_back_handle(uint64_t handle, uint64_t *id)
{
    *id = handle;
    return CUDA_SUCCESS;
}

static CUresult get_current(uint64_t *context)
{
    return give_back_handle(CONTEXT, context);
}

static CUresult get_context(uint64_t stream, uint64_t *context)
{
    (void)stream;
    return get_current(context);
}

static CUresult get_flags(uint64_t stream, unsigned *flags)
{
    *flags = stream == (uint64_t)CU_STREAM_LEGACY ? 0 : CU_STREAM_NON_BLOCKING;
    return CUDA_SUCCESS;
}

static CUresult get_device_pointer(uint64_t *device, uint64_t host)
{
    return give_back_handle(host, device);
}

static CUresult get_name(const char **name, uint64_t kernel)
{
    static char text[32];
    snprintf(text, sizeof text, "kernel_%lu", kernel);
    *name = text;
    return CUDA_SUCCESS;
}

static CUresult get_parameter(uint64_t kernel, size_t index, size_t *offset, size_t *size)
{
    (void)kernel;
    *offset = 0;
    *size = sizeof(uint64_t);
    return index ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

static CUresult write_value(uint64_t stream, uint32_t *place, uint32_t value)
{
    (void)stream;
    marks[marks_queued++ % MARKS_KEPT] = (struct mark){place, value};
    return CUDA_SUCCESS;
}

void land_marks(unsigned count)
{
    assert_in_range(marks_queued - marks_landed, count, MARKS_KEPT);
    for (; count; count--, marks_landed++)
        *marks[marks_landed % MARKS_KEPT].place = marks[marks_landed % MARKS_KEPT].value;
}

/* ---- In place of the preload ---- */

static __thread struct thread_link this_link;
static const struct recorder *recorder;
static __thread struct call call;
static __thread uint64_t call_args[UNKNOWN_ARGS];

static struct thread_link *get_link(void)
{
    return &this_link;
}

static bool never(void)
{
    return false;
}

static void count_gap(const char *what, const char *detail)
{
    (void)what, (void)detail;
    emitted.gaps++;
}

static void call_directly(void (*function)(void *data), void *data)
{
    function(data);
}

static void stop(void)
{
    fake_preload.stopped = true;
}

static void take_no_fault_record(struct fault_record *record)
{
    *record = (struct fault_record){0};
}

static void do_nothing(void)
{
}

/* The recorder never frees its tables, so a leak checker must still see the last test's. */
static void forget_process(void)
{
    static void *volatile kept;
    size_t size = (uintptr_t)__stop_per_process - (uintptr_t)__start_per_process;
    void **copy = malloc(sizeof *copy + size);
    assert_non_null(copy);
    memcpy(copy + 1, __start_per_process, size);
    *copy = kept;
    kept = copy;
    memset(__start_per_process, 0, size);
}

int harness_set_up(void **state)
{
    static uint8_t destroyed_handles[1 << DESTROYED_BUCKET_BITS];
    (void)state;
    memset(destroyed_handles, 0, sizeof destroyed_handles);
    forget_process();
    this_link = (struct thread_link){0};
    marks_queued = marks_landed = 0;
    unsetenv("CUDA_DEVICE_MAX_CONNECTIONS");
    fake_preload = (struct preload){
        .stopped = true, /* only the exit check looks, and a test's work never finishes */
        .settings = {.mode = MODE_STANDARD, .marks = true, .pages = "/tmp/cutrace-unit-XXXXXX"},
        .real = {[API_cuCtxGetCurrent] = get_current,
                 [API_cuCtxGetId] = give_back_handle,
                 [API_cuCtxPushCurrent_v2] = succeed,
                 [API_cuFuncGetName] = get_name,
                 [API_cuFuncGetParamInfo] = get_parameter,
                 [API_cuMemHostGetDevicePointer_v2] = get_device_pointer,
                 [API_cuMemHostRegister_v2] = succeed,
                 [API_cuStreamGetCtx] = get_context,
                 [API_cuStreamGetFlags] = get_flags,
                 [API_cuStreamGetId] = give_back_handle,
                 [API_cuStreamIsCapturing] = succeed,
                 [API_cuStreamQuery] = not_ready,
                 [API_cuStreamWriteValue32_v2] = write_value},
        .destroyed_handles = destroyed_handles,
        .link = get_link,
        .unhooked = never,
        .report_gap = count_gap,
        .stop = stop,
        .take_fault_record = take_no_fault_record,
        .with_stack = call_directly,
        .watch_exit = do_nothing,
    };
    assert_non_null(mkdtemp(fake_preload.settings.pages));
    recorder = cutrace_recorder_open(&fake_preload);
    uint64_t context = CONTEXT;
    CALL(CUDA_SUCCESS, cuDevicePrimaryCtxRetain, (uint64_t)&context);

    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%016lx" PAGE_SUFFIX, fake_preload.settings.pages,
             page->header.process);
    assert_int_equal(unlink(path) | rmdir(fake_preload.settings.pages), 0);
    emitted = (struct emitted){0};
    return 0;
}

/* A caller that is not on the stack makes the whole of it. */
void begin_call(unsigned entry, const uint64_t *args)
{
    memcpy(call_args, args, sizeof call_args);
    call = (struct call){&this_link, call_args, (void *)harness_set_up, entry, false};
    recorder->begin(&call);
}

void end_call(CUresult result)
{
    recorder->end(&call, (int)result);
}

void begin_launch(uint64_t kernel, uint64_t stream, uint64_t pointer)
{
    static __thread uint64_t argument;
    static __thread void *arguments[1];
    argument = pointer;
    arguments[0] = &argument;
    BEGIN(cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, stream, (uint64_t)arguments);
}

void launch_giving(CUresult result, uint64_t kernel, uint64_t stream, uint64_t pointer)
{
    begin_launch(kernel, stream, pointer);
    end_call(result);
}

void launch_many(unsigned count, uint64_t stream)
{
    while (count--)
        launch_giving(CUDA_SUCCESS, 1, stream, 0);
}

void create_stream(uint64_t handle)
{
    CALL(CUDA_SUCCESS, cuStreamCreate, (uint64_t)&handle);
}

struct stream *stream_of(uint64_t handle)
{
    struct stream *stream;
    for (uint32_t i = 0; (stream = stream_in_slot(i)); i++)
        if (stream->key == DRIVER_KEY(handle))
            break;
    assert_non_null(stream);
    return stream;
}

unsigned unconfirmed_ops(uint64_t handle)
{
    struct stream *stream = stream_of(handle);
    return (unsigned)(stream->slot->queued - queue_refresh(stream));
}

unsigned listed_ops(uint64_t handle)
{
    const struct page_stream *slot = stream_of(handle)->slot;
    unsigned count = 0;
    for (uint32_t number = slot->first_chunk, at = slot->first_offset; number; at = 0) {
        const struct page_chunk *chunk = &page->chunks[number - 1];
        for (; at < chunk->used; count++)
            at += page_op_size((const struct page_op *)(chunk->ops + at));
        number = chunk->next;
    }
    return count;
}
