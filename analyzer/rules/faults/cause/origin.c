#include "analyzer/rules/faults/cause/origin.h"

#include <string.h>

#include "analyzer/model/tensors.h"
#include "analyzer/rules/faults/fault_source.h"

#define PAGE ((double)FAULT_PAGE_SIZE)
#define WRAP (1ULL << 32)
/* The natural logarithm of the number of pages that there are. */
#define LOG_PAGES 24
/* A count that is further out than this is likely no count at all. */
#define EXCESS_MAX 1024
/* A loop that runs off its buffer meets a gap sooner than this. */
#define LEAP_MIN (256 << 20)
/* And it seldom faults this far into the gap. */
#define STRIDE_MIN (8 << 20)

/* How common each mistake is. Only their ratios matter. */
#define SHARE_NEAR 0.3 /* anywhere within the buffer's own size of it */
#define SHARE_FAR 0.3  /* at a distance of any order of magnitude */
#define SHARE_INDEX 0.1
#define SHARE_COUNT 0.3
#define SHARE_PRODUCT 0.03
#define SHARE_THREADS 0.1
#define SHARE_WRAP 1.0
#define SHARE_UNSIGNED 0.1
#define SHARE_EXTREME 0.02
#define SHARE_PLAIN_STRIDE 0.25
#define SHARE_PLAIN_LEAP 0.05
#define SHARE_BAD_POINTER 3.0

/* How likely the kernel is to make the access through a pointer. */
#define USE_SHOWN 1.0
#define USE_UNKNOWN 0.5
#define USE_UNLIKELY 0.02
#define USE_NEVER 1e-5

static const uint64_t element_sizes[] = {4, 2, 8, 1, 16};

/* One pointer under trial. */
struct trial {
    const struct culprit *culprit;
    const struct event_snapshot_access *around; /* the buffers near the page; or NULL */
    uint64_t page;
    bool is_plainly_indexed; /* by thread numbers and arguments alone */
    uint64_t element;        /* the bytes of what the pointer points to, or 0 if unknown */
    struct origin best;
    double best_weight;
};

static void consider(struct trial *trial, double weight, struct origin mistake)
{
    trial->best.weight += weight;
    if (weight <= trial->best_weight)
        return;
    mistake.argument = trial->best.argument;
    mistake.pointer = trial->best.pointer;
    mistake.weight = trial->best.weight;
    trial->best = mistake;
    trial->best_weight = weight;
}

/* The chance of one page at that distance, if every order of magnitude is as likely. */
static double far_chance(uint64_t distance)
{
    return PAGE / (((double)distance + PAGE) * LOG_PAGES);
}

static double chance_among(uint64_t bytes)
{
    return PAGE / MAX((double)bytes, PAGE);
}

