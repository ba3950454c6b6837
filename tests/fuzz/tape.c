#include "tests/fuzz/tape.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/cursor.h"
#include "format/trace_layout.h"

enum { TAPE_FILE = 0xff, FILE_SIZE_MAX = 1 << 20, ZEROS_KEPT = 8 };

static void add_number(struct tape *tape, uint64_t number)
{
    do {
        uint8_t byte = (number & 0x7f) | (number > 0x7f ? 0x80 : 0);
        g_byte_array_append(tape->bytes, &byte, 1);
    } while (number >>= 7);
}

static void add_block(struct tape *tape, const void *data, size_t size)
{
    add_number(tape, size);
    g_byte_array_append(tape->bytes, data, (guint)size);
}

static void add_text(struct tape *tape, const char *text)
{
    g_byte_array_append(tape->bytes, (const uint8_t *)text, (guint)strlen(text) + 1);
}

static void add_field(struct tape *tape, enum field_type type, const void *value)
{
    const struct bytes *bytes = value;
    const struct words *words = value;
    if (type == FIELD_STR) {
        add_text(tape, *(const char *const *)value);
    } else if (type == FIELD_BYTES) {
        add_block(tape, bytes->data, bytes->count);
    } else if (type == FIELD_WORDS) {
        add_number(tape, words->count);
        for (uint32_t i = 0; i < words->count; i++)
            add_number(tape, words->data[i]);
    } else if (type == FIELD_U32 || type == FIELD_I32) {
        add_number(tape, *(const uint32_t *)value);
    } else {
        add_number(tape, *(const uint64_t *)value);
    }
}

void tape_add_event(struct tape *tape, const struct event *event)
{
    struct event change = *event;
    change.process ^= tape->previous.process;
    change.thread ^= tape->previous.thread;
    g_byte_array_append(tape->bytes, &(uint8_t){event->type}, 1);
    add_number(tape, event->time - tape->previous.time);
    struct event_class class = event_class_of(event->type);
    for (size_t i = 0; i < class.field_count; i++)
        add_field(tape, class.fields[i].type, (const char *)&change + class.fields[i].offset);
    tape->previous = *event;
}

void tape_add_file(struct tape *tape, const char *name, const uint8_t *data, size_t size)
{
    g_byte_array_append(tape->bytes, &(uint8_t){TAPE_FILE}, 1);
    add_text(tape, name);
    add_number(tape, size);
    for (size_t at = 0; at < size; at++) {
        if (!data[at])
            continue;
        const uint8_t *zeros = memmem(data + at, size - at, (char[ZEROS_KEPT]){0}, ZEROS_KEPT);
        size_t end = zeros ? (size_t)(zeros - data) + ZEROS_KEPT : size;
        add_block(tape, data + at, end - at);
        add_number(tape, at);
        at = end - 1;
    }
    add_number(tape, 0);
}

static struct cursor take_block(struct cursor *input)
{
    uint64_t size = cursor_uleb(input);
    return cursor_take(input, MIN(size, input->left));
}

static const char *take_text(struct cursor *input)
{
    const char *text = cursor_text(input);
    return text ? text : "";
}

static void take_field(struct arena *arena, struct cursor *input, enum field_type type, void *value)
{
    if (type == FIELD_STR) {
        *(const char **)value = take_text(input);
    } else if (type == FIELD_BYTES) {
        struct cursor block = take_block(input);
        *(struct bytes *)value = (struct bytes){block.at, (uint32_t)block.left};
    } else if (type == FIELD_WORDS) {
        uint64_t count = cursor_uleb(input);
        count = MIN(count, input->left);
        uint64_t *words = arena_adopt(arena, g_new(uint64_t, count), g_free);
        for (uint64_t i = 0; i < count; i++)
            words[i] = cursor_uleb(input);
        *(struct words *)value = (struct words){words, (uint32_t)count};
    } else if (type == FIELD_U32 || type == FIELD_I32) {
        *(uint32_t *)value = (uint32_t)cursor_uleb(input);
    } else {
        *(uint64_t *)value = cursor_uleb(input);
    }
}

static void take_event(struct arena *arena, struct cursor *input, enum event_type type,
                       struct event *event)
{
    struct event previous = *event;
    *event = (struct event){.type = type, .time = previous.time + cursor_uleb(input)};
    struct event_class class = event_class_of(type);
    for (size_t i = 0; i < class.field_count; i++)
        take_field(arena, input, class.fields[i].type, (char *)event + class.fields[i].offset);
    event->process ^= previous.process;
    event->thread ^= previous.thread;
}

static bool stays_inside(const char *name)
{
    const char *slash = strchr(name, '/');
    return !slash || (g_str_has_prefix(name, TRACE_PAGES "/") && !strchr(slash + 1, '/'));
}

static void take_file(struct cursor *input, const char *folder)
{
    const char *name = take_text(input);
    g_autofree char *path = g_build_filename(folder, name, NULL);
    int file = stays_inside(name) ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    uint64_t size = cursor_uleb(input);
    for (struct cursor run; (run = take_block(input)).left;) {
        off_t at = (off_t)(cursor_uleb(input) % FILE_SIZE_MAX);
        if (file >= 0 && pwrite(file, run.at, run.left, at) < 0)
            abort();
    }
    if (file >= 0 && (ftruncate(file, (off_t)(size % FILE_SIZE_MAX)) != 0 || close(file) != 0))
        abort();
}

GPtrArray *tape_play(struct arena *arena, const uint8_t *data, size_t size, const char *folder)
{
    GPtrArray *events = arena_list(arena);
    struct event event = {0};
    for (struct cursor input = {.at = data, .left = size}; input.left && !input.failed;) {
        uint64_t kind = cursor_number(&input, 1);
        if (kind == TAPE_FILE) {
            take_file(&input, folder);
            continue;
        }
        take_event(arena, &input, kind % (EVENT_TYPE_COUNT + 1), &event);
        g_ptr_array_add(events, arena_copy(arena, &event, sizeof event));
    }
    return events;
}
