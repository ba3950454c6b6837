/*
 * Julia interprets most top-level code, testsets included, so no return address tells its line.
 * Each task keeps a list of the garbage collector's roots on its stack. An interpreter's entry in
 * it is flagged, and follows that interpreter's state.
 */
#include <stdio.h>

#include "preload/recorder/julia/julia.h"
#include "preload/recorder/map.h"
#include "preload/recorder/python/interpreter.h"
#include "preload/recorder/test_runners/runners.h"

#define ENTRIES_MAX 512
#define EXPANSIONS_MAX 16

/* In words from an entry. The state begins with its code, and grew by a word in 1.12. */
enum { ROOT_COUNT = 0, PREVIOUS = 1, ROOTS = 2, IS_READY = -1, STATEMENT = -3, LOCALS = -5 };
enum { INTERPRETER_FLAG = 2 };

/* In bytes, in Julia's objects. */
enum {
    SYMBOL_TEXT = 24,
    CODE_DEBUG_INFO = 8,
    DEBUG_INFO_EXPANSIONS = 16,
    DEBUG_INFO_LOCATIONS = 24,
    /* Before 1.12. */
    CODE_LOCATIONS = 8,
    CODE_LINES = 40,
    LINE_FILE = 16,
    LINE_NUMBERS = 24,
};

static const uint64_t *state_of(const uint64_t *entry)
{
    return entry - (julia_runtime.minor >= 12 ? 9 : 8);
}

void julia_read_frames(struct python_stack *stack)
{
    const uint64_t *top = julia_runtime.gc_stack();
    const uint64_t *entry = top ? (const uint64_t *)*top : NULL;
    /* Code that was collected leaves its address to that of a later statement. */
    uint32_t life = (uint32_t)(hash_mix(LOAD(*julia_runtime.top_file),
                                        (uint64_t)LOAD(*julia_runtime.top_line)) >>
                               32);
    for (int i = 0; entry && i < ENTRIES_MAX && stack->count < PYTHON_FRAMES_MAX; i++) {
        if (entry[ROOT_COUNT] & INTERPRETER_FLAG && entry[IS_READY] &&
            entry[LOCALS] == (uint64_t)&entry[ROOTS]) {
            const uint64_t *state = state_of(entry);
            struct python_frame *frame = &stack->frames[stack->count++];
            *frame = (struct python_frame){state[0], entry[STATEMENT], (uint64_t)state, life};
            stack->hash = hash_mix(stack->hash, python_frame_key(frame));
            stack->is_julia = true;
        }
        entry = (const uint64_t *)entry[PREVIOUS];
    }
}

struct line {
    uint64_t file; /* the address of its text */
    int32_t number;
};

/* Each of these gives a statement's lines, outermost first: its own, and those of its macros. */
static int lines_from_debug_info(const struct python_frame *frame, struct line *lines)
{
    uint64_t info = safe_read_word(frame->code + CODE_DEBUG_INFO);
    size_t statement = frame->instruction + 1;
    int count = 0;
    while (info && count < EXPANSIONS_MAX) {
        struct julia_location at =
            julia_runtime.locate(safe_read_word(info + DEBUG_INFO_LOCATIONS), statement);
        lines[count++] = (struct line){(uint64_t)julia_runtime.file_of(info), at.line};
        uint64_t expansions = safe_read_word(info + DEBUG_INFO_EXPANSIONS);
        info = at.expansion > 0 ? safe_read_word(expansions + 8 * (uint64_t)at.expansion) : 0;
        statement = (size_t)at.statement;
    }
    return count;
}

static int lines_from_table(const struct python_frame *frame, struct line *lines)
{
    uint64_t locations = safe_read_word(safe_read_word(frame->code + CODE_LOCATIONS));
    uint64_t table = safe_read_word(safe_read_word(frame->code + CODE_LINES));
    struct line inward[EXPANSIONS_MAX];
    int32_t index = 0;
    int count = 0;
    safe_read(locations + sizeof index * frame->instruction, &index, sizeof index);
    while (index > 0 && count < EXPANSIONS_MAX) {
        uint64_t entry = safe_read_word(table + 8 * (uint64_t)(index - 1));
        uint64_t numbers = safe_read_word(entry + LINE_NUMBERS);
        inward[count++] =
            (struct line){safe_read_word(entry + LINE_FILE) + SYMBOL_TEXT, (int32_t)numbers};
        index = (int32_t)(numbers >> 32);
    }
    for (int i = 0; i < count; i++)
        lines[i] = inward[count - 1 - i];
    return count;
}

/* With --compile=min, methods are interpreted too. An instance leads to one, and that to its name.
 */
static void name_frame(const struct python_frame *frame, int depth, struct python_place *place)
{
    uint64_t instance = safe_read_word(frame->address + 8);
    if (depth || !instance ||
        !safe_read_text(safe_read_word(safe_read_word(instance)) + SYMBOL_TEXT, place->function,
                        sizeof place->function))
        snprintf(place->function, sizeof place->function, "%s",
                 depth ? "macro expansion" : "top-level scope");
}

void julia_resolve(const struct python_stack *stack, uint64_t *ids, uint32_t *count)
{
    *count = 0;
    for (const struct python_frame *frame = stack->frames; frame < stack->frames + stack->count;
         frame++) {
        struct line lines[EXPANSIONS_MAX];
        int depth = julia_runtime.minor >= 12 ? lines_from_debug_info(frame, lines)
                                              : lines_from_table(frame, lines);
        while (depth-- > 0 && *count < PYTHON_FRAMES_MAX) {
            struct python_place place = {.line = (uint32_t)lines[depth].number, .is_julia = true};
            name_frame(frame, depth, &place);
            if (lines[depth].number > 0 &&
                safe_read_text(lines[depth].file, place.file, sizeof place.file) &&
                (ids[*count] = script_frame_id(&place)))
                ++*count;
        }
    }
}
