/* LTTng includes this several times, with different meanings for its macros. */
#if !defined(CUTRACE_RECORDER_TRACEPOINTS_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define CUTRACE_RECORDER_TRACEPOINTS_H

#include <lttng/tracepoint.h>

#include "format/events.h"
#include "preload/recorder/lttng/ust_attach.h"

#undef lttng_ust_tracepoint
#define lttng_ust_tracepoint(provider, name, ...)                                                  \
    do {                                                                                           \
        if (lttng_ust_tracepoint_enabled(provider, name) && writer_begin()) {                      \
            lttng_ust_do_tracepoint(provider, name, __VA_ARGS__);                                  \
            writer_end();                                                                          \
        }                                                                                          \
    } while (0)

#define TP_FIELD(type, name) TP_FIELD_##type(name)
#define TP_FIELD_U32(name) lttng_ust_field_integer(uint32_t, name, event->name)
#define TP_FIELD_I32(name) lttng_ust_field_integer(int32_t, name, event->name)
#define TP_FIELD_U64(name) lttng_ust_field_integer(uint64_t, name, event->name)
#define TP_FIELD_HEX(name) lttng_ust_field_integer_hex(uint64_t, name, event->name)
#define TP_FIELD_STR(name) lttng_ust_field_string(name, event->name ? event->name : "")
#define TP_FIELD_BYTES(name)                                                                       \
    lttng_ust_field_sequence_hex(uint8_t, name, event->name.data, uint32_t, event->name.count)
#define TP_FIELD_WORDS(name)                                                                       \
    lttng_ust_field_sequence_hex(uint64_t, name, event->name.data, uint32_t, event->name.count)

/* clang-format off */
#define TP_EVENT(provider, name, extra_field) \
    LTTNG_UST_TRACEPOINT_EVENT(provider, name, \
        LTTNG_UST_TP_ARGS(const struct origin *, origin, const struct event_##name *, event), \
        LTTNG_UST_TP_FIELDS( \
            lttng_ust_field_integer_hex(uint64_t, process, origin->process) \
            lttng_ust_field_integer(uint32_t, thread, origin->thread) \
            extra_field \
            FIELDS_##name(TP_FIELD)))
#define TP_STATE_EVENT(name) TP_EVENT(cutrace_state, name, )
#define TP_FLOW_EVENT(name) \
    TP_EVENT(cutrace_flow, name, lttng_ust_field_integer(uint32_t, sequence, origin->sequence))
/* clang-format on */

#ifndef CUTRACE_RECORDER_ORIGIN
#define CUTRACE_RECORDER_ORIGIN
struct origin {
    uint64_t process;
    uint32_t thread, sequence;
};
#endif

CHANNEL_EVENTS

#endif

#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "preload/recorder/lttng/tracepoints.h"
#include <lttng/tracepoint-event.h>
