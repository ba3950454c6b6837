/* What the system and LTTng make of this kind of processor. Its machine code is in preload/cpu/. */
#ifndef CUTRACE_FORMAT_CPU_FACTS_H
#define CUTRACE_FORMAT_CPU_FACTS_H

#if defined __x86_64__
#define CPU_ELF_MACHINE EM_X86_64
#define CPU_MULTIARCH "x86_64-linux-gnu"
#define CPU_LOADER "ld-linux-x86-64.so.2"
#define CPU_IN_LOADER_CACHE "x86-64" /* as `ldconfig -p` prints it */
#define CPU_CUDA_TARGETS "x86_64-linux"
#define CPU_LTTNG_ALIGNS_FIELDS 0
#define CPU_LTTNG_CACHE_LINE 128
#elif defined __aarch64__ && !defined __AARCH64EB__
#define CPU_ELF_MACHINE EM_AARCH64
#define CPU_MULTIARCH "aarch64-linux-gnu"
#define CPU_LOADER "ld-linux-aarch64.so.1"
#define CPU_IN_LOADER_CACHE "AArch64"
#define CPU_CUDA_TARGETS "{sbsa,aarch64}-linux" /* servers, and Jetson */
#define CPU_LTTNG_ALIGNS_FIELDS 1
#define CPU_LTTNG_CACHE_LINE 64
#else
#error "cutrace runs on x86-64 and aarch64 only"
#endif

#endif
