#ifdef __x86_64__
#include "preload/recorder/stacks/unwinder.h"

#define UNW_LOCAL_ONLY
#include <libunwind.h>

extern void thread_sanitizer(void) __asm__("__tsan_init")
    __attribute__((weak, visibility("default")));

/*
 * unw_backtrace() frees its cache, under a lock, in a thread's last round of destructors.
 * ThreadSanitizer has forgotten the thread by then, and crashes.
 */
int stack_addresses(void **addresses, int size)
{
    if (!libunwind_is_usable())
        return 0;
    if (!thread_sanitizer)
        return unw_backtrace(addresses, size);
    unw_context_t context;
    unw_cursor_t cursor;
    int count = 0;
    if (unw_getcontext(&context) != 0 || unw_init_local(&cursor, &context) != 0)
        return 0;
    for (unw_word_t address;
         count < size && unw_step(&cursor) > 0 && unw_get_reg(&cursor, UNW_REG_IP, &address) == 0;)
        addresses[count++] = (void *)address;
    return count;
}

/* A frame's return address lies just below its stack pointer. */
bool stack_find_places(struct words frames, const uint64_t **places)
{
    unw_context_t context;
    unw_cursor_t cursor;
    if (!libunwind_is_usable() || unw_getcontext(&context) != 0 ||
        unw_init_local(&cursor, &context) != 0)
        return false;
    uint32_t found = 0;
    while (found < frames.count && unw_step(&cursor) > 0) {
        unw_word_t pointer;
        unw_get_reg(&cursor, UNW_REG_SP, &pointer);
        const uint64_t *place = (const uint64_t *)pointer - 1;
        if (*place == frames.data[found])
            places[found++] = place;
        else if (found)
            return false;
    }
    return found == frames.count;
}

/* For code without unwind data, libunwind guesses, and reports a function one byte long. */
static bool has_unwind_data(unw_cursor_t *cursor)
{
    unw_proc_info_t info;
    return unw_get_proc_info(cursor, &info) == 0 && info.end_ip - info.start_ip > 1;
}

enum answer stack_has_signal_frame(void)
{
    unw_context_t context;
    unw_cursor_t cursor;
    if (!libunwind_is_usable() || unw_getcontext(&context) != 0 ||
        unw_init_local(&cursor, &context) != 0)
        return CANNOT_TELL;
    for (int depth = 0; depth < UNWINDER_DEPTH_MAX && has_unwind_data(&cursor); depth++) {
        int stepped = unw_step(&cursor);
        if (stepped <= 0)
            return stepped == 0 ? NO : CANNOT_TELL;
        if (unw_is_signal_frame(&cursor) > 0)
            return YES;
    }
    return CANNOT_TELL;
}

/* Every handler returns to one function of libc's. */
uint64_t signal_frame_sign(const struct sigaction *action)
{
    return (uint64_t)action->sa_restorer;
}
#endif
