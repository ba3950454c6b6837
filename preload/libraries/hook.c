/* Points the symbols of each library that has a table at thunks, as soon as it is loaded. */
#include "preload/libraries/hook.h"

#include <string.h>

#include "format/cuda_libraries.h"
#include "preload/elf/loaded_object.h"
#include "preload/libraries/static_runtime.h"

#define COPIES 64

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
extern const struct hooked_library __start_hooked_libraries[] __attribute__((visibility("hidden")));
extern const struct hooked_library __stop_hooked_libraries[] __attribute__((visibility("hidden")));
/* NOLINTEND(bugprone-reserved-identifier) */

struct hooked_function hooked_functions[THUNKS];

/* An entry is reused once its copy has been unloaded. */
static struct entry {
    const ElfW(Sym) * symbols; /* NULL if the entry is free */
    /* A symbol that points to `edited_to` until the file is mapped anew. */
    const ElfW(Sym) * edited;
    const void *edited_to;
    bool present;
    struct hooked_copy copy;
} entries[COPIES];

/* Loops stop at these, so that the rest of each table is never paged in. */
static unsigned entries_used, functions_used;
static unsigned first_free; /* no thunk before it is */
static uint32_t serial;

/* A filter of the functions that were just hooked. Every reference in the process is tried on it.
 */
#define FILTER_BITS 18
static uint8_t just_hooked[1 << (FILTER_BITS - 3)];

static unsigned filter_bit(uintptr_t function)
{
    return (unsigned)(function * 0x9e3779b97f4a7c15ULL >> (64 - FILTER_BITS));
}

struct wrapped hook_wrapped_by(const void *address)
{
    uintptr_t offset = (uintptr_t)address - (uintptr_t)thunks;
    if (offset >= sizeof thunks || offset % THUNK_SIZE)
        return (struct wrapped){0};
    const struct hooked_function *function = &hooked_functions[offset / THUNK_SIZE];
    return function->copy ? (struct wrapped){function->original, function->symbol}
                          : (struct wrapped){0};
}

void *hooked_copy_function(const struct hooked_copy *copy, const char *name)
{
    struct object object;
    const ElfW(Sym) *symbol =
        object_init(&object, &copy->info) ? object_find_definition(&object, name) : NULL;
    void *function = symbol ? (void *)(copy->info.dlpi_addr + symbol->st_value) : NULL;
    void *real = hook_wrapped_by(function).function;
    return real ? real : function;
}

bool hook_has_cuda_library(void)
{
    for (const struct entry *entry = entries; entry < entries + entries_used; entry++)
        if (entry->symbols && is_cuda_library(entry->copy.soname))
            return true;
    return false;
}

struct hooked_copy *hooked_copy_named(const char *soname)
{
    for (struct entry *entry = entries; entry < entries + entries_used; entry++)
        if (__atomic_load_n(&entry->symbols, __ATOMIC_ACQUIRE) &&
            strcmp(entry->copy.soname, soname) == 0)
            return &entry->copy;
    return NULL;
}

void *hook_recorder_enter(const char *name, void **cache)
{
    if (this_thread.busy)
        return NULL;
    busy_begin();
    void *export = __atomic_load_n(cache, __ATOMIC_ACQUIRE);
    if (!export) {
        export = recorder_export(name);
        __atomic_store_n(cache, export, __ATOMIC_RELEASE);
    }
    if (!export)
        busy_end();
    return export;
}

void hook_recorder_leave(void)
{
    busy_end();
}

static const char *soname_of(const struct object *object)
{
    return object->soname[0] ? object->soname : basename(object->info->dlpi_name);
}

static const struct hooked_library *library_named(const char *name)
{
    for (const struct hooked_library *library = __start_hooked_libraries;
         library != __stop_hooked_libraries; library++)
        if (strncmp(name, library->soname, strlen(library->soname)) == 0)
            return library;
    return NULL;
}

static const struct hooked_library *library_of(const struct object *object)
{
    return library_named(soname_of(object));
}

static void *handler_for(const struct hooked_library *library, const char *name)
{
    for (const struct hook *hook = library->hooks; hook->name; hook++) {
        size_t length = strcspn(hook->name, "*");
        if (strncmp(name, hook->name, length) == 0 && (hook->name[length] || !name[length]))
            return hook->choose ? hook->choose(name) : hook->handler;
    }
    return NULL;
}

void *hook_handler(const char *soname, const char *name)
{
    const struct hooked_library *library = library_named(soname);
    return library ? handler_for(library, name) : NULL;
}

void *hook_thunk(struct hooked_copy *copy, const char *symbol, void *original, void *handler)
{
    while (first_free < functions_used && hooked_functions[first_free].copy)
        first_free++;
    if (first_free == THUNKS)
        return NULL;
    functions_used += first_free == functions_used;
    hooked_functions[first_free] =
        (struct hooked_function){.copy = copy, .symbol = symbol, .original = original};
    thunk_handlers[first_free] = handler;
    return (void *)thunks[first_free];
}

