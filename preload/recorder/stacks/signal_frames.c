/* Tells whether a thread is in a signal handler, which may have interrupted it anywhere. */
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#include <signal.h>

#include "preload/recorder/stacks/unwind.h"

#define DEPTH_MAX 100000
#define SEARCHED_ON_UNKNOWN_STACK ((uintptr_t)256 << 10)

enum answer { NO, YES, CANNOT_TELL };

/* For code without unwind data, libunwind guesses, and reports a function one byte long. */
static bool has_unwind_data(unw_cursor_t *cursor)
{
    unw_proc_info_t info;
    return unw_get_proc_info(cursor, &info) == 0 && info.end_ip - info.start_ip > 1;
}

static enum answer ask_unwinder(void)
{
    unw_context_t context;
    unw_cursor_t cursor;
    if (!libunwind_is_usable() || unw_getcontext(&context) != 0 ||
        unw_init_local(&cursor, &context) != 0)
        return CANNOT_TELL;
    for (int depth = 0; depth < DEPTH_MAX && has_unwind_data(&cursor); depth++) {
        int stepped = unw_step(&cursor);
        if (stepped <= 0)
            return stepped == 0 ? NO : CANNOT_TELL;
        if (unw_is_signal_frame(&cursor) > 0)
            return YES;
    }
    return CANNOT_TELL;
}

/* Every handler returns to one function of libc's. 0 if the program has no handler. */
static uint64_t handler_return_address(void)
{
    struct sigaction action;
    for (int number = 1; number < NSIG; number++)
        if (sigaction(number, NULL, &action) == 0 && action.sa_restorer)
            return (uint64_t)action.sa_restorer;
    return 0;
}

/* The frame of a handler that has returned may still lie there, which errs on the safe side. */
static bool stack_holds(uint64_t word, uintptr_t from)
{
    const struct thread_link *link = preload->link();
    uintptr_t end = from >= link->stack_start && from < link->stack_end
                        ? link->stack_end
                        : from + SEARCHED_ON_UNKNOWN_STACK;
    uint64_t words[512];
    for (size_t size; from < end; from += size) {
        size = sizeof words - from % sizeof words; /* up to the end of its page */
        if (safe_read(from, words, size) != size)
            return false;
        for (size_t i = 0; i < size / sizeof *words; i++)
            if (words[i] == word)
                return true;
    }
    return false;
}

bool stack_is_for_signals(void)
{
    stack_t alternate;
    return sigaltstack(NULL, &alternate) == 0 && alternate.ss_flags & SS_ONSTACK;
}

bool stack_in_signal_handler(const void *frame)
{
    enum answer answer = ask_unwinder();
    uint64_t address = answer == CANNOT_TELL ? handler_return_address() : 0;
    return answer == YES || (address && stack_holds(address, (uintptr_t)frame));
}
