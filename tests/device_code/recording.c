#include "tests/device_code/recording.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/resources/resources.h"

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
extern char __start_per_process[], __stop_per_process[];

static struct preload own_preload;
static struct page own_page;
static struct kernel suspect = {.id = 1};
static unsigned gpu_arch;

const struct preload *preload = &own_preload;
struct page *page = &own_page;

struct kernel *kernel_by_id(uint32_t id)
{
    return id == suspect.id ? &suspect : NULL;
}

unsigned gpu_arch_of(int ordinal)
{
    return ordinal == 0 ? gpu_arch : 0;
}

void recording_start(const char *folder, uint64_t process)
{
    /* The recorder frees nothing at a process's end. A copy keeps that from counting as a leak. */
    static struct ended {
        struct ended *older;
        char state[];
    } *volatile newest;
    size_t size = (size_t)(__stop_per_process - __start_per_process);
    struct ended *ended = malloc(sizeof *ended + size);
    ended->older = newest;
    memcpy(ended->state, __start_per_process, size);
    newest = ended;
    memset(__start_per_process, 0, size);
    snprintf(own_preload.settings.pages, sizeof own_preload.settings.pages, "%s/pages", folder);
    mkdir(own_preload.settings.pages, 0700);
    own_page.header.process = process;
}

void recording_fault(uint32_t image, const char *kernel, unsigned arch)
{
    suspect.image = image;
    suspect.name = (char *)kernel;
    gpu_arch = arch;
    image_code_want(suspect.id, 0);
    image_code_save(true);
}
