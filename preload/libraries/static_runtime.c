/*
 * CUPTI could follow such a runtime too, but it slows graphs and launches, and the driver would
 * then refuse a profiler that brings another copy. A runtime that is left alone here, as a stripped
 * one is, gets noted by the recorder when it starts.
 */
#include "preload/libraries/static_runtime.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "preload/cpu/detour.h"
#include "preload/elf/loaded_object.h"
#include "preload/libc/sandbox.h"
#include "preload/libraries/hook.h"
#include "preload/libraries/runtime_symbols.h"

#define SHARED_RUNTIME "libcudart"

struct diverted {
    struct detour detour;
    char name[96];
};

static struct hooked_copy executable;
static uintptr_t hooked_start, hooked_size;

/* Every static runtime imports dlvsym and few other programs do, so few files are opened. */
static bool may_have_runtime(const struct dl_phdr_info *info)
{
    struct object object;
    if (!object_init(&object, info))
        return false;
    for (const ElfW(Dyn) *tag = object.dynamic; tag->d_tag != DT_NULL; tag++)
        if (tag->d_tag == DT_STRSZ)
            return memmem(object.strings, tag->d_un.d_val, "dlvsym", sizeof "dlvsym");
    return false;
}

/* It is not, if the loader was run as the command. */
static bool is_what_runs(const char *file, size_t size)
{
    const ElfW(Ehdr) *header = (const void *)file;
    size_t length = executable.info.dlpi_phnum * sizeof(ElfW(Phdr));
    return size >= sizeof *header + length && header->e_phoff <= size - length &&
           memcmp(file + header->e_phoff, executable.info.dlpi_phdr, length) == 0;
}

static bool is_code(uint64_t start, uint64_t end)
{
    for (unsigned i = 0; i < executable.info.dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &executable.info.dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && segment->p_flags == (PF_R | PF_X) &&
            start >= segment->p_vaddr && end <= segment->p_vaddr + segment->p_filesz)
            return true;
    }
    return false;
}

static uintptr_t page_of(uintptr_t address)
{
    return address & -(uintptr_t)getpagesize();
}

/* The heap grows from the executable's other end. */
static void *map_below_executable(size_t size)
{
    uintptr_t place = page_of(page_of((uintptr_t)executable.info.dlpi_phdr) - size);
    return mmap((void *)place, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void *handler_of(const struct runtime_symbols *table, size_t index)
{
    const char *name = runtime_symbols_function(table, index);
    return name ? hook_handler(SHARED_RUNTIME, name) : NULL;
}

static bool prepare(struct diverted *next, const struct runtime_symbols *table)
{
    for (size_t i = 0; i < table->count; i++) {
        void *handler = handler_of(table, i);
        if (!handler)
            continue;
        const ElfW(Sym) *symbol = &table->symbols[i];
        strncpy(next->name, runtime_symbols_function(table, i), sizeof next->name - 1);
        void *thunk = hook_thunk(&executable, next->name, next->detour.original, handler);
        if (!thunk || symbol->st_size > table->end - symbol->st_value ||
            !detour_init(&next->detour, (uint8_t *)(executable.info.dlpi_addr + symbol->st_value),
                         symbol->st_size, thunk))
            return false;
        next++;
    }
    return true;
}

/* The code stays executable throughout, since a policy may forbid making it so again. */
static bool divert(const struct diverted *functions, size_t count, uintptr_t start, uintptr_t end)
{
    void *pages = (void *)page_of(start);
    size_t size = end - page_of(start);
    if (mprotect(pages, size, PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
        return false;
    for (size_t i = 0; i < count; i++)
        detour_open(&functions[i].detour);
    mprotect(pages, size, PROT_READ | PROT_EXEC);
    hooked_start = start;
    hooked_size = end - start;
    return true;
}

/* All functions or none. */
static void hook_functions(const struct runtime_symbols *table)
{
    size_t count = 0;
    for (size_t i = 0; i < table->count; i++)
        count += handler_of(table, i) != NULL;
    size_t size = count * sizeof(struct diverted);
    struct diverted *functions = map_below_executable(size);
    if (functions == MAP_FAILED)
        return;
    uintptr_t bias = executable.info.dlpi_addr;
    if (prepare(functions, table) && mprotect(functions, size, PROT_READ | PROT_EXEC) == 0 &&
        divert(functions, count, bias + table->start, bias + table->end))
        return;
    hook_release_thunks(&executable);
    munmap(functions, size);
}

static int take_first(struct dl_phdr_info *info, size_t size, void *first)
{
    (void)size;
    *(struct dl_phdr_info *)first = *info;
    return 1;
}

void static_runtime_hook(void)
{
    dl_iterate_phdr(take_first, &executable.info);
    if (!may_have_runtime(&executable.info) || !sandbox_allows_recorder())
        return;
    int descriptor = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return;
    struct stat status;
    size_t size = fstat(descriptor, &status) == 0 ? (size_t)status.st_size : 0;
    void *file = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    if (file == MAP_FAILED)
        return;
    struct runtime_symbols table;
    if (is_what_runs(file, size) && runtime_symbols_init(&table, file, size) &&
        is_code(table.start, table.end))
        hook_functions(&table);
    munmap(file, size);
}

bool static_runtime_is_hooked_at(const void *address)
{
    return (uintptr_t)address - hooked_start < hooked_size;
}
