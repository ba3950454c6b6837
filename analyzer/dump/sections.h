/* The sections of an ELF file in memory: a dump, or a cubin inside one. */
#ifndef CUTRACE_ANALYZER_DUMP_SECTIONS_H
#define CUTRACE_ANALYZER_DUMP_SECTIONS_H

#include "common/cursor.h"

#include <gelf.h>

struct section {
    GElf_Shdr header;
    struct cursor data; /* empty if it lies outside the file */
    size_t index;
};

struct sections {
    Elf *elf;
    struct cursor file;
    size_t count;
};

/* False if it is not ELF. The bytes must be writable, for libelf. Call _deinit either way. */
bool sections_init(struct sections *sections, struct cursor file);
void sections_deinit(struct sections *sections);

/* Both give an empty section of type SHT_NULL when there is none. */
struct section section_at(const struct sections *sections, size_t index);
struct section section_named(const struct sections *sections, const char *name);

size_t section_row_count(const struct section *section);
struct cursor section_row(const struct section *section, size_t index);

#endif
