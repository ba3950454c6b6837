/*
 * The runtime is one object file, so its code is in one piece, with private functions at both ends.
 * That tells its functions from the program's own that are also called cudaSomething.
 */
#include "preload/libraries/runtime_symbols.h"

#include <string.h>

#define STARTS_WITH(text, prefix) (strncmp(text, prefix, sizeof(prefix) - 1) == 0)

static bool fits(uint64_t offset, uint64_t length, size_t size)
{
    return offset <= size && length <= size - offset;
}

static bool find_table(struct runtime_symbols *table, const char *file, size_t size)
{
    const Elf64_Ehdr *header = (const void *)file;
    if (size < sizeof *header || header->e_shoff % 8 ||
        !fits(header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr), size))
        return false;
    const Elf64_Shdr *sections = (const void *)(file + header->e_shoff);
    for (const Elf64_Shdr *symbols = sections; symbols < sections + header->e_shnum; symbols++) {
        if (symbols->sh_type != SHT_SYMTAB || symbols->sh_link >= header->e_shnum)
            continue;
        const Elf64_Shdr *names = &sections[symbols->sh_link];
        if (symbols->sh_offset % 8 || !fits(symbols->sh_offset, symbols->sh_size, size) ||
            !names->sh_size || !fits(names->sh_offset, names->sh_size, size) ||
            file[names->sh_offset + names->sh_size - 1])
            return false;
        *table = (struct runtime_symbols){.symbols = (const void *)(file + symbols->sh_offset),
                                          .count = symbols->sh_size / sizeof(Elf64_Sym),
                                          .names = file + names->sh_offset,
                                          .names_size = names->sh_size};
        return true;
    }
    return false;
}

/* NULL unless it is a function that starts in [start, end). */
static const char *name_within(const struct runtime_symbols *table, size_t index, uint64_t start,
                               uint64_t end)
{
    const Elf64_Sym *symbol = &table->symbols[index];
    return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF &&
                   symbol->st_value >= start && symbol->st_value < end &&
                   symbol->st_name < table->names_size
               ? table->names + symbol->st_name
               : NULL;
}

/* Early releases of CUDA 12 have the second form. */
static bool is_private(const char *name)
{
    return STARTS_WITH(name, "libcudart_static_") || STARTS_WITH(name, "__cudart");
}

static bool is_public(const char *name)
{
    return !is_private(name) && (STARTS_WITH(name, "cuda") || STARTS_WITH(name, "__cuda"));
}

static uint64_t address_of(const struct runtime_symbols *table, const char *wanted)
{
    for (size_t i = 0; i < table->count; i++) {
        const char *name = name_within(table, i, 0, UINT64_MAX);
        if (name && strcmp(name, wanted) == 0)
            return table->symbols[i].st_value;
    }
    return 0;
}

bool runtime_symbols_init(struct runtime_symbols *table, const void *file, size_t size)
{
    uint64_t inside = find_table(table, file, size) ? address_of(table, "cudaGetErrorName") : 0;
    if (!inside)
        return false;
    uint64_t below = 0, above = UINT64_MAX; /* the nearest functions that are another's */
    for (size_t i = 0; i < table->count; i++) {
        const char *name = name_within(table, i, below, above);
        uint64_t address = table->symbols[i].st_value;
        if (name && !is_private(name) && !is_public(name))
            *(address < inside ? &below : &above) = address;
    }
    table->start = table->end = inside;
    for (size_t i = 0; i < table->count; i++) {
        const char *name = name_within(table, i, below, above);
        const Elf64_Sym *symbol = &table->symbols[i];
        if (!name || !is_private(name))
            continue;
        if (table->start > symbol->st_value)
            table->start = symbol->st_value;
        if (table->end < symbol->st_value + symbol->st_size)
            table->end = symbol->st_value + symbol->st_size;
    }
    return table->start < inside && inside < table->end;
}

const char *runtime_symbols_function(const struct runtime_symbols *table, size_t index)
{
    const char *name = name_within(table, index, table->start, table->end);
    return name && is_public(name) ? name : NULL;
}
