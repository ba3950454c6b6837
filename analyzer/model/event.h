/* A decoded event of either channel, and the tables that describe its fields. */
#ifndef CUTRACE_ANALYZER_MODEL_EVENT_H
#define CUTRACE_ANALYZER_MODEL_EVENT_H

#include "common/arena.h"
#include "format/events.h"

#define EVENT_TYPE(name) EVENT_##name,
enum event_type { STATE_EVENTS(EVENT_TYPE) FLOW_EVENTS(EVENT_TYPE) EVENT_TYPE_COUNT };
#undef EVENT_TYPE

struct event {
    enum event_type type;
    uint64_t time;        /* CLOCK_MONOTONIC */
    int64_t clock_offset; /* from `time` to the time of day */
    uint64_t process;
    uint32_t thread, sequence;
#define EVENT_VARIANT(name) struct event_##name name;
    union {
        STATE_EVENTS(EVENT_VARIANT) FLOW_EVENTS(EVENT_VARIANT)
    } as;
#undef EVENT_VARIANT
};

enum field_type { FIELD_U32, FIELD_I32, FIELD_U64, FIELD_HEX, FIELD_STR, FIELD_BYTES, FIELD_WORDS };

struct event_field {
    const char *name;
    enum field_type type;
    size_t offset; /* in struct event */
};

struct event_class {
    const char *name; /* with its provider */
    const struct event_field *fields;
    size_t field_count;
};

struct event_class event_class_of(enum event_type type);

/* A deep copy, in which no string is NULL. */
const struct event *event_copy(struct arena *arena, const struct event *event);

#endif
