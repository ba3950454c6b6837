/*
 * See cpu.h. Where branch targets are checked (BTI), a jump may reach a function's start only
 * through x16 or x17. Hints are given by number, which any assembler and processor accepts.
 */
#ifndef CUTRACE_PRELOAD_CPU_AARCH64_H
#define CUTRACE_PRELOAD_CPU_AARCH64_H

#include <stdint.h>

#define CPU_AUDIT_ARCH AUDIT_ARCH_AARCH64
#define CPU_SYMBOL_RELOCATION(type)                                                                \
    ((type) == R_AARCH64_JUMP_SLOT || (type) == R_AARCH64_GLOB_DAT || (type) == R_AARCH64_ABS64)

/* The calls that glibc makes for the functions of these names. */
#define CPU_SYS_ACCESS SYS_faccessat
#define CPU_SYS_GETPGRP SYS_getpgid
#define CPU_SYS_POLL SYS_ppoll
#define CPU_SYS_READLINK SYS_readlinkat

#define CPU_WORDS_BELOW_LOCALS 128

/* clang-format off */
#define ASM_LANDING "hint 34\n" /* bti c */

#define ASM_OPEN_FRAME \
    "stp x29, x30, [sp, -32]!\n.cfi_def_cfa_offset 32\n.cfi_offset 29, -32\n.cfi_offset 30, -24\n" \
    "mov x29, sp\n.cfi_def_cfa_register 29\n"
#define ASM_CLOSE_FRAME \
    "mov sp, x29\n" \
    "ldp x29, x30, [sp], 32\n.cfi_def_cfa 31, 0\n.cfi_restore 29\n.cfi_restore 30\n"

#define ASM_JUMP_AFTER(before) \
    ASM_OPEN_FRAME \
    "stp x0, x1, [sp, 16]\n" \
    "mov x2, x30\n" \
    "bl " #before "\n" \
    "mov x16, x0\n" \
    "ldp x0, x1, [sp, 16]\n" \
    ASM_CLOSE_FRAME \
    "br x16\n"

/* A conditional branch reaches only 1 MiB. */
#define ASM_JUMP_IF(number, name) "cmp w0, " ASM_TEXT(number) "\nb.ne 1f\nb " #name "\n1:\n"
#define ASM_JUMP_THROUGH(pointer) "adrp x16, " #pointer "\nldr x16, [x16, :lo12:" #pointer "]\nbr x16\n"

#define ASM_CALL_ON_STACK \
    ASM_OPEN_FRAME \
    "mov sp, x2\n" \
    "blr x1\n" \
    ASM_CLOSE_FRAME \
    "ret\n"

/* x9 to x17 carry no argument, and any call may change them. */
#define ASM_THUNK(number) "mov w17, " #number "\nb .Lenter_handler\n"
#define ASM_ENTER_HANDLER \
    "adrp x16, :gottprel:thunk_numbers\n" \
    "ldr x16, [x16, :gottprel_lo12:thunk_numbers]\n" \
    "mrs x9, tpidr_el0\n" \
    "ldr x10, [x9, x16]\n" \
    "orr x10, x17, x10, lsl " ASM_TEXT(THUNK_NUMBER_BITS) "\n" \
    "str x10, [x9, x16]\n" \
    "adrp x16, thunk_handlers\n" \
    "add x16, x16, :lo12:thunk_handlers\n" \
    "ldr x16, [x16, x17, lsl 3]\n" \
    "br x16\n"
/* clang-format on */

/* Pointer authentication keeps a signature in the high bits, which xpaclri removes. */
static inline uint64_t cpu_return_address(uint64_t word)
{
    register uint64_t x30 __asm__("x30") = word;
    __asm__("hint 7" : "+r"(x30));
    return x30;
}

static inline long cpu_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

/* `yield` takes no time at all on a core with one thread. */
static inline void cpu_relax(void)
{
    __asm__ volatile("isb" ::: "memory");
}

#endif
