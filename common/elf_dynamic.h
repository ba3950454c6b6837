/* What a program or library on disk tells the dynamic loader. */
#ifndef CUTRACE_COMMON_ELF_DYNAMIC_H
#define CUTRACE_COMMON_ELF_DYNAMIC_H

#include <stdbool.h>

#include "common/arena.h"

/* A text that the file lacks is empty. */
struct elf_file {
    bool usable;  /* it is ELF, for this kind of machine */
    bool damaged; /* empty, cut short or not ELF: the loader stops at it */
    const char *soname, *rpath, *runpath, *interpreter;
    GPtrArray *needed;
};

struct elf_file elf_file_read(struct arena *arena, const char *path);

/* Whether its cuInit does nothing but return 34, wherever the file has been copied. */
bool elf_file_is_driver_stub(const char *path);

/* Each version that a file defines is a symbol too. */
bool elf_file_defines(const char *path, const char *symbol);

#endif
