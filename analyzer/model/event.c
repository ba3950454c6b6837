#include "analyzer/model/event.h"

#include <stddef.h>

#define ORIGIN_FIELD(type, name) {#name, FIELD_##type, offsetof(struct event, name)},
#define ORIGIN_FIELDS                                                                              \
    ORIGIN_FIELD(U64, process) ORIGIN_FIELD(U32, thread) ORIGIN_FIELD(U32, sequence)
#define PAYLOAD_FIELD(type, name)                                                                  \
    {#name, FIELD_##type, offsetof(struct event, as) + offsetof(payload, name)},

/* clang-format off */
#define DESCRIBE(provider, name) \
    case EVENT_##name: { \
        typedef struct event_##name payload; \
        static const struct event_field fields[] = {ORIGIN_FIELDS FIELDS_##name(PAYLOAD_FIELD)}; \
        return (struct event_class){provider ":" #name, fields, G_N_ELEMENTS(fields)}; \
    }
/* clang-format on */
#define DESCRIBE_STATE(name) DESCRIBE("cutrace_state", name)
#define DESCRIBE_FLOW(name) DESCRIBE("cutrace_flow", name)

struct event_class event_class_of(enum event_type type)
{
    static const struct event_field origin[] = {ORIGIN_FIELDS};
    switch (type) {
        STATE_EVENTS(DESCRIBE_STATE)
        FLOW_EVENTS(DESCRIBE_FLOW)
    default:
        return (struct event_class){"", origin, G_N_ELEMENTS(origin)};
    }
}

const struct event *event_copy(struct arena *arena, const struct event *event)
{
    struct event *copy = arena_copy(arena, event, sizeof *event);
    struct event_class class = event_class_of(event->type);
    for (size_t i = 0; i < class.field_count; i++) {
        void *field = (char *)copy + class.fields[i].offset;
        if (class.fields[i].type == FIELD_STR) {
            const char **text = field;
            *text = arena_text(arena, *text ? *text : "");
        } else if (class.fields[i].type == FIELD_BYTES) {
            struct bytes *bytes = field;
            bytes->data = arena_copy(arena, bytes->data, bytes->count);
        } else if (class.fields[i].type == FIELD_WORDS) {
            struct words *words = field;
            words->data = arena_copy(arena, words->data, words->count * sizeof(uint64_t));
        }
    }
    return copy;
}
