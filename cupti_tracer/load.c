/*
 * Loads CUPTI without changing the program's own search for it. The loader answers a request by
 * soname with any loaded library that has it, so ours loses its soname. If the search then leads
 * to the same file, the program gets this very copy, which is the only one that the driver accepts.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cupti_tracer/tracer.h"
#include "preload/elf/loaded_object.h"

struct cupti cupti;

static bool read_at(int file, void *to, size_t size, uint64_t offset)
{
    return pread(file, to, size, (off_t)offset) == (ssize_t)size;
}

/* The loader would crash the program on a file that is cut short. */
static bool is_whole(int file)
{
    ElfW(Ehdr) header;
    struct stat info;
    if (fstat(file, &info) != 0 || !read_at(file, &header, sizeof header, 0) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    for (unsigned i = 0; i < header.e_phnum; i++) {
        ElfW(Phdr) segment;
        if (!read_at(file, &segment, sizeof segment, header.e_phoff + i * sizeof segment) ||
            segment.p_offset + segment.p_filesz > (uint64_t)info.st_size)
            return false;
    }
    return true;
}

static int hide_soname(struct dl_phdr_info *info, size_t size, void *map)
{
    (void)size;
    struct object object;
    if (info->dlpi_addr != ((struct link_map *)map)->l_addr || !object_init(&object, info))
        return 0;
    object_rename(&object, "libcupti-of-cutrace");
    return 1;
}

static void *open_hidden(const char *path, const char **problem)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    *problem = file < 0         ? strerror(errno)
               : is_whole(file) ? NULL
                                : "it is damaged, or not a library";
    if (file >= 0)
        close(file);
    void *library = *problem ? NULL : dlopen(path, RTLD_NOW | RTLD_LOCAL);
    struct link_map *map;
    if (library && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0)
        dl_iterate_phdr(hide_soname, map);
    return library;
}

static int find_extent(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    struct cupti_status *status = data;
    for (unsigned i = 0; info->dlpi_addr == status->start && i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == PT_LOAD)
            status->size = info->dlpi_phdr[i].p_vaddr + info->dlpi_phdr[i].p_memsz;
    return status->size != 0;
}

static bool find_functions(void *library)
{
#define FIND(name, ...) (cupti.name = dlsym(library, "cupti" #name)) &&
    return CUPTI_FUNCTIONS(FIND) true;
}

bool library_load(int driver_version, struct cupti_status *status)
{
    bool is_loaded;
    status->state = CUPTI_MISSING;
    if (!search_cupti(driver_version, status, &is_loaded))
        return false;
    status->state = CUPTI_UNUSABLE;
    const char *problem = NULL;
    void *library = is_loaded ? dlopen(status->path, RTLD_LAZY | RTLD_NOLOAD)
                              : open_hidden(status->path, &problem);
    struct link_map *map;
    if (!library || !find_functions(library) || dlinfo(library, RTLD_DI_LINKMAP, &map) != 0) {
        problem = problem ? problem : dlerror();
        snprintf(status->detail, sizeof status->detail, "%s", problem ? problem : "it is gone");
        return false;
    }
    status->start = map->l_addr;
    dl_iterate_phdr(find_extent, status);
    cupti.start = status->start;
    cupti.size = status->size;
    return true;
}

bool library_holds(const void *address)
{
    return (uintptr_t)address - cupti.start < cupti.size;
}
