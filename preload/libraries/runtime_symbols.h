/* Finds a statically linked CUDA runtime in the symbol table of an executable's file. */
#ifndef CUTRACE_PRELOAD_LIBRARIES_RUNTIME_SYMBOLS_H
#define CUTRACE_PRELOAD_LIBRARIES_RUNTIME_SYMBOLS_H

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>

struct runtime_symbols {
    const Elf64_Sym *symbols;
    size_t count;
    const char *names;
    size_t names_size;
    uint64_t start, end; /* of the runtime's code, as the file counts addresses */
};

#pragma GCC visibility push(hidden)

/* False if the file is stripped or damaged, or has no runtime. `file` is aligned to 8 bytes. */
bool runtime_symbols_init(struct runtime_symbols *table, const void *file, size_t size);

/* The name of that symbol if it is a public function of the runtime's, else NULL. */
const char *runtime_symbols_function(const struct runtime_symbols *table, size_t index);

#pragma GCC visibility pop

#endif
