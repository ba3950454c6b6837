#include "analyzer/read/ctf/decoder.h"

#include <stdbool.h>
#include <string.h>

#define NO_MEMBER UINT64_MAX

/* Where a trace's event class keeps each of our fields. */
struct layout {
    enum event_type type;
    struct event_class class;
    uint64_t members[];
};

struct decoder {
    GHashTable *layouts;  /* by bt_event_class */
    GPtrArray *sequences; /* of the current event */
};

struct decoder *decoder_create(void)
{
    struct decoder *decoder = g_new(struct decoder, 1);
    decoder->layouts = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    decoder->sequences = g_ptr_array_new_with_free_func(g_free);
    return decoder;
}

void decoder_destroy(struct decoder *decoder)
{
    if (!decoder)
        return;
    g_hash_table_unref(decoder->layouts);
    g_ptr_array_unref(decoder->sequences);
    g_free(decoder);
}

static bool is_a(const bt_field_class *class, bt_field_class_type type)
{
    return bt_field_class_type_is(bt_field_class_get_type(class), type);
}

/* Babeltrace does not check the type of a field that it is asked to read. */
static bool matches(const bt_field_class *class, enum field_type type)
{
    switch (type) {
    case FIELD_I32:
        return is_a(class, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER);
    case FIELD_STR:
        return is_a(class, BT_FIELD_CLASS_TYPE_STRING);
    case FIELD_BYTES:
    case FIELD_WORDS:
        return is_a(class, BT_FIELD_CLASS_TYPE_ARRAY) &&
               matches(bt_field_class_array_borrow_element_field_class_const(class), FIELD_U64);
    default:
        return is_a(class, BT_FIELD_CLASS_TYPE_UNSIGNED_INTEGER);
    }
}

static uint64_t find_member(const bt_field_class *payload, const struct event_field *field)
{
    for (uint64_t i = 0; payload && i < bt_field_class_structure_get_member_count(payload); i++) {
        const bt_field_class_structure_member *member =
            bt_field_class_structure_borrow_member_by_index_const(payload, i);
        if (strcmp(bt_field_class_structure_member_get_name(member), field->name) == 0 &&
            matches(bt_field_class_structure_member_borrow_field_class_const(member), field->type))
            return i;
    }
    return NO_MEMBER;
}

static struct layout *create_layout(const bt_event_class *source)
{
    enum event_type type = 0;
    while (type < EVENT_TYPE_COUNT &&
           g_strcmp0(event_class_of(type).name, bt_event_class_get_name(source)) != 0)
        type++;
    struct event_class class = event_class_of(type);
    struct layout *layout = g_malloc(sizeof *layout + class.field_count * sizeof(uint64_t));
    layout->type = type;
    layout->class = class;
    const bt_field_class *payload = bt_event_class_borrow_payload_field_class_const(source);
    for (size_t i = 0; i < class.field_count; i++)
        layout->members[i] = find_member(payload, &class.fields[i]);
    return layout;
}

static void *read_sequence(struct decoder *decoder, const bt_field *field, size_t width,
                           uint32_t *count)
{
    *count = (uint32_t)bt_field_array_get_length(field);
    void *items = g_malloc_n(*count, width);
    g_ptr_array_add(decoder->sequences, items);
    for (uint32_t i = 0; i < *count; i++) {
        uint64_t item = bt_field_integer_unsigned_get_value(
            bt_field_array_borrow_element_field_by_index_const(field, i));
        if (width == 1)
            ((uint8_t *)items)[i] = (uint8_t)item;
        else
            ((uint64_t *)items)[i] = item;
    }
    return items;
}

static void read_field(struct decoder *decoder, const bt_field *field, enum field_type type,
                       void *to)
{
    struct bytes *bytes = to;
    struct words *words = to;
    switch (type) {
    case FIELD_U32:
        *(uint32_t *)to = (uint32_t)bt_field_integer_unsigned_get_value(field);
        break;
    case FIELD_I32:
        *(int32_t *)to = (int32_t)bt_field_integer_signed_get_value(field);
        break;
    case FIELD_U64:
    case FIELD_HEX:
        *(uint64_t *)to = bt_field_integer_unsigned_get_value(field);
        break;
    case FIELD_STR:
        /* In Babeltrace 2.0.4 an empty string still holds the text of an earlier event. */
        if (bt_field_string_get_length(field))
            *(const char **)to = bt_field_string_get_value(field);
        break;
    case FIELD_BYTES:
        bytes->data = read_sequence(decoder, field, sizeof *bytes->data, &bytes->count);
        break;
    case FIELD_WORDS:
        words->data = read_sequence(decoder, field, sizeof *words->data, &words->count);
        break;
    }
}

static void read_time(const bt_message *message, struct event *event)
{
    if (!bt_message_event_borrow_stream_class_default_clock_class_const(message))
        return;
    const bt_clock_snapshot *clock = bt_message_event_borrow_default_clock_snapshot_const(message);
    event->time = bt_clock_snapshot_get_value(clock);
    int64_t time_of_day;
    if (bt_clock_snapshot_get_ns_from_origin(clock, &time_of_day) == 0)
        event->clock_offset = (int64_t)((uint64_t)time_of_day - event->time);
    else
        bt_current_thread_clear_error();
}

void decoder_read(struct decoder *decoder, const bt_message *message, struct event *event)
{
    const bt_event *source = bt_message_event_borrow_event_const(message);
    const bt_event_class *class = bt_event_borrow_class_const(source);
    struct layout *layout = g_hash_table_lookup(decoder->layouts, class);
    if (!layout) {
        layout = create_layout(class);
        g_hash_table_insert(decoder->layouts, (void *)class, layout);
    }
    g_ptr_array_set_size(decoder->sequences, 0);
    memset(event, 0, sizeof *event);
    event->type = layout->type;
    read_time(message, event);

    const bt_field *payload = bt_event_borrow_payload_field_const(source);
    for (size_t i = 0; i < layout->class.field_count; i++) {
        const struct event_field *field = &layout->class.fields[i];
        void *to = (char *)event + field->offset;
        if (field->type == FIELD_STR)
            *(const char **)to = "";
        if (layout->members[i] != NO_MEMBER)
            read_field(
                decoder,
                bt_field_structure_borrow_member_field_by_index_const(payload, layout->members[i]),
                field->type, to);
    }
}
