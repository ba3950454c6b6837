/* Finds the device function at an address, among a dump's cubins. */
#ifndef CUTRACE_ANALYZER_DUMP_CODE_H
#define CUTRACE_ANALYZER_DUMP_CODE_H

#include "analyzer/dump/tables.h"

enum { SYMBOL_IS_KERNEL = 0x10 }; /* in st_other */

/* It all points into the dump's file. */
struct dump_code {
    const char *function; /* NULL if the address is in none */
    uint64_t start;
    const char *kernel; /* NULL for a function that several kernels may call */
    uint64_t kernel_start;
    uint64_t module;
    struct cursor instructions; /* from `start` */
    struct cursor lines, line_names;
};

struct dump_code code_find(const struct sections *core, struct row device, uint64_t address);

/* The addresses of one, and of the end of the code that follows it. */
struct barrier {
    uint64_t at, end;
};

/* The one that could be holding a thread at that address, or all zeros. */
struct barrier code_barrier_before(const struct dump_code *code, uint64_t address);

/* A kernel's own copy of a function lies inside it, and is called $kernel$function. */
const char *code_plain_name(const char *symbol);

#endif
