/* Narrows a pointer from a framework's pool block to the tensor in it, where that is known. */
#include "analyzer/model/tensors.h"

#include <string.h>

static const char *pool_owner_of_object(const char *path)
{
    static const struct {
        const char *part, *owner;
    } frameworks[] = {{"/libc10_cuda", POOL_OF_TORCH}, {"/cupy/", "CuPy"},
                      {"/cupy_backends/", "CuPy"},     {"/jaxlib/", "JAX"},
                      {"/jax_plugins/", "JAX"},        {"/libtensorflow", "TensorFlow"}};
    for (size_t i = 0; i < G_N_ELEMENTS(frameworks); i++)
        if (strstr(path, frameworks[i].part))
            return frameworks[i].owner;
    return NULL;
}

const char *pool_owner_of_stack(const struct stack *stack)
{
    for (size_t i = 0; stack && i < stack->count; i++) {
        const struct event_object *object = stack->addresses[i].object;
        /* A library allocates for itself, whichever framework called it. */
        if (object && strstr(object->path, "/nvidia/") && !strstr(object->path, "/libcudart") &&
            !strstr(object->path, "/libcuda.so"))
            return NULL;
        if (object && pool_owner_of_object(object->path))
            return pool_owner_of_object(object->path);
    }
    return NULL;
}

bool process_caches_memory(const struct process *process)
{
    FOR_EACH (const struct event_object, object, process->objects)
        if (pool_owner_of_object(object->path))
            return true;
    return false;
}

static bool is_pool_block(const struct pointer *pointer, const struct process *process)
{
    /* The driver's own pools show each array. */
    if (pointer->buffer->kind >= BUFFER_GLOBAL || pointer->buffer->kind == BUFFER_POOLED)
        return false;
    const struct stack *stack = pointer->allocation_stack;
    if (!stack || !stack->count)
        return process_caches_memory(process);
    const char *owner = pool_owner_of_stack(stack);
    const char *uncached = process_variable(process, "PYTORCH_NO_CUDA_MEMORY_CACHING");
    return owner && !(g_str_equal(owner, POOL_OF_TORCH) && uncached && !g_str_equal(uncached, "0"));
}

static void find_answers(const struct snapshot *snapshot, const struct event_snapshot_op *op,
                         uint64_t address, const struct event_snapshot_tensor *answers[2])
{
    uint32_t graph = op ? op->graph : 0;
    uint64_t launch = op && !graph ? op->launch : 0;
    FOR_EACH (const struct event, event, process_events(snapshot->process, EVENT_snapshot_tensor)) {
        const struct event_snapshot_tensor *tensor = &event->as.snapshot_tensor;
        if (tensor->pointer != address || tensor->snapshot != snapshot->event->id ||
            tensor->graph != graph || tensor->launch != launch ||
            address - tensor->address >= tensor->size)
            continue;
        if (!answers[0])
            answers[0] = tensor;
        else if (tensor->made_stack != answers[0]->made_stack)
            answers[1] = tensor;
    }
}

static bool is_believable(const struct event_snapshot_tensor *tensor,
                          const struct event_snapshot_op *op, bool released, bool is_whole_argument)
{
    /* What is made in a capture has the graph's own pool, where one address serves many. */
    if (tensor->graph)
        return tensor->is_former ? released : tensor->made < tensor->when;
    /* A struct's padding is full of addresses from earlier launches. */
    return released || (op && (!tensor->is_former || is_whole_argument));
}

void pointer_find_tensor(struct pointer *pointer, const struct snapshot *snapshot,
                         const struct event_snapshot_op *op, bool is_whole_argument)
{
    const struct process *process = snapshot->process;
    if (!pointer->buffer || !is_pool_block(pointer, process))
        return;
    pointer->is_block = true;
    pointer->allocation_stack = NULL;
    const struct event_snapshot_tensor *answers[2] = {0};
    if (!op || op->kind == OP_KERNEL)
        find_answers(snapshot, op, pointer->address, answers);
    const struct event_snapshot_tensor *tensor = answers[0];
    bool released = pointer->target == TARGET_FREED || pointer->target == TARGET_FREED_EARLY;
    if (!tensor || !is_believable(tensor, op, released, is_whole_argument))
        return;

    struct event_snapshot_buffer buffer = {.address = tensor->address,
                                           .size = tensor->size,
                                           .kind = BUFFER_TENSOR,
                                           .device = tensor->device,
                                           .name = "",
                                           .freed = released ? pointer->buffer->freed : 0};
    bool dropped_first = tensor->is_former || (op && tensor->graph && tensor->is_dropped &&
                                               (!op->launch || tensor->dropped < op->launch));
    pointer->block = pointer->buffer;
    pointer->buffer = arena_copy(process->trace->arena, &buffer, sizeof buffer);
    pointer->tensor = tensor;
    pointer->earlier_tensor = answers[1];
    pointer->is_block = pointer->ends_live_buffer = false;
    pointer->allocation_stack = process_stack(process, tensor->made_stack);
    pointer->release_stack = released ? pointer->free_stack : NULL;
    pointer->free_stack =
        dropped_first || released ? process_stack(process, tensor->dropped_stack) : NULL;
    if (dropped_first)
        pointer->target = TARGET_FREED;
}
