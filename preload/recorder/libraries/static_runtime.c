/* Notes each copy of the CUDA runtime that is linked into another file and has no hooks. */
#include <link.h>
#include <string.h>

#include "preload/elf/loaded_object.h"
#include "preload/recorder/dispatch.h"
#include "preload/recorder/libraries/library_errors.h"

/* A search pages the file in, device code included. Bindings to the driver are small. */
#define BINDINGS_SIZE_MAX (8 << 20)
#define RUNTIMES_MAX 64

struct holder {
    uintptr_t address;
    unsigned position; /* in the loader's list, which starts with the executable */
    struct dl_phdr_info info;
    bool is_shared_runtime;
};

static int find_holder(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    struct holder *holder = data;
    if (!object_holds(info, holder->address)) {
        holder->position++;
        return 0;
    }
    struct object object;
    holder->info = *info;
    holder->is_shared_runtime =
        object_init(&object, info) && strncmp(object.soname, "libcudart", 9) == 0;
    return 1;
}

static bool is_constant(const ElfW(Phdr) * segment)
{
    return segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R;
}

/* True also of a file that is too large to search. */
static bool may_hold_text(const struct dl_phdr_info *info, const char *text)
{
    const ElfW(Phdr) *first = info->dlpi_phdr, *end = first + info->dlpi_phnum;
    size_t total = 0;
    for (const ElfW(Phdr) *segment = first; segment < end; segment++)
        total += is_constant(segment) ? segment->p_filesz : 0;
    if (total > BINDINGS_SIZE_MAX)
        return true;
    /* Constants come after the code. */
    for (const ElfW(Phdr) *segment = end; segment-- > first;)
        if (is_constant(segment) && memmem((const void *)(info->dlpi_addr + segment->p_vaddr),
                                           segment->p_filesz, text, strlen(text)))
            return true;
    return false;
}

void static_runtime_started(void *address)
{
    static PER_PROCESS unsigned count;
    struct holder holder = {.address = (uintptr_t)address};
    /* Bindings to the driver look up the same functions, but have no names for these errors. */
    if (!dl_iterate_phdr(find_holder, &holder) || holder.is_shared_runtime ||
        ADD(count, 1) > RUNTIMES_MAX ||
        !may_hold_text(&holder.info, "cudaErrorInvalidMemcpyDirection"))
        return;
    EMIT(static_runtime, .path = holder.position ? holder.info.dlpi_name : "");
}
