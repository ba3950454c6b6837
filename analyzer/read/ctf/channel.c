#include "analyzer/read/ctf/channel.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/read/ctf/packet_index.h"
#include "analyzer/read/mask_secrets.h"
#include "common/input_limits.h"
#include "common/text.h"
#include "format/launch_rows.h"
#include "format/limits.h"
#include "format/trace_layout.h"

static enum gap_kind gap_kind_of(const char *channel)
{
    return strcmp(channel, FLOW_CHANNEL) == 0 ? GAP_FLOW : GAP_STATE;
}

static void check_channel(struct trace *trace, const GPtrArray *files, const char *channel)
{
    uint64_t discarded = 0, of_stream = 0;
    const char *stream = "";
    FOR_EACH (const struct stream_file, file, files) {
        if (strcmp(stream, file->stream) != 0)
            of_stream = 0;
        stream = file->stream;
        if (file->discarded > of_stream) {
            discarded += file->discarded - of_stream;
            of_stream = file->discarded;
        }
        if (file->damaged)
            trace_add_gap(trace, gap_kind_of(channel),
                          "the stream file %s cannot be read past byte %" PRIu64,
                          file_name(file->path), file->whole_size);
    }
    trace->events_lost += discarded;
    if (discarded)
        trace_add_gap(trace, gap_kind_of(channel),
                      "%" PRIu64 " %s event%s did not fit into the buffers", discarded, channel,
                      plural(discarded));
}

static void read_flow_start(struct trace *trace)
{
    size_t size;
    g_autofree char *path = g_build_filename(trace->path, TRACE_CTF, FLOW_START_FILE, NULL);
    g_autofree char *text = read_bounded(path, NUMBER_FILE_MAX, &size);
    if (text)
        trace->flow_start = g_ascii_strtoull(text, NULL, 10);
}

void trace_check_channels(struct trace *trace)
{
    struct arena *arena = arena_create();
    bool too_deep;
    GPtrArray *paths = streams_list_files(arena, trace->path, &too_deep);
    if (too_deep)
        trace_add_gap(trace, GAP_STATE, TRACE_CTF "/ has folders past the limit of %d deep",
                      CTF_DEPTH_MAX);
    check_channel(trace, streams_scan(arena, paths, STATE_CHANNEL), STATE_CHANNEL);
    check_channel(trace, streams_scan(arena, paths, FLOW_CHANNEL), FLOW_CHANNEL);
    read_flow_start(trace);
    arena_destroy(arena);
}

bool channel_has_events(const char *path, const char *channel)
{
    struct arena *arena = arena_create();
    GPtrArray *files = streams_scan(arena, streams_list_files(arena, path, NULL), channel);
    bool found = false;
    FOR_EACH (const struct stream_file, file, files)
        found |= file->packets->len > 0;
    arena_destroy(arena);
    return found;
}

static bool ask(struct reader *reader, const char *path, const char *channel, uint64_t from,
                uint64_t to, char **error)
{
    struct selection selection = {.from = from, .to = to, .stream = ALL_STREAMS};
    g_strlcpy(selection.trace, path, sizeof selection.trace);
    g_strlcpy(selection.channel, channel, sizeof selection.channel);
    return reader_ask(reader, &selection, error);
}

bool channel_ask(struct reader *reader, const char *path, const char *channel, char **error)
{
    return ask(reader, path, channel, 0, UINT64_MAX, error);
}

struct delivery {
    event_handler *handle;
    void *data;
    struct trace *trace;
    bool is_flow;
    uint64_t count, last_time;
    struct arena *arena;
    GPtrArray *later;
};

/* A quiet CPU's stream reaches further back than the others. */
static void pass_on(const struct delivery *delivery, const struct event *event)
{
    if (!delivery->is_flow || !delivery->trace->flow_start ||
        event->time > delivery->trace->flow_start)
        event_pass_masked(event, delivery->handle, delivery->data);
}

static void expand(const struct delivery *delivery, const struct event *event)
{
    if (event->type != EVENT_launch_rows) {
        pass_on(delivery, event);
        return;
    }
    struct event one = *event;
    one.type = EVENT_launch;
    for (size_t at = 0; rows_next(event->as.launch_rows.rows, &at, &one.as.launch);
         one.sequence++) {
        one.time = one.as.launch.time;
        pass_on(delivery, &one);
    }
}

static void deliver(const struct event *event, void *data)
{
    struct delivery *delivery = data;
    /* Only now that the streams are open is it known how far back they all reach. */
    if (!delivery->count++ && delivery->is_flow)
        read_flow_start(delivery->trace);
    delivery->last_time = event->time;
    expand(delivery, event);
}

static void keep_later(const struct event *event, void *data)
{
    struct delivery *delivery = data;
    if ((!delivery->count || event->time > delivery->last_time) &&
        delivery->later->len < SALVAGE_MAX)
        g_ptr_array_add(delivery->later, (void *)event_copy(delivery->arena, event));
}

static int compare_times(const void *left, const void *right)
{
    const struct event *a = *(void *const *)left, *b = *(void *const *)right;
    return (a->time > b->time) - (a->time < b->time);
}

/* Damage in one stream stops them all, so each is read again on its own. */
static bool salvage(struct reader *reader, int streams, struct delivery *delivery, char **error)
{
    delivery->arena = arena_create();
    delivery->later = arena_list(delivery->arena);
    struct selection selection = reader->selection;
    selection.from = MAX(selection.from, delivery->last_time);
    bool ok = true, stuck = false;
    for (selection.stream = 0; selection.stream < streams && !stuck; selection.stream++) {
        ok = reader_ask(reader, &selection, error);
        if (!ok)
            break;
        struct reading reading;
        reader_receive(reader, keep_later, delivery, &reading);
        stuck = reading.stuck;
        reading_deinit(&reading);
    }
    g_ptr_array_sort(delivery->later, compare_times);
    FOR_EACH (const struct event, event, delivery->later)
        deliver(event, delivery);
    arena_destroy(delivery->arena);
    return ok;
}

bool channel_receive(struct reader *reader, struct trace *trace, event_handler *handle, void *data,
                     char **error)
{
    const char *channel = reader->selection.channel;
    struct delivery delivery = {handle, data, trace, .is_flow = strcmp(channel, FLOW_CHANNEL) == 0};
    struct reading reading;
    reader_receive(reader, deliver, &delivery, &reading);
    FOR_EACH (const char, problem, reading.problems)
        trace_add_gap(trace, gap_kind_of(channel), "%s", problem);
    if (reading.failure)
        trace_add_gap(trace, gap_kind_of(channel), "the %s channel cannot be read to its end: %s",
                      channel, reading.failure);
    bool ok =
        !reading.failure || reading.stuck || salvage(reader, reading.streams, &delivery, error);
    reading_deinit(&reading);
    return ok;
}

bool trace_read_period(struct trace *trace, const char *channel, uint64_t from, uint64_t to,
                       event_handler *handle, void *data, char **error)
{
    struct reader reader = {0};
    bool ok = ask(&reader, trace->path, channel, from, to, error) &&
              channel_receive(&reader, trace, handle, data, error);
    reader_deinit(&reader);
    return ok;
}

bool trace_read_channel(struct trace *trace, const char *channel, event_handler *handle, void *data,
                        char **error)
{
    return trace_read_period(trace, channel, 0, UINT64_MAX, handle, data, error);
}
