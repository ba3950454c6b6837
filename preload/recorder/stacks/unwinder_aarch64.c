/* libunwind before 1.7, which most systems have, stops at the first signed return address. */
#ifdef __aarch64__
#include "preload/recorder/stacks/unwinder.h"

#include <unwind.h>

#include "preload/cpu/cpu.h"

#define FRAME_POINTER 29
#define FRAME_WORDS_SEARCHED 65536

struct listing {
    void **addresses;
    int count, size;
};

static _Unwind_Reason_Code list_frame(struct _Unwind_Context *frame, void *data)
{
    struct listing *listing = data;
    void *address = (void *)_Unwind_GetIP(frame);
    if (!address || listing->count == listing->size)
        return _URC_END_OF_STACK;
    listing->addresses[listing->count++] = address;
    return _URC_NO_REASON;
}

int stack_addresses(void **addresses, int size)
{
    struct listing listing = {addresses, 0, size};
    _Unwind_Backtrace(list_frame, &listing);
    return listing.count;
}

struct search {
    struct words frames;
    const uint64_t **places;
    uint32_t found;
    const uint64_t *bottom, *record; /* of the frame before: its stack pointer and frame pointer */
};

/*
 * The address follows the saved frame pointer. In a function that keeps none it may be anywhere,
 * and a second copy could be left over from another call, which would not change when it does.
 * The first frame is our own, whose copies are all fresh.
 */
static const uint64_t *place_in_frame(const struct search *search, const uint64_t *top,
                                      uint64_t address)
{
    const uint64_t *place = NULL, *record = search->record;
    if (top < search->bottom || top - search->bottom > FRAME_WORDS_SEARCHED)
        return NULL;
    if (record >= search->bottom && record < top - 1 && cpu_return_address(record[1]) == address)
        return record + 1;
    for (const uint64_t *word = search->bottom; word < top; word++) {
        if (cpu_return_address(*word) != address)
            continue;
        if (place && search->found)
            return NULL;
        place = word;
    }
    return place;
}

static _Unwind_Reason_Code search_frame(struct _Unwind_Context *frame, void *data)
{
    struct search *search = data;
    const uint64_t *stack_pointer = (const uint64_t *)_Unwind_GetCFA(frame);
    uint64_t address = _Unwind_GetIP(frame);
    if (address == search->frames.data[search->found]) {
        const uint64_t *place = place_in_frame(search, stack_pointer, address);
        if (!place)
            return _URC_END_OF_STACK;
        search->places[search->found++] = place;
    } else if (search->found) {
        return _URC_END_OF_STACK;
    }
    search->bottom = stack_pointer;
    search->record = (const uint64_t *)_Unwind_GetGR(frame, FRAME_POINTER);
    return search->found == search->frames.count ? _URC_END_OF_STACK : _URC_NO_REASON;
}

bool stack_find_places(struct words frames, const uint64_t **places)
{
    struct search search = {.frames = frames, .places = places};
    _Unwind_Backtrace(search_frame, &search);
    return search.found == frames.count;
}

struct question {
    enum answer answer;
    int depth;
};

/* A frame without unwind data ends the walk too, but only the outermost returns to address 0. */
static _Unwind_Reason_Code ask_frame(struct _Unwind_Context *frame, void *data)
{
    struct question *question = data;
    int interrupted;
    uint64_t address = _Unwind_GetIPInfo(frame, &interrupted);
    question->answer = interrupted ? YES : address ? CANNOT_TELL : NO;
    return question->answer == CANNOT_TELL && ++question->depth < UNWINDER_DEPTH_MAX
               ? _URC_NO_REASON
               : _URC_END_OF_STACK;
}

enum answer stack_has_signal_frame(void)
{
    struct question question = {CANNOT_TELL, 0};
    _Unwind_Backtrace(ask_frame, &question);
    return question.answer;
}

/* The heading of the saved floating-point registers. */
uint64_t signal_frame_sign(const struct sigaction *action)
{
    bool handles = action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
    return handles || action->sa_flags & SA_RESETHAND
               ? (uint64_t)sizeof(struct fpsimd_context) << 32 | FPSIMD_MAGIC
               : 0;
}
#endif
