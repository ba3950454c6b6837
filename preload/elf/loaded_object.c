#include "preload/elf/loaded_object.h"

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "preload/cpu/cpu.h"

static ElfW(Dyn) * find_tag(const struct object *object, ElfW(Sxword) tag)
{
    for (ElfW(Dyn) *entry = object->dynamic; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry;
    return NULL;
}

static uint64_t tag_value(const struct object *object, ElfW(Sxword) tag)
{
    const ElfW(Dyn) *entry = find_tag(object, tag);
    return entry ? entry->d_un.d_val : 0;
}

static void *tag_address(const struct object *object, ElfW(Sxword) tag)
{
    uintptr_t value = tag_value(object, tag), bias = object->info->dlpi_addr;
    /* The loader adds the bias in place, unless the section is read-only. */
    return (void *)(value && value < bias ? value + bias : value);
}

bool object_init(struct object *object, const struct dl_phdr_info *info)
{
    *object = (struct object){.info = info, .soname = ""};
    for (unsigned i = 0; i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == PT_DYNAMIC)
            object->dynamic = (ElfW(Dyn) *)(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr);
    if (!object->dynamic)
        return false;
    object->symbols = tag_address(object, DT_SYMTAB);
    object->strings = tag_address(object, DT_STRTAB);
    if (!object->symbols || !object->strings)
        return false;
    if (find_tag(object, DT_SONAME))
        object->soname = object->strings + tag_value(object, DT_SONAME);
    return true;
}

size_t object_symbol_count(const struct object *object)
{
    const uint32_t *hash = tag_address(object, DT_HASH);
    if (hash)
        return hash[1];
    hash = tag_address(object, DT_GNU_HASH);
    if (!hash)
        return 0;
    /* A GNU table does not say: follow the chain that starts last to its end. */
    uint32_t bucket_count = hash[0], first = hash[1], last = 0;
    const uint32_t *buckets = hash + 4 + hash[2] * (sizeof(ElfW(Addr)) / sizeof *hash);
    for (uint32_t i = 0; i < bucket_count; i++)
        if (buckets[i] > last)
            last = buckets[i];
    if (last < first)
        return first;
    while (!(buckets[bucket_count + last - first] & 1))
        last++;
    return last + 1;
}

ElfW(Sym) * object_find_definition(const struct object *object, const char *name)
{
    for (size_t i = 0, count = object_symbol_count(object); i < count; i++) {
        ElfW(Sym) *symbol = &object->symbols[i];
        if (symbol->st_shndx != SHN_UNDEF && strcmp(object->strings + symbol->st_name, name) == 0)
            return symbol;
    }
    return NULL;
}

uintptr_t object_address_of(const struct object *object, const char *name)
{
    const ElfW(Sym) *symbol = object_find_definition(object, name);
    return symbol ? object->info->dlpi_addr + symbol->st_value : 0;
}

bool object_imports(const struct object *object, const char *name)
{
    for (size_t i = 0, count = object_symbol_count(object); i < count; i++) {
        const ElfW(Sym) *symbol = &object->symbols[i];
        if (symbol->st_shndx == SHN_UNDEF && strcmp(object->strings + symbol->st_name, name) == 0)
            return true;
    }
    return false;
}

bool object_holds(const struct dl_phdr_info *info, uintptr_t address)
{
    for (unsigned i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            address - info->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return true;
    }
    return false;
}

static int page_protection(const struct dl_phdr_info *info, uintptr_t address, uintptr_t page_mask)
{
    int protection = PROT_NONE;
    for (unsigned i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        uintptr_t start = info->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_GNU_RELRO && address >= (start & page_mask) &&
            address < (end & page_mask))
            return PROT_READ;
        if (segment->p_type == PT_LOAD && address >= start && address < end)
            protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                         (segment->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return protection;
}

static bool store_word(const struct object *object, void *where, uintptr_t value)
{
    uintptr_t page_mask = -(uintptr_t)getpagesize();
    int protection = page_protection(object->info, (uintptr_t)where, page_mask);
    char *page = (char *)((uintptr_t)where & page_mask);
    size_t size = (size_t)((char *)where + sizeof value - page);
    bool locked = !(protection & PROT_WRITE);
    if (protection == PROT_NONE || (locked && mprotect(page, size, protection | PROT_WRITE) != 0))
        return false;
    memcpy(where, &value, sizeof value);
    return !locked || mprotect(page, size, protection) == 0;
}

bool object_redirect_symbol(const struct object *object, ElfW(Sym) * symbol, void *target)
{
    return store_word(object, &symbol->st_value, (uintptr_t)target - object->info->dlpi_addr);
}

bool object_unlock_symbols(const struct object *object, bool unlock)
{
    uintptr_t page_size = (uintptr_t)getpagesize(), start = (uintptr_t)object->symbols;
    uintptr_t end = (uintptr_t)(object->symbols + object_symbol_count(object));
    bool done = true;
    /* patchelf can move the table to a writable segment, so pages need not be alike. */
    for (uintptr_t at = start; at < end; at = (at & -page_size) + page_size) {
        int protection = page_protection(object->info, at, -page_size);
        if (!(protection & PROT_WRITE))
            done &=
                protection != PROT_NONE && mprotect((void *)(at & -page_size), page_size,
                                                    protection | (unlock ? PROT_WRITE : 0)) == 0;
    }
    return done;
}

static bool rebind_table(const struct object *object, const ElfW(Rela) * table, size_t first,
                         size_t bytes, void *(*replace)(const char *name, void *bound))
{
    bool stored = true;
    for (size_t i = first; table && i < bytes / sizeof *table; i++) {
        uint64_t type = ELF64_R_TYPE(table[i].r_info);
        if (!CPU_SYMBOL_RELOCATION(type))
            continue;
        const char *name = object->strings + object->symbols[ELF64_R_SYM(table[i].r_info)].st_name;
        void *slot = (void *)(object->info->dlpi_addr + table[i].r_offset), *bound;
        memcpy(&bound, slot, sizeof bound);
        void *replacement = replace(name, bound);
        if (replacement != bound)
            stored &= store_word(object, slot, (uintptr_t)replacement);
    }
    return stored;
}

bool object_rebind(const struct object *object, void *(*replace)(const char *name, void *bound))
{
    bool data = rebind_table(object, tag_address(object, DT_RELA), tag_value(object, DT_RELACOUNT),
                             tag_value(object, DT_RELASZ), replace);
    bool calls = rebind_table(object, tag_address(object, DT_JMPREL), 0,
                              tag_value(object, DT_PLTRELSZ), replace);
    return data && calls;
}

static void empty_array(const struct object *object, ElfW(Sxword) size_tag)
{
    ElfW(Dyn) *size = find_tag(object, size_tag);
    if (size)
        store_word(object, &size->d_un.d_val, 0);
}

void object_cancel_constructors(const struct object *object)
{
    empty_array(object, DT_INIT_ARRAYSZ);
}

void object_cancel_destructors(const struct object *object)
{
    empty_array(object, DT_FINI_ARRAYSZ);
}

void object_rename(const struct object *object, const char *soname)
{
    ElfW(Dyn) *entry = find_tag(object, DT_SONAME);
    if (entry)
        store_word(object, &entry->d_un.d_val, (uintptr_t)soname - (uintptr_t)object->strings);
}

static int find_pending_dlerror(struct dl_phdr_info *info, size_t size, void *slot)
{
    (void)size;
    struct object libc;
    if (!object_init(&libc, info) || strcmp(libc.soname, "libc.so.6") != 0)
        return 0;
    const ElfW(Sym) *symbol = object_find_definition(&libc, "__libc_dlerror_result");
    if (symbol && ELF64_ST_TYPE(symbol->st_info) == STT_TLS && symbol->st_size == sizeof(void *) &&
        info->dlpi_tls_data)
        *(void ***)slot = (void **)((char *)info->dlpi_tls_data + symbol->st_value);
    return 1;
}

struct pending_dlerror dlerror_set_aside(void)
{
    struct pending_dlerror pending = {0};
    dl_iterate_phdr(find_pending_dlerror, &pending.slot);
    if (pending.slot) {
        pending.message = *pending.slot;
        *pending.slot = NULL;
        return pending;
    }
    const char *text = dlerror();
    char *name;
    if (text && asprintf(&name, DLERROR_PUT_BACK "%s", text) > 0)
        pending.message = name;
    return pending;
}

void dlerror_put_back(struct pending_dlerror pending)
{
    while (dlerror())
        continue;
    if (pending.slot)
        *pending.slot = pending.message;
    else if (pending.message && !dlsym(RTLD_DEFAULT, pending.message))
        free(pending.message);
}
