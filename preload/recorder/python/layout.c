/* Where each CPython keeps things on a 64-bit machine, as measured from its headers. */
#include "preload/recorder/python/interpreter.h"

#define FREE_THREADED_EXTRA 16 /* in the header of every object */

static const struct python_layout layouts[] = {
    {.minor = 10,
     .runtime = {.initialized = 12, .finalizing = 16, .main_thread = 72},
     .thread = {.id = 176, .frame = 24, .handled = 144},
     .frame = {.previous = 24, .code = 32, .instruction = 96, .locals = 352},
     .code = {.file = 104, .name = 112, .first_line = 40, .lines = 120, .size = 176},
     .string = {.ascii_size = 48, .compact_size = 72}},
    {.minor = 11,
     .runtime = {.initialized = 16, .finalizing = 24, .main_thread = 80},
     .thread = {.id = 152, .frame = 56, .handled = 120, .has_cframe = true, .in_cframe = 8},
     .frame = {.previous = 48, .code = 32, .instruction = 56, .owner = 69, .locals = 72},
     .code = {112, 120, .first_line = 72, .lines = 136, .first_traceable = 168, .size = 184},
     .string = {.ascii_size = 48, .compact_size = 72}},
    {.minor = 12,
     .runtime = {.initialized = 16, .finalizing = 24, .main_thread = 64},
     .thread = {.id = 136, .frame = 56, .handled = 104, .has_cframe = true, .in_cframe = 0},
     .frame = {.previous = 8, .code = 0, .instruction = 56, .owner = 70, .locals = 72},
     .code = {112, 120, .first_line = 68, .lines = 136, .first_traceable = 176, .size = 192},
     .string = {.ascii_size = 40, .compact_size = 56}},
};

/* From 3.13 the runtime begins with _Py_DebugOffsets. These count its words. */
static const struct published {
    uint32_t minor, thread, thread_id, frame, code;
    uint32_t handled; /* in bytes, from a thread's frame */
} published[] = {{13, 19, 24, 28, 34, 48}, {14, 22, 27, 31, 39, 48}, {15, 22, 30, 39, 47, 72}};

enum { COOKIE, VERSION, FREE_THREADED, FINALIZING = 4, INTERPRETERS = 5, PUBLISHED_WORDS = 64 };

static bool read_published(const struct published *at, uint64_t runtime,
                           struct python_layout *layout)
{
    uint64_t raw[PUBLISHED_WORDS];
    uint32_t words[PUBLISHED_WORDS];
    if (safe_read(runtime, raw, sizeof raw) != sizeof raw ||
        memcmp(&raw[COOKIE], "xdebugpy", 8) != 0)
        return false;
    for (unsigned i = 0; i < PUBLISHED_WORDS; i++)
        words[i] = (uint32_t)raw[i];
    const uint32_t *thread = words + at->thread, *frame = words + at->frame;
    const uint32_t *code = words + at->code;
    uint32_t extra = words[FREE_THREADED] ? FREE_THREADED_EXTRA : 0;
    bool has_copies = extra && at->minor >= 14;
    /* What is not published lies at a fixed distance from something that is. */
    *layout = (struct python_layout){
        .minor = at->minor,
        .header = 16 + extra,
        .runtime = {.initialized = words[FINALIZING] - 8,
                    .finalizing = words[FINALIZING],
                    .main_thread = words[INTERPRETERS] + 24},
        .thread = {.next = thread[2],
                   .frame = thread[4],
                   .id = words[at->thread_id],
                   .handled = thread[4] + at->handled},
        .frame = {.previous = frame[1],
                  .code = frame[2],
                  .instruction = frame[3],
                  .locals = frame[4],
                  .owner = frame[5]},
        .code = {.file = code[1],
                 .name = code[2],
                 .lines = code[4],
                 .first_line = code[5],
                 .first_traceable = code[9] - (has_copies ? 24 : 16),
                 .copies = has_copies ? code[10] : 0,
                 .size = code[9]},
        .string = {has_copies ? 8 : 2, 40 + extra, 56 + extra},
    };
    /* True of every release so far; a table that was rearranged fails it. */
    return layout->frame.code == 0 && layout->frame.previous == 8 &&
           layout->frame.instruction == 56 && layout->frame.owner < 80 &&
           layout->thread.next == 8 && layout->code.size <= 256 &&
           layout->code.lines < layout->code.size;
}

bool python_layout_choose(uint64_t version, struct python_interpreter *interpreter)
{
    uint32_t minor = version >> 16 & 0xff, release_level = version >> 4 & 0xf;
    if (version >> 24 != 3 || release_level != 0xf)
        return false;
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        if (layouts[i].minor == minor) {
            interpreter->layout = layouts[i];
            interpreter->layout.header = 16;
            interpreter->layout.thread.next = 8;
            interpreter->layout.string.kind_bit = 2;
            return true;
        }
    }
    for (size_t i = 0; i < COUNT_OF(published); i++)
        if (published[i].minor == minor)
            return read_published(&published[i], interpreter->runtime, &interpreter->layout);
    return false;
}
