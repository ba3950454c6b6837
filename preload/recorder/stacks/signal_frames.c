/* Tells whether a thread is in a signal handler, which may have interrupted it anywhere. */
#include <signal.h>

#include "preload/recorder/stacks/unwind.h"

#define SEARCHED_ON_UNKNOWN_STACK ((uintptr_t)256 << 10)

/* 0 if the program has no handler. */
static uint64_t sign_of_handlers(void)
{
    struct sigaction action;
    for (int number = 1; number < NSIG; number++)
        if (sigaction(number, NULL, &action) == 0 && signal_frame_sign(&action))
            return signal_frame_sign(&action);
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
    enum answer answer = stack_has_signal_frame();
    uint64_t sign = answer == CANNOT_TELL ? sign_of_handlers() : 0;
    return answer == YES || (sign && stack_holds(sign, (uintptr_t)frame));
}
