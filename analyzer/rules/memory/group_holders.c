#include "analyzer/rules/memory/group_holders.h"

#include <string.h>

#include "analyzer/model/tensors.h"
#include "common/text.h"

enum { MOMENTS_MAX = 256, RISES_MIN = 4 };
/* A line this close to the allocator makes one tensor each time that it runs. */
enum { WRAPPERS_MAX = 2 };

/* One recorded site, and the line that it counts for. */
struct source {
    struct usage_row now;
    const struct stack *stack;
    struct holder *holder;
    uint64_t history[];
};

struct grouping {
    struct arena *arena;
    const struct process *process;
    const struct event_memory_usage *usage;
    struct holders *holders;
    GHashTable *sources; /* by site */
    GPtrArray *in_order; /* the same */
    GHashTable *by_name; /* holders */
};

static bool is_torchs(const struct frame *frame)
{
    return strstr(frame->file, "-packages/torch/");
}

static bool is_module_call(const struct frame *frame)
{
    return g_str_has_suffix(frame->file, "/torch/nn/modules/module.py") &&
           g_str_has_suffix(frame->function, "_call_impl");
}

/* The index of the frame that called the outermost module, or -1. */
static int find_model_call(const GPtrArray *script)
{
    int found = -1;
    bool is_due = false;
    for (guint i = 0; script && i < script->len; i++) {
        if (is_due && !is_torchs(script->pdata[i]))
            found = (int)i;
        is_due = is_module_call(script->pdata[i]) || (is_due && is_torchs(script->pdata[i]));
    }
    return found;
}

bool stack_calls_module(const struct stack *stack)
{
    return stack && find_model_call(stack->script) >= 0;
}

bool stack_sets_up_model(const struct stack *stack)
{
    static const char *const functions[] = {"from_pretrained", "load_state_dict", "load_file",
                                            "load_model", NULL};
    static const char *const of_layers[] = {"__init__", "_apply", NULL};
    if (!stack || !stack->script || stack_calls_module(stack))
        return false;
    FOR_EACH (const struct frame, frame, stack->script)
        if (strstr(frame->file, "-packages/") &&
            (g_strv_contains(functions, frame->function) ||
             g_str_has_suffix(frame->file, "/torch/serialization.py") ||
             (strstr(frame->file, "/torch/nn/") && g_strv_contains(of_layers, frame->function))))
            return true;
    return false;
}

/* A trainer does everything under one line of the user's, and a model's lines serve every caller.
 */
static void place_in_script(struct holder *holder, const GPtrArray *script, guint site)
{
    int call = find_model_call(script);
    if (call > (int)site)
        holder->caller = script->pdata[call];
    else if (call >= 0 && call < (int)site)
        holder->callee = script->pdata[call];
    for (guint i = 0; call < 0 && i < site && !holder->callee; i++) {
        const struct frame *frame = script->pdata[i];
        if (strstr(frame->file, "-packages/") && !is_torchs(frame))
            holder->callee = frame;
    }
}

static void place(struct holder *holder, const struct stack *stack)
{
    holder->site = stack_site(stack, NULL);
    guint at;
    if (!stack || !holder->site)
        return;
    if (holder->site->is_script) {
        if (!g_ptr_array_find(stack->script, holder->site, &at))
            return;
        place_in_script(holder, stack->script, at);
        /* A script that calls the driver itself does so through a helper. */
        if (holder->kind == HOLDER_BUFFERS && !at && !holder->caller && stack->script->len > 1)
            holder->caller = stack->script->pdata[1];
        return;
    }
    /* A program may allocate everything through one function of its own. */
    g_autoptr(GPtrArray) frames = stack_user_frame(stack, NULL) ? stack_frames(stack, NULL) : NULL;
    if (frames && g_ptr_array_find(frames, holder->site, &at) && at + 1 < frames->len) {
        const struct frame *caller = frames->pdata[at + 1];
        if (*caller->file &&
            (caller->is_script || g_str_equal(caller->object, holder->site->object)))
            holder->caller = caller;
    }
}

