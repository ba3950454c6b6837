#include "preload/libraries/thunks.h"

#include "preload/cpu/cpu.h"

void *thunk_handlers[THUNKS];
__thread uint64_t thunk_numbers;

/* clang-format off */
__asm__(ASM_HIDDEN(thunks) ASM_FUNCTION(thunks,
    ".set .Lnumber, 0\n"
    ".rept " ASM_TEXT(THUNKS) "\n"
        ASM_LANDING
        ASM_THUNK(.Lnumber)
        ".balign " ASM_TEXT(THUNK_SIZE) "\n"
        ".set .Lnumber, .Lnumber + 1\n"
    ".endr\n"
    ".Lenter_handler:\n"
    ASM_ENTER_HANDLER));
/* clang-format on */