void hook_release_thunks(const struct hooked_copy *copy)
{
    for (unsigned i = 0; i < functions_used; i++)
        if (hooked_functions[i].copy == copy)
            hooked_functions[i].copy = NULL;
    first_free = 0;
}

static struct entry *entry_find(const struct object *object)
{
    for (struct entry *entry = entries; entry < entries + entries_used; entry++)
        if (entry->symbols == object->symbols && entry->edited &&
            strcmp(entry->copy.path, object->info->dlpi_name) == 0 &&
            (void *)(object->info->dlpi_addr + entry->edited->st_value) == entry->edited_to)
            return entry;
    return NULL;
}

static struct entry *entry_add(const struct object *object)
{
    struct entry *entry = entries;
    while (entry < entries + entries_used && entry->symbols)
        entry++;
    if (entry == entries + COPIES)
        return NULL;
    entries_used += entry == entries + entries_used;
    entry->edited = NULL;
    entry->copy.state = 0;
    strncpy(entry->copy.soname, soname_of(object), sizeof entry->copy.soname - 1);
    entry->copy.serial = ++serial;
    entry->copy.info = *object->info;
    strncpy(entry->copy.path, object->info->dlpi_name, sizeof entry->copy.path - 1);
    __atomic_store_n(&entry->symbols, object->symbols, __ATOMIC_RELEASE);
    return entry;
}

static bool hook_symbol(struct entry *entry, const struct object *object, ElfW(Sym) * symbol,
                        void *handler)
{
    uintptr_t original = object->info->dlpi_addr + symbol->st_value;
    void *thunk =
        hook_thunk(&entry->copy, object->strings + symbol->st_name, (void *)original, handler);
    if (!thunk)
        return false;
    symbol->st_value = (uintptr_t)thunk - object->info->dlpi_addr;
    just_hooked[filter_bit(original) / 8] |= 1U << filter_bit(original) % 8;
    entry->edited = symbol;
    entry->edited_to = thunk;
    return true;
}

static int hook_if_new(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    struct object object;
    const struct hooked_library *library = object_init(&object, info) ? library_of(&object) : NULL;
    if (!library || entry_find(&object))
        return 0;
    struct entry *entry = NULL;
    bool unlocked = false;
    for (size_t i = 0, count = object_symbol_count(&object); i < count; i++) {
        ElfW(Sym) *symbol = &object.symbols[i];
        if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
            continue;
        void *handler = handler_for(library, object.strings + symbol->st_name);
        if (!handler)
            continue;
        if (!entry && (unlocked = object_unlock_symbols(&object, true)))
            entry = entry_add(&object);
        if (entry && hook_symbol(entry, &object, symbol, handler))
            continue;
        report_gap("cannot record the calls into", info->dlpi_name);
        break;
    }
    if (unlocked)
        object_unlock_symbols(&object, false);
    return 0;
}

static int note_present(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    struct object object;
    struct entry *entry =
        object_init(&object, info) && library_of(&object) ? entry_find(&object) : NULL;
    if (entry)
        entry->present = true;
    return 0;
}

static void forget_unloaded(void)
{
    for (struct entry *entry = entries; entry < entries + entries_used; entry++)
        entry->present = false;
    dl_iterate_phdr(note_present, NULL);
    for (struct entry *entry = entries; entry < entries + entries_used; entry++) {
        if (!entry->symbols || entry->present)
            continue;
        entry->symbols = NULL;
        hook_release_thunks(&entry->copy);
    }
}

static void *rebind_to_thunk(const char *name, void *bound)
{
    unsigned bit = filter_bit((uintptr_t)bound);
    if (!(just_hooked[bit / 8] >> bit % 8 & 1))
        return bound;
    for (unsigned i = 0; i < functions_used; i++) {
        const struct hooked_function *function = &hooked_functions[i];
        if (function->original == bound && function->copy && strcmp(function->symbol, name) == 0)
            return (void *)thunks[i];
    }
    return bound;
}

/* Objects loaded together with a copy were bound to it before it could be edited. */
static int rebind_object(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    struct object object;
    if (object_init(&object, info) && !object_rebind(&object, rebind_to_thunk))
        report_gap("cannot redirect the library calls of", info->dlpi_name);
    return 0;
}

void hook_new_libraries(void)
{
    static bool started;
    if (!started)
        static_runtime_hook();
    started = true;
    uint32_t known = serial;
    if (known)
        forget_unloaded();
    dl_iterate_phdr(hook_if_new, NULL);
    if (serial == known)
        return;
    dl_iterate_phdr(rebind_object, NULL);
    memset(just_hooked, 0, sizeof just_hooked);
}
