#include "analyzer/rules/memory/shortage_cause.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/model/tensors.h"
#include "analyzer/rules/memory/group_holders.h"

enum { MANY_BUFFERS = 8 };

struct shortage {
    struct finding *finding;
    const struct event_memory_usage *usage;
    const struct stack *stack; /* of the call that failed */
    bool at_limit;
    uint64_t held, elsewhere, cached;
    uint64_t leaked;
    const struct holder *largest, *leak, *pool;
};

bool error_is_torch_limit(const struct error *error)
{
    return g_str_equal(error->event->call, TORCH_ALLOCATOR_CALL);
}

static void conclude(const struct shortage *shortage, const char *cause, const char *words)
{
    struct finding *finding = shortage->finding;
    finding_detail(finding, "cause", cause);
    if (words)
        finding_title(finding, "%s: %s", finding->title, words);
}

static void explain_leak(const struct shortage *shortage)
{
    struct finding *finding = shortage->finding;
    const struct holder *leak = shortage->leak;
    if (leak->owner) {
        conclude(shortage, "leak",
                 arena_printf(finding->arena, "%s's pool kept growing", leak->owner));
        finding_help(finding,
                     "look for arrays that a loop keeps, as in a list or a cache; the pool "
                     "does not show which lines made them");
        return;
    }
    const char *place = finding_keep(finding, frame_place(leak->site));
    if (leak->caller && leak->kind == HOLDER_TENSORS)
        place = finding_keep(finding, frame_place(leak->caller));
    else if (leak->caller) /* the site may be a wrapper, or the loop itself */
        place = arena_printf(finding->arena, "%s (under %s)", place,
                             finding_keep(finding, frame_place(leak->caller)));
    conclude(
        shortage, "leak",
        arena_printf(finding->arena, "probably a leak, as the memory from %s kept growing", place));
    if (leak->kind == HOLDER_BUFFERS)
        finding_help(finding, "free what %s allocates in each pass, or allocate it once", place);
    else if (leak->callee && !stack_calls_module(leak->stack))
        finding_help(finding, "%s piles up tensors: have it keep fewer, or move them to the CPU",
                     finding_keep(finding, frame_describe(leak->callee)));
    else
        finding_help(finding,
                     "do not keep the results of %s from pass to pass, or keep only their "
                     ".detach().cpu() or .item()",
                     place);
    if (stack_calls_module(leak->stack))
        finding_help(finding, "a result keeps its whole autograd graph, so evaluate under "
                              "torch.no_grad()");
}

static bool has_expandable_segments(const struct process *process)
{
    static const char *const names[] = {"PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        const char *value = process_variable(process, names[i]);
        if (value && strstr(value, "expandable_segments:True"))
            return true;
    }
    return false;
}

static void explain_fragments(const struct shortage *shortage)
{
    struct finding *finding = shortage->finding;
    conclude(shortage, "fragmentation",
             arena_printf(finding->arena, "its cache has %s free, but in smaller pieces",
                          finding_size(finding, shortage->cached)));
    if (!has_expandable_segments(finding->process))
        finding_help(finding, "set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True");
    else
        finding_help(finding, "each stream and each CUDA graph has a cache of its own: use fewer, "
                              "or let graphs share a pool");
}

static const char *help_for_pool(const char *owner)
{
    if (g_str_equal(owner, "JAX"))
        return "JAX takes its pool at the start: lower XLA_PYTHON_CLIENT_MEM_FRACTION, or set "
               "XLA_PYTHON_CLIENT_PREALLOCATE=false";
    if (g_str_equal(owner, "TensorFlow"))
        return "TensorFlow takes its pool at the start: set TF_FORCE_GPU_ALLOW_GROWTH=true";
    if (g_str_equal(owner, "CuPy"))
        return "call cupy.get_default_memory_pool().free_all_blocks() first, or set "
               "CUPY_GPU_MEMORY_LIMIT";
    return "call torch.cuda.empty_cache() first, or leave room with "
           "torch.cuda.set_per_process_memory_fraction()";
}

static void explain_pool(const struct shortage *shortage)
{
    struct finding *finding = shortage->finding;
    const struct holder *pool = shortage->pool;
    conclude(shortage, "pool",
             arena_printf(finding->arena, "%s holds %s", finding_keep(finding, holder_name(pool)),
                          finding_size(finding, pool->bytes)));
    finding_help(finding, "%s", help_for_pool(pool->owner));
}

static void explain_working_set(const struct shortage *shortage)
{
    const struct holder *largest = shortage->largest;
    bool of_tensors = largest && largest->kind == HOLDER_TENSORS;
    const char *help = "free buffers that are no longer needed, or use a smaller batch";
    if (of_tensors && stack_sets_up_model(largest->stack))
        help = "the model's weights take the most: use a smaller type such as bfloat16, or spread "
               "them over several GPUs";
    else if (of_tensors && stack_calls_module(largest->stack))
        help = "the model's activations take the most: use a smaller batch or checkpointing, "
               "evaluate under torch.no_grad(), and keep no results of earlier calls";
    else if (largest && !of_tensors && largest->count >= MANY_BUFFERS)
        help = "the largest holder has many buffers: free those that are no longer needed, or make "
               "them smaller";
    else if (of_tensors)
        help = "drop tensors that are no longer needed, or use a smaller batch";
    conclude(shortage, "working-set", NULL);
    finding_help(shortage->finding, "%s", help);
}

