/* Every way to launch a kernel or a graph. */
#include <stdlib.h>

#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/graphs/graphs.h"
#include "preload/recorder/resources/handles.h"
#include "preload/recorder/resources/resources.h"

static bool asks_to_overlap(const CUlaunchConfig *config)
{
    for (unsigned i = 0; config->attrs && i < config->numAttrs; i++)
        if (config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
            config->attrs[i].value.programmaticStreamSerializationAllowed)
            return true;
    return false;
}

static void set_geometry(struct page_op *op, const unsigned sizes[7])
{
    for (int i = 0; i < 3; i++) {
        op->kernel.grid[i] = sizes[i];
        op->kernel.block[i] = sizes[3 + i];
    }
    op->shared = sizes[6];
}

static HOT CUstream read_plain(struct record *record)
{
    const uint64_t *a = record->args;
    bool cooperative = record->api->param_count == 10;
    record->launch = (struct launch){a[0], (void **)a[9], cooperative ? NULL : (void **)a[10]};
    record->op.flags = cooperative ? LAUNCH_COOPERATIVE : 0;
    set_geometry(&record->op, (const unsigned[]){a[1], a[2], a[3], a[4], a[5], a[6], a[7]});
    return record_stream_handle(record);
}

static HOT CUstream read_extended(struct record *record)
{
    const uint64_t *a = record->args;
    const CUlaunchConfig *c = (const CUlaunchConfig *)a[0];
    record->launch = (struct launch){a[1], (void **)a[2], (void **)a[3]};
    if (!c)
        return NULL;
    record->op.flags = asks_to_overlap(c) ? LAUNCH_OVERLAPS : 0;
    set_geometry(&record->op,
                 (const unsigned[]){c->gridDimX, c->gridDimY, c->gridDimZ, c->blockDimX,
                                    c->blockDimY, c->blockDimZ, c->sharedMemBytes});
    return c->hStream;
}

CUstream launch_read(struct record *record)
{
    return record->api->role == ROLE_LAUNCH ? read_plain(record) : read_extended(record);
}

/* Its block and arguments were set by earlier calls, which are in the flow channel. */
static CUstream read_old(struct record *record)
{
    const uint64_t *a = record->args;
    bool has_grid = record->api->param_count > 1;
    record->launch.function = a[0];
    set_geometry(&record->op, (const unsigned[7]){has_grid ? a[1] : 1, has_grid ? a[2] : 1, 1});
    return record_stream_handle(record);
}

static CUstream read_entry(struct record *record, const CUDA_LAUNCH_PARAMS *p)
{
    record->launch = (struct launch){(uint64_t)p->function, p->kernelParams, NULL};
    record->op.flags = LAUNCH_COOPERATIVE;
    set_geometry(&record->op,
                 (const unsigned[]){p->gridDimX, p->gridDimY, p->gridDimZ, p->blockDimX,
                                    p->blockDimY, p->blockDimZ, p->sharedMemBytes});
    return p->hStream;
}

static uint32_t context_bit(const struct context *context)
{
    return 1U << (context ? context->id % 31 : 31); /* a captured launch has none */
}

/*
 * For a kernel's first launch in a context. This loads the kernel, so it comes after the launch has
 * done that, unless launches block: then a fault would come first.
 */
static COLD void locate(const struct record *record, const struct context *context, bool launched)
{
    const char *blocking = getenv("CUDA_LAUNCH_BLOCKING");
    if (!launched && !(blocking && *blocking == '1'))
        return;
    __atomic_fetch_or(&record->kernel->located_in, context_bit(context), __ATOMIC_RELAXED);
    if (context && context != context_current())
        return;
    kernel_locate(record->launch.function);
    if (!captures_open())
        context_ask_stack_limit();
}

bool kernel_is_located(const struct kernel *kernel, const struct context *context)
{
    return LOAD(kernel->located_in) & context_bit(context);
}

static HOT void locate_once(const struct record *record, const struct context *context,
                            bool launched)
{
    if (!kernel_is_located(record->kernel, context))
        locate(record, context, launched);
}

void launch_set_kernel(struct record *record, struct kernel *kernel)
{
    record->kernel = kernel;
    record->op.subject = kernel->id;
    record->image = kernel->image;
    if (preload->settings.mode != MODE_LIGHT && (record->launch.params || record->launch.extra))
        record->op.args_size = (uint16_t)kernel->args_size;
}

static HOT void kernel_begin(struct record *record, CUstream handle)
{
    struct stream *stream = stream_acquire(record, handle);
    /* A question about a new kernel loads it, and so can block in the launch's place. */
    if (preload->settings.mode != MODE_LIGHT)
        record_stack(record);
    show_call_details(thread_current(), record);
    thread_current()->kernels_generation = (uint32_t)kernels_generation();
    uint64_t function = record->launch.function;
    struct kernel *kernel = handle_is_destroyed((void *)function) ? NULL : kernel_for(function);
    struct page_op *op = &record->op;
    if (kernel) {
        launch_set_kernel(record, kernel);
        locate_once(record, stream ? stream->context : NULL, false);
        if (flags_possible()) {
            uint64_t first = 0;
            arguments_pack(kernel, &record->launch, (uint8_t *)&first, sizeof first);
            op->exception_flag = flag_for_launch(first, kernel->image);
        }
    }
    op_begin_on(record, stream, OP_KERNEL);
    launch_site_remember(record, stream_named(record, handle));
}

HOT void launch_begin(struct record *record)
{
    switch (record->api->role) {
    case ROLE_LAUNCH:
    case ROLE_LAUNCH_EX:
        kernel_begin(record, launch_read(record));
        break;
    case ROLE_LAUNCH_OLD:
        kernel_begin(record, read_old(record));
        break;
    default:
        exec_launching(record);
    }
}

HOT void launch_end(struct record *record)
{
    struct page_op *op = &record->op;
    struct kernel *kernel = record->kernel;
    /* A launch that blocks returns its own fault. */
    bool ran =
        record->result == CUDA_SUCCESS || (record->stream && api_error_is_sticky(record->result));
    /* Only now that the driver has accepted them is it safe to follow the pointers. */
    if (ran && op->args_size) {
        uint8_t *args = thread_current()->args;
        arguments_pack(kernel, &record->launch, args, op->args_size);
        record->op_args = args;
    }
    if (record->result == CUDA_SUCCESS && !record->captured) {
        op->launch = ADD(page->header.launches, 1);
        op->occurrence = kernel ? ADD(kernel->launches, 1) : 0;
    } else if (ran && !record->captured) {
        op->launch = LOAD(page->header.launches) + 1;
        op->occurrence = kernel ? LOAD(kernel->launches) + 1 : 0;
    }
    const struct context *context = record->stream ? record->stream->context : NULL;
    if (record->exec)
        exec_launched(record);
    op_end(record);
    if (kernel && record->result == CUDA_SUCCESS)
        locate_once(record, context, true);
    site_captured(record);
}

/* One call, a launch on each GPU. They are entered afterwards, when the list is known to be good.
 */
void multi_launch_end(struct record *record)
{
    const CUDA_LAUNCH_PARAMS *list = (const CUDA_LAUNCH_PARAMS *)record->args[0];
    for (unsigned i = 0; record->result == CUDA_SUCCESS && i < (unsigned)record->args[1]; i++) {
        struct record one = *record;
        one.already_queued = true;
        kernel_begin(&one, read_entry(&one, &list[i]));
        launch_end(&one);
        flow_add_launch(&one);
    }
}
