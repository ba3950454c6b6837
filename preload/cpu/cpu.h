/*
 * The preload's machine code, and the kernel's numbers that go with it. Each processor defines:
 *
 * ASM_JUMP_AFTER(before)     The body of a function of two arguments. It calls `before` with those
 *                            and its return address, and jumps to the function that it gets back.
 * ASM_JUMP_IF(number, name)  Jumps to `name` if the first argument is that number.
 * ASM_JUMP_THROUGH(pointer)  Jumps to the function that the variable holds.
 * ASM_CALL_ON_STACK          The body of f(data, function, top), which calls function(data) on
 *                            another stack, and lets the unwinder find its way back.
 * ASM_THUNK(number)          Notes the number in a register, and goes on at .Lenter_handler.
 * ASM_ENTER_HANDLER          Pushes it on thunk_numbers, and jumps to its thunk_handlers entry.
 * ASM_LANDING                What must come first where a pointer to a function leads.
 * CPU_WORDS_BELOW_LOCALS     How far below its variables a wrapper may keep its return address.
 * cpu_return_address(word)   The address in a word in which a function has saved it.
 * cpu_syscall(), cpu_relax() A system call, which gives -errno; a turn of a busy wait.
 */
#ifndef CUTRACE_PRELOAD_CPU_CPU_H
#define CUTRACE_PRELOAD_CPU_CPU_H

#include <stdint.h>

#include "format/cpu/facts.h"

#define ASM_TEXT(value) ASM_TEXT_OF(value)
#define ASM_TEXT_OF(value) #value

#define ASM_HIDDEN(name) ".hidden " #name "\n"
#define ASM_FUNCTION(name, body)                                                                   \
    ".pushsection .text\n.globl " #name "\n.type " #name ", %function\n.balign 16\n" #name         \
    ":\n.cfi_startproc\n" body ".cfi_endproc\n.size " #name ", . - " #name "\n.popsection\n"

#ifdef __x86_64__
#include "preload/cpu/x86_64.h"
#else
#include "preload/cpu/aarch64.h"
#endif

#endif
