/* make_tape TRACE [FILE...]: a seed for trace_fuzzer, with the trace's events and those files. */
#include <string.h>

#include "analyzer/read/load.h"
#include "format/trace_layout.h"
#include "tests/fuzz/tape.h"

/* Long runs of one kind would take most of the mutations, and teach nothing. */
enum { OF_ONE_TYPE_MAX = 24, FRAMES_MAX = 4 };

static void add_event(const struct event *event, void *tape)
{
    static unsigned counts[EVENT_TYPE_COUNT + 1];
    struct event shorter = *event;
    if (event->type == EVENT_stack)
        shorter.as.stack.frames.count = MIN(event->as.stack.frames.count, FRAMES_MAX);
    if (counts[event->type]++ < OF_ONE_TYPE_MAX)
        tape_add_event(tape, &shorter);
}

int main(int argc, char **argv)
{
    g_autofree char *error = NULL;
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    struct tape tape = {.bytes = bytes};
    struct trace *trace = argc > 1 ? trace_load(argv[1], &error) : NULL;
    bool ok = trace && trace_read_channel(trace, STATE_CHANNEL, add_event, &tape, &error) &&
              trace_read_channel(trace, FLOW_CHANNEL, add_event, &tape, &error);
    for (int i = 2; ok && i < argc; i++) {
        size_t size;
        g_autofree char *data = read_bounded(argv[i], 1 << 20, &size);
        if (data && g_str_has_prefix(argv[i], argv[1]))
            tape_add_file(&tape, argv[i] + strlen(argv[1]) + 1, (const uint8_t *)data, size);
    }
    trace_destroy(trace);
    if (!ok)
        fprintf(stderr, "%s\n", error ? error : "usage: make_tape TRACE [FILE...]");
    return !ok || fwrite(bytes->data, 1, bytes->len, stdout) != bytes->len;
}