static uint64_t apart(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

uint64_t distance_from_buffer(uint64_t page, const struct event_snapshot_buffer *buffer)
{
    uint64_t end = buffer->address + buffer->size, page_end = page + FAULT_PAGE_SIZE;
    return page >= end ? page - end : page_end <= buffer->address ? buffer->address - page_end : 0;
}

bool argument_as_integer(const struct argument *argument, int64_t *value)
{
    const struct parameter *parameter = &argument->parameter;
    bool untyped = parameter->kind == TYPE_OPAQUE && !parameter->type && !argument->pointers->len;
    if ((parameter->kind != TYPE_SIGNED && parameter->kind != TYPE_UNSIGNED && !untyped) ||
        (parameter->size != 4 && parameter->size != 8) || parameter->hidden)
        return false;
    uint64_t bits = parameter_bits(parameter, argument->bytes);
    *value =
        parameter->size == 4 && parameter->kind != TYPE_UNSIGNED ? (int32_t)bits : (int64_t)bits;
    return true;
}

/* What the driver mapped. A tensor's neighbours in it can be run through without a fault. */
static const struct event_snapshot_buffer *mapping_of(const struct pointer *pointer)
{
    return pointer->block ? pointer->block : pointer->buffer;
}

/* Whether only mapped memory lies between the buffer and the gap that holds the page. */
static bool is_past_own_row(const struct trial *trial)
{
    const struct event_snapshot_access *around = trial->around;
    uint64_t start = mapping_of(trial->best.pointer)->address;
    return around && start >= around->row_start && start < around->row_end &&
           trial->page >= around->row_end;
}

/*
 * A loop that runs off the end faults near the first page that is not mapped, which may lie beyond
 * other buffers.
 */
static double sweep_chance(const struct trial *trial)
{
    const struct event_snapshot_buffer *buffer = mapping_of(trial->best.pointer);
    uint64_t end = buffer->address + buffer->size, edge = end + -end % MAPPING_UNIT;
    double direct = far_chance(trial->page - MIN(edge, trial->page));
    if (!is_past_own_row(trial))
        return direct;
    return MAX(direct, far_chance(trial->page - trial->around->row_end) / 2);
}

/* It takes bad data, as a rule, to get far from a buffer. */
static double chance_of_leap(const struct trial *trial)
{
    const struct pointer *pointer = trial->best.pointer;
    const struct event_snapshot_buffer *buffer = mapping_of(pointer);
    uint64_t distance = distance_from_buffer(trial->page, buffer);
    /* The size of a pool block says nothing of the array's. */
    if (!trial->is_plainly_indexed || (distance <= buffer->size && !pointer->is_block))
        return 1;
    if (distance > MAX(buffer->size, LEAP_MIN))
        return SHARE_PLAIN_LEAP;
    uint64_t into_gap = is_past_own_row(trial) ? trial->page - trial->around->row_end : distance;
    return into_gap > STRIDE_MIN ? SHARE_PLAIN_STRIDE : 1;
}

static void try_offset(struct trial *trial)
{
    const struct event_snapshot_buffer *buffer = mapping_of(trial->best.pointer);
    uint64_t distance = distance_from_buffer(trial->page, buffer);
    /* Running off the start is the rarer mistake. */
    double chance = trial->page < buffer->address
                        ? far_chance(distance - MIN(buffer->address % MAPPING_UNIT, distance)) / 2
                        : sweep_chance(trial);
    double weight = SHARE_FAR * chance;
    if (distance <= buffer->size)
        weight += SHARE_NEAR * chance_among(buffer->size);
    consider(trial, weight * chance_of_leap(trial), (struct origin){.mistake = MISTAKE_OFFSET});
}

static void try_wraps(struct trial *trial, uint64_t element, double share)
{
    const struct pointer *pointer = trial->best.pointer;
    uint64_t room = pointer->buffer->address + pointer->buffer->size - pointer->address;
    uint64_t offset = trial->page - pointer->address, period = WRAP * element;
    uint64_t meant = offset + period;
    if (room > period / 2 && meant + FAULT_PAGE_SIZE > period / 2 && meant < MIN(room, period))
        consider(trial, share * SHARE_WRAP * chance_among(MIN(room, period) - period / 2),
                 (struct origin){.mistake = MISTAKE_WRAP, .element = element});
}

/* The largest 32-bit indexes, times any power of two, end just short of a power of two. */
static void try_extremes(struct trial *trial)
{
    const struct pointer *pointer = trial->best.pointer;
    uint64_t offset = trial->page - pointer->address;
    uint64_t near = MIN(MAX(pointer->buffer->size, MAPPING_UNIT), WRAP / 64);
    for (uint64_t power = WRAP / 2; power < WRAP << 20; power *= 2) {
        if (offset > power || power - offset > near)
            continue;
        bool is_unsigned = trial->element > 1 && power == WRAP * trial->element;
        consider(trial,
                 (is_unsigned ? SHARE_UNSIGNED : SHARE_EXTREME) * far_chance(power - offset) *
                     chance_of_leap(trial),
                 (struct origin){.mistake = is_unsigned ? MISTAKE_UNSIGNED : MISTAKE_EXTREME});
    }
}

static void try_indexes(struct trial *trial, uint64_t element, double share)
{
    const struct pointer *pointer = trial->best.pointer;
    uint64_t end = pointer->buffer->address + pointer->buffer->size;
    FOR_EACH (const struct argument, number, trial->culprit->arguments) {
        int64_t index;
        if (!argument_as_integer(number, &index))
            continue;
        /* Each thread may add its own index. A number that leads to the very end is the count. */
        uint64_t address = pointer->address + (uint64_t)index * element;
        if (apart(address, trial->page) < FAULT_PAGE_SIZE &&
            address - pointer->buffer->address > end - pointer->buffer->address)
            consider(
                trial, share * SHARE_INDEX,
                (struct origin){.mistake = MISTAKE_INDEX, .number = number, .element = element});
    }
}

static void try_count(struct trial *trial, double share, struct origin count)
{
    const struct pointer *pointer = trial->best.pointer;
    uint64_t room = pointer->buffer->address + pointer->buffer->size - pointer->address, bytes;
    if (g_uint64_checked_mul(&bytes, count.count, count.element) && bytes > room &&
        bytes / EXCESS_MAX <= room && trial->page + FAULT_PAGE_SIZE > pointer->address + room &&
        trial->page - pointer->address < bytes)
        consider(trial, share * (chance_among(bytes - room) + 4 * sweep_chance(trial)), count);
}

static void try_counts(struct trial *trial, uint64_t element)
{
    const GPtrArray *arguments = trial->culprit->arguments;
    for (guint i = 0; i < arguments->len; i++) {
        struct origin count = {MISTAKE_COUNT, .number = arguments->pdata[i], .element = element};
        int64_t first, second;
        if (!argument_as_integer(count.number, &first) || first < 2)
            continue;
        count.count = (uint64_t)first;
        try_count(trial, SHARE_COUNT, count);
        /* Rows and columns come side by side. */
        count.factor = i + 1 < arguments->len ? arguments->pdata[i + 1] : NULL;
        if (count.factor && argument_as_integer(count.factor, &second) && second > 1 &&
            g_uint64_checked_mul(&count.count, count.count, (uint64_t)second))
            try_count(trial, SHARE_PRODUCT, count);
    }
    const struct event_snapshot_op *op = trial->culprit->op;
    uint64_t threads = (uint64_t)op->block_x * op->block_y * op->block_z;
    if (g_uint64_checked_mul(&threads, threads, (uint64_t)op->grid_x * op->grid_y * op->grid_z))
        try_count(
            trial, SHARE_THREADS,
            (struct origin){.mistake = MISTAKE_THREADS, .count = threads, .element = element});
}

static void try_leaving_buffer(struct trial *trial)
{
    try_offset(trial);
    if (!trial->best.argument)
        return;
    try_extremes(trial);
    uint64_t known = trial->element;
    for (size_t i = 0; i < G_N_ELEMENTS(element_sizes); i++) {
        uint64_t element = element_sizes[i];
        /* Code that knows the type can still count in bytes. */
        double share = !known ? 0.3 : element == known ? 1 : element == 1 ? 0.1 : 0;
        if (share == 0)
            continue;
        try_wraps(trial, element, share);
        try_indexes(trial, element, share);
    }
    if (known)
        try_counts(trial, known);
}

static void try_pointer(struct trial *trial)
{
    const struct pointer *pointer = trial->best.pointer;
    const struct event_snapshot_buffer *buffer = pointer->buffer;
    /* The pointer may be from an earlier and larger tensor than the last that was there. */
    if (pointer->tensor && buffer->freed && distance_from_buffer(trial->page, buffer))
        buffer = pointer->block;
    bool inside = buffer && trial->page + FAULT_PAGE_SIZE > buffer->address &&
                  trial->page < buffer->address + buffer->size;
    double near = far_chance(apart(trial->page, page_of(pointer->address)));
    /* A loop through a dropped tensor runs on for as long as its start is still mapped. */
    if (inside && pointer->tensor && pointer->target == TARGET_FREED && !pointer->block->freed)
        near = MAX(near, sweep_chance(trial));
    if (!buffer || buffer->kind == BUFFER_PAGEABLE)
        consider(trial, SHARE_BAD_POINTER * near, (struct origin){.mistake = MISTAKE_POINTER});
    else if (inside && (pointer->target != TARGET_BUFFER ||
                        trial->page + FAULT_PAGE_SIZE <= buffer->address + buffer->size))
        consider(trial, SHARE_BAD_POINTER * (near + chance_among(buffer->size)),
                 (struct origin){.mistake = MISTAKE_POINTER});
    else
        try_leaving_buffer(trial);
}

static double use_of(const struct culprit *culprit, const struct argument *argument,
                     const struct pointer *pointer, enum fault_access access, enum reach reach)
{
    if (culprit->op->kind == OP_COPY)
        return access == (argument == culprit->arguments->pdata[0] ? ACCESS_WRITE : ACCESS_READ)
                   ? USE_UNKNOWN
                   : USE_UNLIKELY;
    const struct parameter *parameter = &argument->parameter;
    if (reach != REACH_UNKNOWN)
        return reach == REACH_SHOWN ? USE_SHOWN : USE_NEVER;
    bool read_only = parameter->type && g_str_has_suffix(parameter->type, "const*");
    /* A struct's padding is full of stale host addresses. */
    bool padding = !pointer->typed && pointer->buffer && pointer->buffer->kind == BUFFER_PAGEABLE;
    return padding || parameter->hidden || (read_only && access > ACCESS_READ) ? USE_UNLIKELY
                                                                               : USE_UNKNOWN;
}

/* Where no type says, accesses of one scalar width do. */
static uint64_t element_of(const struct finding *finding, const struct culprit *culprit,
                           const struct argument *argument, const struct pointer *pointer)
{
    if (argument->parameter.alignment)
        return argument->parameter.alignment;
    struct pointer_use use = culprit_pointer_use(
        finding, culprit, argument->parameter.offset + pointer->offset, ACCESS_UNKNOWN);
    return use.narrowest == use.widest && use.widest <= sizeof(float) ? use.widest : 0;
}

static void add(struct origins *origins, struct origin origin, double use)
{
    origin.weight *= use;
    origins->total += origin.weight;
    if (origin.weight > origins->best.weight)
        origins->best = origin;
}

static bool has_buffer(const struct culprit *culprit, const struct event_snapshot_buffer *buffer)
{
    FOR_EACH (const struct argument, argument, culprit->arguments)
        FOR_EACH (const struct pointer, pointer, argument->pointers)
            if (mapping_of(pointer) == buffer)
                return true;
    return false;
}

/* A variable is dated by its lookup. */
static bool is_too_new(const struct culprit *culprit, const struct event_snapshot_buffer *buffer)
{
    return buffer->allocated > culprit->op->time && buffer->kind != BUFFER_GLOBAL;
}

/* A pointer that the kernel read from memory is one among very many. */
static double chance_of_stray(const struct pointer *pointer)
{
    enum { FEW_PAGES = 1 << 20, MANY_PAGES = 64 << 20 };
    if (pointer->target == TARGET_NULL)
        return 1;
    if (pointer->target != TARGET_HOST)
        return chance_among(MAX(pointer->buffer->size, MANY_PAGES));
    /* Other host mappings lie among the GPU's buffers, where an overrun can land by chance. */
    return *pointer->buffer->name == '[' ? chance_among(FEW_PAGES) : chance_among(WRAP);
}

/* The buffers at and around the page that no argument points to. */
static void add_indirect(struct origins *origins, const struct finding *finding,
                         const struct snapshot *snapshot, const struct culprit *culprit, double use)
{
    static const struct event_snapshot_access nothing;
    const struct event_snapshot_access *around = snapshot->access ? snapshot->access : &nothing;
    uint64_t page = page_of(finding->fault->address);
    uint64_t places[] = {page, around->buffer_below, around->buffer_above};
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        struct pointer found = {.address = places[i]};
        pointer_join(&found, snapshot, culprit->op);
        if (found.buffer ? has_buffer(culprit, found.buffer) || is_too_new(culprit, found.buffer)
                         : i || found.target != TARGET_NULL)
            continue;
        struct trial trial = {
            .culprit = culprit, .page = page, .around = around, .best = {.pointer = &found}};
        if (i)
            try_offset(&trial);
        else
            consider(&trial, chance_of_stray(&found), (struct origin){.mistake = MISTAKE_POINTER});
        add(origins, trial.best, use);
        if (origins->best.pointer != &found)
            continue;
        pointer_find_tensor(&found, snapshot, NULL, false);
        origins->best.pointer = arena_copy(finding->arena, &found, sizeof found);
    }
    add(origins, (struct origin){.weight = SHARE_FAR * far_chance(16 * WRAP)}, use);
}

