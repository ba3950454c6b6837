/* Loads the recorder, out of the program's sight. */
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "format/session_state.h"
#include "format/trace_layout.h"
#include "preload/elf/loaded_object.h"
#include "preload/preload.h"

static const struct recorder *recorder;
static void *recorder_library;
static bool unavailable;
/* This thread is loading the recorder, and the program has no LTTng of its own to leave alone. */
static __thread bool brings_lttng __attribute__((tls_model("initial-exec")));

/*
 * LTTng's destructors would cancel threads that a forked child does not have, close descriptors
 * that may be the program's by now, and end the recording ahead of the program's own destructors.
 * Its buffers are shared memory and need no flush.
 */
static int keep_recording_at_exit(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    struct object object;
    if (object_init(&object, info) &&
        (strstr(object.soname, "lttng-ust") || strcmp(object.soname, RECORDER_FILE) == 0))
        object_cancel_destructors(&object);
    return 0;
}

static int is_lttng(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    struct object object;
    return object_init(&object, info) && strcmp(object.soname, UST_SONAME) == 0;
}

static int find_prepare(struct dl_phdr_info *info, size_t size, void *function)
{
    (void)size;
    struct object object;
    if (!object_init(&object, info) || strcmp(object.soname, RECORDER_FILE) != 0)
        return 0;
    const ElfW(Sym) *symbol = object_find_definition(&object, RECORDER_PREPARE);
    *(uintptr_t *)function = symbol ? info->dlpi_addr + symbol->st_value : 0;
    return 1;
}

void recorder_loading(void)
{
    if (!brings_lttng)
        return;
    brings_lttng = false;
    uintptr_t prepare = 0;
    dl_iterate_phdr(find_prepare, &prepare);
    if (prepare)
        ((void (*)(void))prepare)();
}

static const struct recorder *open_recorder(void)
{
    Dl_info self;
    char path[PATH_MAX + sizeof RECORDER_FILE];
    /* The launcher may have named this object by a link, to keep spaces out of LD_PRELOAD. */
    if (!dladdr((void *)open_recorder, &self) || !realpath(self.dli_fname, path)) {
        report_gap("cannot find the recorder, as after a change of root or user", strerror(errno));
        return NULL;
    }
    memcpy(strrchr(path, '/') + 1, RECORDER_FILE, sizeof RECORDER_FILE);
    brings_lttng = !dl_iterate_phdr(is_lttng, NULL);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    brings_lttng = false;
    __typeof__(cutrace_recorder_open) *open = library ? dlsym(library, RECORDER_OPEN) : NULL;
    if (!open) {
        report_gap("cannot load the recorder", dlerror());
        return NULL;
    }
    __atomic_store_n(&recorder_library, library, __ATOMIC_RELAXED);
    dl_iterate_phdr(keep_recording_at_exit, NULL);
    return open(&preload);
}

const struct recorder *recorder_loaded(void)
{
    return __atomic_load_n(&recorder, __ATOMIC_ACQUIRE);
}

/* No lock: its holder would wait for the loader's, which a constructor that calls CUDA holds. */
const struct recorder *recorder_load(void)
{
    const struct recorder *loaded = recorder_loaded();
    if (loaded || __atomic_load_n(&unavailable, __ATOMIC_RELAXED))
        return loaded;

    struct pending_dlerror pending = dlerror_set_aside();
    loaded = open_recorder();
    dlerror_put_back(pending);

    if (loaded)
        __atomic_store_n(&recorder, loaded, __ATOMIC_RELEASE);
    else
        __atomic_store_n(&unavailable, true, __ATOMIC_RELAXED);
    return loaded;
}

void *recorder_export(const char *name)
{
    if (!recorder_load())
        return NULL;
    struct pending_dlerror pending = dlerror_set_aside();
    void *export = dlsym(__atomic_load_n(&recorder_library, __ATOMIC_RELAXED), name);
    dlerror_put_back(pending);
    return export;
}
