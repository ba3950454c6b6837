/* Narrows a pointer from a framework's pool block to the tensor in it, where that is known. */
#include "analyzer/model/tensors.h"

#include <string.h>

#include "common/text.h"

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
    static const char *const libraries[] = {"libcublas",   "libcudnn",    "libcufft", "libcurand",
                                            "libcusolver", "libcusparse", "libnccl"};
    for (size_t i = 0; stack && i < stack->count; i++) {
        const struct event_object *object = stack->addresses[i].object;
        /* A library allocates for itself, whichever framework called it. */
        if (object && HAS_ANY_PREFIX(file_name(object->path), libraries))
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
    /* PyTorch's cache of pinned memory is in another library than its GPU allocator. */
    if (!stack || !stack->count || pointer->buffer->device < 0)
        return process_caches_memory(process);
    const char *owner = pool_owner_of_stack(stack);
    const char *uncached = process_variable(process, "PYTORCH_NO_CUDA_MEMORY_CACHING");
    return owner && !(g_str_equal(owner, POOL_OF_TORCH) && uncached && !g_str_equal(uncached, "0"));
}

struct answers {
    const struct event_snapshot_tensor *tensor, *earlier;
};

static struct answers find_answers(const struct snapshot *snapshot,
                                   struct event_snapshot_tensor asked)
{
    struct answers answers = {0};
    FOR_EACH (const struct event, event, process_events(snapshot->process, EVENT_snapshot_tensor)) {
        const struct event_snapshot_tensor *tensor = &event->as.snapshot_tensor;
        if (tensor->pointer != asked.pointer || tensor->snapshot != snapshot->event->id ||
            tensor->graph != asked.graph || tensor->kernel != asked.kernel ||
            tensor->launch != asked.launch || asked.pointer - tensor->address >= tensor->size)
            continue;
        if (!answers.tensor)
            answers.tensor = tensor;
        else if (tensor->made_stack != answers.tensor->made_stack)
            answers.earlier = tensor;
    }
    return answers;
}

static struct answers choose_answers(const struct pointer *pointer, const struct snapshot *snapshot,
                                     const struct event_snapshot_op *op)
{
    struct event_snapshot_tensor asked = {.pointer = pointer->address};
    if (op && op->kind != OP_KERNEL)
        return (struct answers){0};
    if (op && op->graph)
        asked.graph = op->graph;
    else if (op)
        asked.launch = op->launch;
    struct answers answers = find_answers(snapshot, asked);
    if (answers.tensor && answers.tensor->is_doubtful)
        return (struct answers){0};
    if (!op || op->graph || !pointer->never_varied || !answers.tensor || !answers.tensor->is_former)
        return answers;
    /* The address had been taken by the kernel's first launch, whoever has been there since. */
    struct answers first =
        find_answers(snapshot, (struct event_snapshot_tensor){.pointer = pointer->address,
                                                              .kernel = op->kernel});
    bool fits = first.tensor && first.tensor->is_dropped &&
                (!first.tensor->is_doubtful || first.tensor->address == pointer->address);
    return fits ? first : answers;
}

static bool is_believable(const struct event_snapshot_tensor *tensor,
                          const struct event_snapshot_op *op, bool released, bool is_whole_argument)
{
    /* What is made in a capture has the graph's own pool, where one address serves many. */
    if (tensor->graph)
        return tensor->is_former ? released : tensor->made < tensor->when;
    /* A struct's padding is full of addresses from earlier launches. */
    return released || (op && (is_whole_argument || !(tensor->is_former || tensor->kernel)));
}

/* An expandable segment is given back in pieces, and a tensor's first may be shared and stay. */
static void find_released_piece(struct pointer *pointer, struct event_snapshot_buffer *tensor,
                                const struct snapshot *snapshot, const struct event_snapshot_op *op)
{
    const struct event_snapshot_access *access = snapshot->access;
    if (!access || !access->has_address || access->address - tensor->address >= tensor->size)
        return;
    struct pointer piece = {.address = access->address};
    pointer_join(&piece, snapshot, op);
    if (piece.target == TARGET_FREED) {
        tensor->freed = piece.buffer->freed;
        pointer->release_stack = piece.free_stack;
    }
}

void pointer_find_tensor(struct pointer *pointer, const struct snapshot *snapshot,
                         const struct event_snapshot_op *op, bool is_whole_argument)
{
    const struct process *process = snapshot->process;
    if (!pointer->buffer || !is_pool_block(pointer, process))
        return;
    pointer->is_block = true;
    pointer->allocation_stack = NULL;
    struct answers answers = choose_answers(pointer, snapshot, op);
    const struct event_snapshot_tensor *tensor = answers.tensor;
    bool released = pointer_is_freed(pointer);
    if (!tensor || !is_believable(tensor, op, released, is_whole_argument))
        return;

    struct event_snapshot_buffer buffer = {.address = tensor->address,
                                           .size = tensor->size,
                                           .kind = BUFFER_TENSOR,
                                           .device = tensor->device,
                                           .name = "",
                                           .freed = released ? pointer->buffer->freed : 0};
    bool dropped_first = tensor->is_former || tensor->kernel ||
                         (op && tensor->graph && tensor->is_dropped &&
                          (!op->launch || tensor->dropped < op->launch));
    pointer->block = pointer->buffer;
    pointer->tensor = tensor;
    pointer->earlier_tensor = answers.earlier;
    pointer->is_block = pointer->ends_live_buffer = false;
    pointer->allocation_stack = process_stack(process, tensor->made_stack);
    pointer->release_stack = released ? pointer->free_stack : NULL;
    pointer->free_stack =
        dropped_first || released ? process_stack(process, tensor->dropped_stack) : NULL;
    if (dropped_first && !released && op)
        find_released_piece(pointer, &buffer, snapshot, op);
    pointer->buffer = arena_copy(process->trace->arena, &buffer, sizeof buffer);
    if (dropped_first)
        pointer->target = TARGET_FREED;
}