static struct holder *holder_for(struct grouping *grouping, uint32_t site,
                                 const struct stack *stack)
{
    struct holder found = {HOLDER_TENSORS, .stack = stack};
    bool sees_tensors = grouping->usage->reserved;
    if (site_kind(site) == SITE_DRIVER) {
        found.owner = stack || !sees_tensors ? pool_owner_of_stack(stack) : POOL_OF_TORCH;
        found.kind = !found.owner                                              ? HOLDER_BUFFERS
                     : sees_tensors && g_str_equal(found.owner, POOL_OF_TORCH) ? HOLDER_CACHE
                                                                               : HOLDER_POOL;
    }
    if (!found.owner)
        place(&found, stack);
    g_autofree char *name = holder_name(&found);
    const char *key = arena_printf(grouping->arena, "%d %s %s", found.kind,
                                   found.site ? found.site->file : "", name);
    struct holder *holder = g_hash_table_lookup(grouping->by_name, key);
    if (holder)
        return holder;
    holder = arena_copy(grouping->arena, &found, sizeof found);
    holder->history =
        arena_adopt(grouping->arena, g_new0(uint64_t, grouping->holders->moment_count), g_free);
    g_hash_table_insert(grouping->by_name, (void *)key, holder);
    g_ptr_array_add(grouping->holders->lines, holder);
    return holder;
}

static struct source *source_of(struct grouping *grouping, uint32_t site)
{
    struct source *source = g_hash_table_lookup(grouping->sources, GUINT_TO_POINTER(site));
    if (source)
        return source;
    source = g_malloc0(sizeof *source + grouping->holders->moment_count * sizeof(uint64_t));
    source->now.site = site;
    source->stack = process_stack(grouping->process, site_stack(site));
    source->holder = holder_for(grouping, site, source->stack);
    g_hash_table_insert(grouping->sources, GUINT_TO_POINTER(site), source);
    g_ptr_array_add(grouping->in_order, source);
    return source;
}

static GPtrArray *find_samples(const struct process *process,
                               const struct event_memory_usage *usage)
{
    GPtrArray *samples = g_ptr_array_new();
    FOR_EACH (const struct event, event, process_events(process, EVENT_memory_sample)) {
        const struct event_memory_sample *sample = &event->as.memory_sample,
                                         *last =
                                             samples->len ? samples->pdata[samples->len - 1] : NULL;
        if (sample->device == usage->device && sample->allocations < usage->allocations &&
            (!last || last->allocations < sample->allocations))
            g_ptr_array_add(samples, (void *)sample);
    }
    if (samples->len >= MOMENTS_MAX)
        g_ptr_array_remove_range(samples, 0, samples->len - MOMENTS_MAX + 1);
    return samples;
}

static void read_rows(struct grouping *grouping)
{
    const struct event_memory_usage *usage = grouping->usage;
    g_autoptr(GPtrArray) samples = find_samples(grouping->process, usage);
    uint64_t *moments = arena_adopt(grouping->arena, g_new(uint64_t, samples->len + 1), g_free);
    grouping->holders->moments = moments;
    grouping->holders->moment_count = samples->len + 1;
    moments[samples->len] = usage->allocations;
    struct usage_row row;
    for (size_t at = 0; at + sizeof row <= usage->rows.count; at += sizeof row) {
        memcpy(&row, usage->rows.data + at, sizeof row);
        struct source *source = source_of(grouping, row.site);
        source->now = row;
        source->history[samples->len] = row.bytes;
    }
    for (guint i = 0; i < samples->len; i++) {
        const struct event_memory_sample *sample = samples->pdata[i];
        struct sample_row then;
        moments[i] = sample->allocations;
        for (size_t at = 0; at + sizeof then <= sample->rows.count; at += sizeof then) {
            memcpy(&then, sample->rows.data + at, sizeof then);
            source_of(grouping, then.site)->history[i] = (uint64_t)then.kibibytes << 10;
        }
    }
}

/*
 * What a site never gave back after each moment only rises. If it did so in several steps, and
 * until lately, this gives the moment at which it was a quarter of the way; and otherwise 0.
 */
static uint64_t growing_since(const struct holders *holders, const struct source *source)
{
    uint64_t kept = source->now.bytes, since = 0;
    unsigned rises = 0;
    for (size_t i = holders->moment_count - 1; i-- > 0;) {
        if (source->history[i] + 1024 <= kept) {
            kept = source->history[i];
            rises++;
        }
        if (!since && kept <= source->now.bytes / 4)
            since = holders->moments[i];
    }
    uint64_t latest = source->now.latest, end = holders->moments[holders->moment_count - 1];
    return rises >= RISES_MIN && latest > since && end - latest <= latest - since ? since : 0;
}

