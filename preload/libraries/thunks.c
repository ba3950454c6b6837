#include "preload/libraries/thunks.h"

#ifndef __x86_64__
#error "the thunks are written for x86-64 only"
#endif

#define TEXT(value) TEXT_OF(value)
#define TEXT_OF(value) #value

void *thunk_handlers[THUNKS];
__thread uint64_t thunk_numbers;

/* They use only r10 and r11, which carry no argument and which any call may change. */
/* clang-format off */
__asm__(
    ".pushsection .text\n"
    ".globl thunks\n"
    ".hidden thunks\n"
    ".type thunks, @function\n"
    ".balign " TEXT(THUNK_SIZE) "\n"
    "thunks:\n"
    ".cfi_startproc\n"
    ".set .Lnumber, 0\n"
    ".rept " TEXT(THUNKS) "\n"
    "    endbr64\n"
    "    movl $.Lnumber, %r11d\n"
    "    jmp .Lenter_handler\n"
    "    .balign " TEXT(THUNK_SIZE) "\n"
    "    .set .Lnumber, .Lnumber + 1\n"
    ".endr\n"
    ".Lenter_handler:\n"
    "    movq thunk_numbers@gottpoff(%rip), %r10\n"
    "    shlq $" TEXT(THUNK_NUMBER_BITS) ", %fs:(%r10)\n"
    "    orq %r11, %fs:(%r10)\n"
    "    leaq thunk_handlers(%rip), %r10\n"
    "    jmp *(%r10, %r11, 8)\n"
    ".cfi_endproc\n"
    ".size thunks, . - thunks\n"
    ".popsection\n");
/* clang-format on */
