#include "analyzer/output/timeline/perfetto_writer.h"

#include <inttypes.h>
#include <string.h>

#include "common/text.h"

/* Jansson would build an object for each of millions of events. printable() leaves no control
 * character, so only two bytes need escaping. */
static void put_string(FILE *out, const char *text)
{
    const char *at = text;
    while (g_ascii_isprint(*at) && *at != '#' && *at != '|') /* CI commands have one of these */
        at++;
    g_autofree char *safe = *at ? printable(text) : NULL;
    putc('"', out);
    for (at = safe ? safe : text;; at++) {
        size_t plain = strcspn(at, "\"\\");
        fwrite(at, 1, plain, out);
        at += plain;
        if (!*at)
            break;
        fprintf(out, "\\%c", *at);
    }
    putc('"', out);
}

static void put_time(FILE *out, const char *key, uint64_t time)
{
    fprintf(out, ",\"%s\":%" PRIu64 ".%03u", key, time / 1000, (unsigned)(time % 1000));
}

void trace_events_init(struct trace_events *events, FILE *out, const char *note)
{
    *events = (struct trace_events){.out = out};
    fputs("{\"displayTimeUnit\":\"ns\",\"otherData\":{\"cutrace\":\"" CUTRACE_VERSION
          "\",\"note\":",
          out);
    put_string(out, note);
    fputs("},\"traceEvents\":[", out);
}

void trace_events_deinit(struct trace_events *events)
{
    fputs("\n]}\n", events->out);
}

void trace_event_begin(struct trace_events *events, char phase, struct track track, uint64_t time,
                       const char *category, const char *name)
{
    fprintf(events->out, "%s\n{\"ph\":\"%c\",\"pid\":%u,\"tid\":%u,\"cat\":\"%s\",\"name\":",
            events->count++ ? "," : "", phase, track.pid, track.tid, category);
    put_string(events->out, name);
    put_time(events->out, "ts", time);
    events->has_arguments = false;
}

void trace_slice_begin(struct trace_events *events, struct track track, uint64_t time,
                       uint64_t duration, const char *category, const char *name)
{
    trace_event_begin(events, 'X', track, time, category, name);
    put_time(events->out, "dur", duration);
}

void trace_event_members(struct trace_events *events, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    putc(',', events->out);
    vfprintf(events->out, format, arguments);
    va_end(arguments);
}

static void put_key(struct trace_events *events, const char *key)
{
    fputs(events->has_arguments ? "," : ",\"args\":{", events->out);
    put_string(events->out, key);
    putc(':', events->out);
    events->has_arguments = true;
}

void trace_event_text(struct trace_events *events, const char *key, const char *text)
{
    if (!text || !*text)
        return;
    put_key(events, key);
    put_string(events->out, text);
}

void trace_event_number(struct trace_events *events, const char *key, uint64_t number)
{
    if (!number)
        return;
    put_key(events, key);
    fprintf(events->out, "%" PRIu64, number);
}

void trace_event_end(struct trace_events *events)
{
    fputs(events->has_arguments ? "}}" : "}", events->out);
}