/* The line from which a framework was entered. */
static const struct frame *entry_of(const struct holder *holder)
{
    return holder->caller ? holder->caller : holder->callee ? holder->callee : holder->site;
}

/*
 * One call of a deep model grows layer by layer just as a leak does. It took several calls if some
 * other line had a turn in between.
 */
static bool grew_over_calls(const struct grouping *grouping, const struct source *source,
                            uint64_t since)
{
    const struct holder *holder = source->holder;
    if (holder->owner || !holder->site || !holder->site->is_script)
        return holder->owner || holder->site;
    if (holder->site->of_main || stack_sets_up_model(source->stack))
        return false;
    guint depth;
    bool is_direct = g_ptr_array_find(source->stack->script, holder->site, &depth) &&
                     depth <= WRAPPERS_MAX && !holder->callee;
    if ((is_direct || holder->kind == HOLDER_BUFFERS) && !stack_calls_module(source->stack))
        return true;
    const struct frame *entry = entry_of(holder);
    FOR_EACH (const struct source, other, grouping->in_order) {
        const struct frame *its = entry_of(other->holder);
        uint64_t turn =
            other->now.latest < source->now.latest ? other->now.latest : other->now.previous;
        if (its && other->holder->kind == holder->kind &&
            site_kind(other->now.site) != SITE_SMALL_TENSOR && turn > since &&
            turn < source->now.latest &&
            (its->line != entry->line || !g_str_equal(its->file, entry->file)))
            return true;
    }
    return false;
}

/* A program that has neither run nor freed anything is still building its data. */
static bool is_setting_up(const struct grouping *grouping)
{
    const struct error *error = process_error(grouping->process, grouping->usage->error);
    uint64_t live = 0;
    FOR_EACH (const struct source, source, grouping->in_order)
        live += source->now.count;
    return error && !error->event->launches && live == grouping->usage->allocations;
}

static void add_up(const struct grouping *grouping)
{
    bool may_leak = !is_setting_up(grouping);
    FOR_EACH (const struct source, source, grouping->in_order) {
        struct holder *holder = source->holder;
        holder->bytes += source->now.bytes;
        holder->count += source->now.count;
        holder->largest = MAX(holder->largest, source->now.bytes / MAX(source->now.count, 1));
        for (size_t i = 0; i < grouping->holders->moment_count; i++)
            holder->history[i] += source->history[i];
        uint64_t since = growing_since(grouping->holders, source);
        if (may_leak && since && grew_over_calls(grouping, source, since))
            holder->leaked += source->now.bytes;
    }
}

static void take_tensors_out(struct holder *cache, const struct grouping *grouping)
{
    const struct holders *holders = grouping->holders;
    const struct event_memory_usage *usage = grouping->usage;
    FOR_EACH (const struct holder, holder, holders->lines)
        for (size_t i = 0; holder->kind == HOLDER_TENSORS && i < holders->moment_count; i++)
            cache->history[i] -= MIN(cache->history[i], holder->history[i]);
    cache->bytes = usage->reserved - MIN(usage->tensors, usage->reserved);
    cache->history[holders->moment_count - 1] = cache->bytes;
    cache->count = cache->leaked = 0;
}

static int compare_holders(const void *left, const void *right)
{
    const struct holder *a = *(void *const *)left, *b = *(void *const *)right;
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

struct holders *holders_group(struct arena *arena, const struct process *process,
                              const struct event_memory_usage *usage)
{
    struct holders *holders = ARENA_NEW(arena, struct holders);
    *holders = (struct holders){arena_list(arena), .capacity = usage->total};
    g_autoptr(GHashTable) sources = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) in_order = g_ptr_array_new_with_free_func(g_free);
    struct grouping grouping = {arena, process, usage, holders, sources, in_order, by_name};
    read_rows(&grouping);
    add_up(&grouping);
    bool knows_any = false;
    FOR_EACH (struct holder, holder, holders->lines) {
        if (holder->kind == HOLDER_CACHE)
            take_tensors_out(holder, &grouping);
        knows_any |= holder->bytes && (holder->site || holder->owner);
    }
    g_ptr_array_sort(holders->lines, compare_holders);
    return knows_any ? holders : NULL;
}
