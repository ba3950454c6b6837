/* Describes the loaded executable and libraries, so that addresses can be resolved elsewhere. */
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "preload/elf/loaded_object.h"
#include "preload/recorder/dispatch.h"
#include "preload/recorder/map.h"

/* Guarded by the loader, which runs one dl_iterate_phdr callback at a time. */
static PER_PROCESS struct {
    unsigned long long loads;
    struct map described; /* start address -> hash of the name */
} objects;

static struct bytes find_build_id(const uint8_t *notes, size_t size, size_t alignment)
{
    size_t pad = alignment == 8 ? 7 : 3;
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
        const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(notes + at);
        size_t data = (at + sizeof *note + note->n_namesz + pad) & ~pad;
        if (note->n_type == NT_GNU_BUILD_ID && data + note->n_descsz <= size &&
            note->n_namesz == 4 && memcmp(note + 1, "GNU", 4) == 0)
            return (struct bytes){notes + data, note->n_descsz};
        at = (data + note->n_descsz + pad) & ~pad;
    }
    return (struct bytes){0};
}

static int describe_object(struct dl_phdr_info *info, size_t size, void *is_first)
{
    (void)size;
    bool program = *(bool *)is_first;
    *(bool *)is_first = false;
    if (program && info->dlpi_adds == objects.loads)
        return 1;
    objects.loads = info->dlpi_adds;

    struct event_object event = {.bias = info->dlpi_addr, .start = UINT64_MAX};
    for (unsigned i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        uint64_t start = info->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_LOAD) {
            event.start = start < event.start ? start : event.start;
            event.end = end > event.end ? end : event.end;
        } else if (segment->p_type == PT_NOTE && !event.build_id.count) {
            event.build_id =
                find_build_id((const uint8_t *)start, segment->p_memsz, segment->p_align);
        }
    }
    void *identity = (void *)(hash_text(event.end, info->dlpi_name) | 1);
    if (map_get(&objects.described, event.start) == identity)
        return 0;
    map_put(&objects.described, event.start, identity);

    const char *name = program ? "/proc/self/exe" : info->dlpi_name;
    char *path = name[0] == '/' && !program ? NULL : realpath(name, NULL);
    event.path = path ? path : name;
    emit_object(&event);
    free(path);
    return 0;
}

void objects_describe(void)
{
    bool is_first = true;
    dl_iterate_phdr(describe_object, &is_first);
}

struct wanted_object {
    const char *name;
    const void *address;
};

static int is_wanted(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    const struct wanted_object *wanted = data;
    return strncmp(basename(info->dlpi_name), wanted->name, strlen(wanted->name)) == 0 &&
           (!wanted->address || object_holds(info, (uintptr_t)wanted->address));
}

bool objects_include(const char *name, const void *address)
{
    forks_hold_off();
    bool found = dl_iterate_phdr(is_wanted, &(struct wanted_object){name, address});
    forks_allow();
    return found;
}