struct origins origins_weigh(const struct finding *finding, const struct snapshot *snapshot,
                             const struct culprit *culprit)
{
    struct origins origins = {0};
    uint64_t page = page_of(finding->fault->address);
    enum fault_access access = finding->fault->access;
    unsigned possible = 0;
    bool best_possible = false;
    FOR_EACH (const struct argument, argument, culprit->arguments) {
        FOR_EACH (struct pointer, pointer, argument->pointers) {
            struct trial trial = {.culprit = culprit,
                                  .page = page,
                                  .around = snapshot->access,
                                  .best = {.argument = argument, .pointer = pointer}};
            struct pointer_use code = culprit_pointer_use(
                finding, culprit, argument->parameter.offset + pointer->offset, access);
            double use = use_of(culprit, argument, pointer, access, code.reach);
            trial.is_plainly_indexed = code.reach == REACH_SHOWN && !code.by_data;
            trial.element = element_of(finding, culprit, argument, pointer);
            try_pointer(&trial);
            add(&origins, trial.best, use);
            possible += use > USE_NEVER;
            best_possible = origins.best.pointer == pointer ? use > USE_NEVER : best_possible;
        }
    }
    /* No argument lies at that offset, so this asks about every other kind of pointer. */
    bool direct_only =
        culprit_pointer_use(finding, culprit, UINT32_MAX, access).reach == REACH_NEVER;
    add_indirect(&origins, finding, snapshot, culprit,
                 direct_only               ? USE_NEVER * USE_UNLIKELY
                 : culprit->arguments->len ? USE_UNLIKELY
                                           : USE_UNKNOWN);
    origins.has_rival = !direct_only || possible != 1 || !best_possible || !origins.best.argument;
    return origins;
}
