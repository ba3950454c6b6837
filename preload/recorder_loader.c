/*
 * Loads the recorder, out of the program's sight.
 *
 * The loader's lock is held while a library's constructors run, and they may wait for a thread that
 * makes the first CUDA call. So once a process has the driver, or a CUDA library whose failures are
 * recorded, its next dlopen loads the recorder too, and a call takes that lock only where no dlopen
 * can be holding it.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "format/host/old_glibc.h"
#include "format/session_state.h"
#include "format/trace_layout.h"
#include "preload/elf/loaded_object.h"
#include "preload/libc/sandbox.h"
#include "preload/preload.h"

int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *library);
extern void *__dso_handle;

static const struct recorder *recorder;
static bool library_loaded;
static bool unavailable;
/* Why a load ahead failed. Another try could wait for the loader's lock for ever. */
static struct {
    const char *what;
    char detail[256];
} failure;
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

struct lookup {
    const char *name;
    void *address;
};

static int look_in_recorder(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    struct lookup *lookup = data;
    struct object object;
    if (!object_init(&object, info) || strcmp(object.soname, RECORDER_FILE) != 0)
        return 0;
    const ElfW(Sym) *symbol = object_find_definition(&object, lookup->name);
    lookup->address = symbol ? (void *)(info->dlpi_addr + symbol->st_value) : NULL;
    return 1;
}

/* As dlsym, without the loader's lock. */
static void *find_export(const char *name)
{
    struct lookup lookup = {name, NULL};
    dl_iterate_phdr(look_in_recorder, &lookup);
    return lookup.address;
}

void recorder_loading(void)
{
    if (!brings_lttng)
        return;
    brings_lttng = false;
    void (*prepare)(void) = find_export(RECORDER_PREPARE);
    if (prepare)
        prepare();
}

static void note_failure(bool is_needed, const char *what, const char *detail)
{
    if (is_needed) {
        report_gap(what, detail);
        return;
    }
    snprintf(failure.detail, sizeof failure.detail, "%s", detail);
    __atomic_store_n(&failure.what, what, __ATOMIC_RELEASE);
}

static void open_library(bool is_needed)
{
    Dl_info self;
    char path[PATH_MAX + sizeof RECORDER_FILE];
    /* The launcher may have named this object by a link, to keep spaces out of LD_PRELOAD. */
    if (!dladdr((void *)open_library, &self) || !realpath(self.dli_fname, path)) {
        note_failure(is_needed, "cannot find the recorder, as after a change of root or user",
                     strerror(errno));
        return;
    }
    char *name = strrchr(path, '/') + 1;
    memcpy(name, RECORDER_FILE, sizeof RECORDER_FILE);
    /* A wheel can hold no links, so there the folder of each platform has a copy of this object. */
    if (access(path, F_OK) != 0 && (name = memrchr(path, '/', (size_t)(name - 1 - path))))
        memcpy(name + 1, RECORDER_FILE, sizeof RECORDER_FILE);
    bool is_ours = brings_lttng = !dl_iterate_phdr(is_lttng, NULL);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    brings_lttng = false;
    if (!library)
        note_failure(is_needed, "cannot load the recorder", dlerror());
    if (library && is_ours)
        dl_iterate_phdr(keep_recording_at_exit, NULL);
    if (library)
        __atomic_store_n(&library_loaded, true, __ATOMIC_RELEASE);
}

static bool load_library(bool is_needed)
{
    if (!__atomic_load_n(&library_loaded, __ATOMIC_ACQUIRE)) {
        struct pending_dlerror pending = dlerror_set_aside();
        open_library(is_needed);
        dlerror_put_back(pending);
    }
    return __atomic_load_n(&library_loaded, __ATOMIC_ACQUIRE);
}

static void load_unneeded(void *unused)
{
    (void)unused;
    load_library(false);
    main_thread_watch_exit();
}

void recorder_load_ahead(void)
{
    static bool tried;
    if (!this_thread.busy && sandbox_allows_recorder() &&
        !__atomic_exchange_n(&tried, true, __ATOMIC_RELAXED))
        with_stack(load_unneeded, NULL);
}

static void main_thread_exits(void *unused)
{
    (void)unused;
    if (recorder_loaded())
        recorder_loaded()->exit_begins();
}

/* exit() runs the thread's destructors ahead of every exit handler. Takes the loader's lock. */
void main_thread_watch_exit(void)
{
    static __thread bool watching __attribute__((tls_model("initial-exec")));
    if (!watching && gettid() == getpid())
        watching = __cxa_thread_atexit_impl(main_thread_exits, NULL, &__dso_handle) == 0;
}

static const struct recorder *open_recorder(void)
{
    if (__atomic_load_n(&failure.what, __ATOMIC_ACQUIRE)) {
        report_gap(failure.what, failure.detail);
        return NULL;
    }
    if (!load_library(true))
        return NULL;
    __typeof__(cutrace_recorder_open) *open = find_export(RECORDER_OPEN);
    if (!open) {
        report_gap("cannot load the recorder", "it is of another release");
        return NULL;
    }
    dl_iterate_phdr(keep_recording_at_exit, NULL);
    return open(&preload);
}

void recorder_stop(void)
{
    __atomic_store_n(&preload.stopped, true, __ATOMIC_RELAXED);
    __atomic_store_n(&unavailable, true, __ATOMIC_RELAXED);
    __atomic_store_n(&recorder, NULL, __ATOMIC_RELEASE);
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

    if (sandbox_allows_recorder())
        loaded = open_recorder();
    else
        report_gap(SANDBOX_GAP, NULL);
    if (loaded)
        __atomic_store_n(&recorder, loaded, __ATOMIC_RELEASE);
    else
        __atomic_store_n(&unavailable, true, __ATOMIC_RELAXED);
    return loaded;
}

void *recorder_export(const char *name)
{
    return recorder_load() ? find_export(name) : NULL;
}
