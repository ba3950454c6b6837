/* Writes the Trace Event Format piece by piece: begin, any arguments, end. */
#ifndef CUTRACE_ANALYZER_OUTPUT_TIMELINE_PERFETTO_WRITER_H
#define CUTRACE_ANALYZER_OUTPUT_TIMELINE_PERFETTO_WRITER_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct trace_events {
    FILE *out;
    uint64_t count;
    bool has_arguments;
};

struct track {
    uint32_t pid, tid;
};

void trace_events_init(struct trace_events *events, FILE *out, const char *note);
void trace_events_deinit(struct trace_events *events);

/* Times are in nanoseconds. */
void trace_event_begin(struct trace_events *events, char phase, struct track track, uint64_t time,
                       const char *category, const char *name);
void trace_slice_begin(struct trace_events *events, struct track track, uint64_t time,
                       uint64_t duration, const char *category, const char *name);
/* Raw JSON members of the event itself, which must come before its arguments. */
G_GNUC_PRINTF(2, 3) void trace_event_members(struct trace_events *events, const char *format, ...);
/* Each leaves out a value that is missing, empty or zero. */
void trace_event_text(struct trace_events *events, const char *key, const char *text);
void trace_event_number(struct trace_events *events, const char *key, uint64_t number);
void trace_event_end(struct trace_events *events);

#endif
