/* Splits an op's bytes into arguments, and finds the pointers among them. */
#include "analyzer/model/arguments.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/model/tensors.h"

enum { WORD = sizeof(uint64_t), MEMBERS_SHOWN = 4 };

/* Where Linux puts mappings, and so where the driver puts buffers. */
#define LIKELY_ADDRESS_MIN (1ULL << 44)
#define LIKELY_ADDRESS_MAX (1ULL << 48)

struct reader {
    struct arena *arena;
    const struct snapshot *snapshot;
    const struct event_snapshot_op *op;
    const struct event_snapshot_history *history; /* or NULL */
};

static const struct event_snapshot_history *find_history(const struct snapshot *snapshot,
                                                         const struct event_snapshot_op *op)
{
    FOR_EACH (const struct event_snapshot_history, history, snapshot->histories)
        if (history->kernel == op->kernel && history->launches &&
            history->args.count >= op->args.count && history->varied.count >= op->args.count)
            return history;
    return NULL;
}

static enum novelty compare(const struct reader *reader, uint32_t offset, uint32_t size)
{
    const struct event_snapshot_history *history = reader->history;
    if (!history)
        return NOVELTY_UNKNOWN;
    enum novelty novelty = NOVELTY_SAME;
    for (uint32_t at = offset; at < offset + size; at++) {
        uint8_t changed = reader->op->args.data[at] ^ history->args.data[at];
        if (changed & ~history->varied.data[at])
            return NOVELTY_NEW;
        if (changed)
            novelty = NOVELTY_UNCLEAR;
    }
    return novelty;
}

static uint64_t word_at(struct bytes bytes, uint32_t offset)
{
    uint64_t word;
    memcpy(&word, bytes.data + offset, sizeof word);
    return word;
}

static void add_pointer(const struct reader *reader, struct argument *argument,
                        struct pointer pointer)
{
    pointer_find_tensor(&pointer, reader->snapshot, reader->op, argument->parameter.size == WORD);
    g_ptr_array_add(argument->pointers, arena_copy(reader->arena, &pointer, sizeof pointer));
}

static void read_word(const struct reader *reader, struct argument *argument, uint32_t at)
{
    struct pointer pointer = {.address = word_at(reader->op->args, at),
                              .offset = at - argument->parameter.offset,
                              .typed = argument->parameter.kind == TYPE_POINTER,
                              .novelty = compare(reader, at, WORD)};
    pointer_join(&pointer, reader->snapshot, reader->op);
    pointer.never_varied =
        reader->history && pointer.novelty == NOVELTY_SAME && !word_at(reader->history->varied, at);
    uint64_t before = reader->history ? word_at(reader->history->args, at) : 0;
    bool became_null = !pointer.address && pointer.novelty == NOVELTY_NEW &&
                       before >= LIKELY_ADDRESS_MIN && before < LIKELY_ADDRESS_MAX;
    if (pointer.typed || pointer.buffer || became_null)
        add_pointer(reader, argument, pointer);
}

static const char *format_struct(struct arena *arena, const struct argument *argument)
{
    GString *text = g_string_new("{");
    unsigned count = 0;
    FOR_EACH (const struct pointer, pointer, argument->pointers) {
        /* Padding is full of stale host addresses. */
        if ((pointer->buffer && pointer->buffer->kind == BUFFER_PAGEABLE) ||
            ++count > MEMBERS_SHOWN)
            continue;
        g_string_append_printf(text, "%s+%u: ", count > 1 ? ", " : "", pointer->offset);
        if (pointer->address)
            g_string_append_printf(text, "%#" PRIx64, pointer->address);
        else
            g_string_append(text, "null");
    }
    if (!count)
        g_string_append_printf(text, "%u bytes", argument->parameter.size);
    g_string_append(text, count > MEMBERS_SHOWN ? ", ...}" : "}");
    return arena_string(arena, text);
}

static struct argument *argument_create(struct arena *arena, struct parameter parameter,
                                        const char *label, const uint8_t *bytes)
{
    struct argument *argument = ARENA_NEW(arena, struct argument);
    *argument = (struct argument){parameter, label, .bytes = bytes, .pointers = arena_list(arena)};
    if (parameter.size <= WORD)
        argument->value = arena_adopt(
            arena, parameter_format(&parameter, parameter_bits(&parameter, bytes)), g_free);
    return argument;
}

static struct argument *read_argument(const struct reader *reader, struct parameter parameter,
                                      uint32_t index)
{
    struct arena *arena = reader->arena;
    uint32_t start = parameter.offset, end = start + parameter.size;
    const char *label = parameter.name ? arena_printf(arena, "`%s`", parameter.name)
                                       : arena_printf(arena, "argument %u", index);
    struct argument *argument =
        argument_create(arena, parameter, label, reader->op->args.data + start);
    argument->index = index;
    argument->novelty = compare(reader, start, parameter.size);
    if (reader->history) {
        argument->good_launches = reader->history->launches;
        argument->last_good_time = reader->history->last_finished;
        argument->last_good = parameter_bits(&parameter, reader->history->args.data + start);
        argument->varied = parameter_bits(&parameter, reader->history->varied.data + start);
    }
    /* The recorder looks up only aligned words. */
    if (parameter.kind == TYPE_POINTER || parameter.kind == TYPE_OPAQUE)
        for (uint32_t at = (start + WORD - 1) / WORD * WORD; at + WORD <= end; at += WORD)
            read_word(reader, argument, at);
    if (!argument->value)
        argument->value = format_struct(arena, argument);
    return argument;
}

static struct argument *read_end(const struct reader *reader, const char *label,
                                 const uint64_t *address)
{
    struct parameter parameter = {.kind = TYPE_POINTER, .size = WORD};
    struct argument *argument =
        argument_create(reader->arena, parameter, label, (const uint8_t *)address);
    struct pointer pointer = {.address = *address, .typed = true};
    pointer_join(&pointer, reader->snapshot, reader->op);
    /* A copy reaches the host and other GPUs. */
    if (pointer.target == TARGET_HOST || pointer.target == TARGET_OTHER_GPU)
        pointer.target = TARGET_BUFFER;
    add_pointer(reader, argument, pointer);
    return argument;
}

GPtrArray *arguments_read(struct arena *arena, const struct snapshot *snapshot,
                          const struct event_snapshot_op *op, const char *demangled)
{
    GPtrArray *arguments = arena_list(arena);
    struct reader reader = {arena, snapshot, op, find_history(snapshot, op)};
    if (op->kind == OP_COPY && op->size) {
        g_ptr_array_add(arguments, read_end(&reader, "the destination", &op->destination));
        if (op->source)
            g_ptr_array_add(arguments, read_end(&reader, "the source", &op->source));
    }
    const struct event_kernel *kernel = process_kernel(snapshot->process, op->kernel);
    if (op->kind != OP_KERNEL || !kernel || !op->args.count)
        return arguments;
    const struct parameter *parameters =
        signature_of_kernel(arena, snapshot->process, kernel, demangled);
    for (uint32_t i = 0; i < kernel->layout.count &&
                         (uint64_t)parameters[i].offset + parameters[i].size <= op->args.count;
         i++)
        g_ptr_array_add(arguments, read_argument(&reader, parameters[i], i));
    return arguments;
}