static void weigh_holders(struct shortage *shortage, const struct holders *holders)
{
    FOR_EACH (const struct holder, holder, holders->lines) {
        if (!shortage->largest && !holder->owner)
            shortage->largest = holder;
        if (!shortage->pool && holder->owner)
            shortage->pool = holder;
        if (holder->leaked > (shortage->leak ? shortage->leak->leaked : 0))
            shortage->leak = holder;
        shortage->leaked += holder->leaked;
    }
}

/* A pool that fills up is merely in use. One that another allocator runs into is in the way. */
static bool pool_is_in_the_way(const struct shortage *shortage)
{
    const struct holder *pool = shortage->pool;
    if (!pool || pool->bytes < shortage->usage->asked)
        return false;
    if (pool->kind == HOLDER_CACHE)
        return !shortage->usage->by_torch && pool->bytes > shortage->held / 10;
    bool is_preallocated = pool->largest > shortage->usage->total / 2;
    return is_preallocated || (pool->bytes > shortage->held / 2 &&
                               g_strcmp0(pool_owner_of_stack(shortage->stack), pool->owner) != 0);
}

/* Weights may take most of the GPU, so what grew is weighed against the request too. */
static bool is_leak(const struct shortage *shortage)
{
    uint64_t leaked = shortage->leaked, asked = shortage->usage->asked;
    return leaked > shortage->cached && (leaked > MAX(shortage->held, asked) / 4 ||
                                         (leaked > shortage->held / 20 && leaked / 4 > asked));
}

/* The driver rounds a request up, and needs some of the last megabytes itself. */
static bool fits_what_was_free(const struct event_memory_usage *usage)
{
    enum { UNUSABLE = 16 << 20 };
    return usage->asked && usage->free >= UNUSABLE && usage->asked <= usage->free - UNUSABLE;
}

static void explain(const struct shortage *shortage)
{
    struct finding *finding = shortage->finding;
    const struct event_memory_usage *usage = shortage->usage;
    bool was_free = !usage->by_torch && fits_what_was_free(usage);
    bool others_matter =
        !shortage->at_limit && !was_free && usage->asked <= usage->free + shortage->elsewhere;
    if (usage->asked > INT64_MAX) {
        conclude(shortage, "too-large",
                 arena_printf(finding->arena, "probably a negative size, %" PRId64,
                              (int64_t)usage->asked));
        finding_help(finding, "check how the size is computed, and whether an int overflows");
    } else if (usage->asked > usage->total) {
        conclude(shortage, "too-large", NULL);
        finding_help(finding, "that is more than the whole GPU has: check how the size is "
                              "computed, or split the work");
    } else if (others_matter && shortage->elsewhere > shortage->held) {
        conclude(shortage, "other-process", "other processes probably hold most of it");
        finding_help(finding, "see what else uses the GPU with nvidia-smi, or choose another "
                              "with CUDA_VISIBLE_DEVICES");
    } else if (is_leak(shortage)) {
        explain_leak(shortage);
    } else if (usage->by_torch && shortage->cached >= usage->asked &&
               shortage->cached > usage->reserved / 10) {
        explain_fragments(shortage);
    } else if (!shortage->at_limit && pool_is_in_the_way(shortage)) {
        explain_pool(shortage);
    } else if (was_free) {
        conclude(shortage, "fragmentation", NULL);
        finding_help(finding, "that much was free, so look for fragmentation, a limit on the "
                              "memory pool, or a process that has just freed memory");
    } else if (usage->asked > shortage->held && shortage->held) {
        conclude(shortage, "too-large", NULL);
        finding_help(finding, "this one request is larger than all that the process holds: check "
                              "how its size is computed, or split the work");
    } else {
        explain_working_set(shortage);
        if (others_matter && shortage->elsewhere > usage->total / 8)
            finding_help(finding, "or see with nvidia-smi what holds the other %s",
                         finding_size(finding, shortage->elsewhere));
    }
}

void shortage_explain(struct finding *finding, const struct error *error,
                      const struct event_memory_usage *usage)
{
    uint64_t used = usage->total - MIN(usage->free, usage->total), held = MIN(usage->held, used);
    struct shortage shortage = {.finding = finding,
                                .usage = usage,
                                .stack = process_stack(error->process, error->event->stack),
                                .at_limit = error_is_torch_limit(error),
                                .held = held,
                                .elsewhere = used - held,
                                .cached = usage->reserved - MIN(usage->tensors, usage->reserved)};
    if (finding->holders)
        weigh_holders(&shortage, finding->holders);
    explain(&shortage);
    if (shortage.at_limit && usage->asked <= usage->free)
        finding_help(finding,
                     "or raise the limit that torch.cuda.set_per_process_memory_fraction() "
                     "or PYTORCH_CUDA_ALLOC_CONF sets");
}
