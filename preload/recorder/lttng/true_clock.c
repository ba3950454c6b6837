#include "preload/recorder/lttng/true_clock.h"

#include <string.h>

#include "preload/elf/loaded_object.h"
#include "preload/recorder/lttng/ust_attach.h"

static void *in_libc;

static int find_in_libc(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    struct object object;
    if (object_init(&object, info) && strcmp(object.soname, "libc.so.6") == 0)
        in_libc = (void *)object_address_of(&object, "clock_gettime");
    return in_libc != NULL;
}

static void *replace(const char *name, void *bound)
{
    return strcmp(name, "clock_gettime") == 0 ? in_libc : bound;
}

static int rebind(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    struct object object;
    if (object_init(&object, info) &&
        (object_holds(info, (uintptr_t)rebind) || strcmp(object.soname, UST_SONAME) == 0))
        object_rebind(&object, replace);
    return 0;
}

void true_clock_bind(void)
{
    if (dl_iterate_phdr(find_in_libc, NULL))
        dl_iterate_phdr(rebind, NULL);
}
