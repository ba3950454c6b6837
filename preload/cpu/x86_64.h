/* See cpu.h. */
#ifndef CUTRACE_PRELOAD_CPU_X86_64_H
#define CUTRACE_PRELOAD_CPU_X86_64_H

#include <stdint.h>

#define CPU_AUDIT_ARCH AUDIT_ARCH_X86_64
#define CPU_SYMBOL_RELOCATION(type)                                                                \
    ((type) == R_X86_64_JUMP_SLOT || (type) == R_X86_64_GLOB_DAT || (type) == R_X86_64_64)

/* The calls that glibc makes for the functions of these names. */
#define CPU_SYS_ACCESS SYS_access
#define CPU_SYS_GETPGRP SYS_getpgrp
#define CPU_SYS_POLL SYS_poll
#define CPU_SYS_READLINK SYS_readlink

#define CPU_WORDS_BELOW_LOCALS 0

/* clang-format off */
#define ASM_LANDING "endbr64\n"

#define ASM_JUMP_AFTER(before) \
    "mov (%rsp), %rdx\n" \
    "sub $24, %rsp\n.cfi_adjust_cfa_offset 24\n" \
    "mov %rdi, (%rsp)\nmov %rsi, 8(%rsp)\n" \
    "call " #before "\n" \
    "mov (%rsp), %rdi\nmov 8(%rsp), %rsi\n" \
    "add $24, %rsp\n.cfi_adjust_cfa_offset -24\n" \
    "jmp *%rax\n"

#define ASM_JUMP_IF(number, name) "cmp $" ASM_TEXT(number) ", %edi\nje " #name "\n"
#define ASM_JUMP_THROUGH(pointer) "jmp *" #pointer "(%rip)\n"

#define ASM_CALL_ON_STACK \
    "push %rbp\n.cfi_adjust_cfa_offset 8\n.cfi_offset %rbp, -16\n" \
    "mov %rsp, %rbp\n.cfi_def_cfa_register %rbp\n" \
    "mov %rdx, %rsp\n" \
    "call *%rsi\n" \
    "leave\n.cfi_def_cfa %rsp, 8\n" \
    "ret\n"

/* r10 and r11 carry no argument, and any call may change them. */
#define ASM_THUNK(number) "movl $" #number ", %r11d\njmp .Lenter_handler\n"
#define ASM_ENTER_HANDLER \
    "movq thunk_numbers@gottpoff(%rip), %r10\n" \
    "shlq $" ASM_TEXT(THUNK_NUMBER_BITS) ", %fs:(%r10)\n" \
    "orq %r11, %fs:(%r10)\n" \
    "leaq thunk_handlers(%rip), %r10\n" \
    "jmp *(%r10, %r11, 8)\n"
/* clang-format on */

static inline uint64_t cpu_return_address(uint64_t word)
{
    return word;
}

static inline long cpu_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

static inline void cpu_relax(void)
{
    __builtin_ia32_pause();
}

#endif
