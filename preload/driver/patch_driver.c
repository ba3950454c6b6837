/*
 * Puts the wrappers in front of the driver by editing its symbol table in memory as soon as it is
 * loaded. Linked symbols, dlsym and RTLD_DEEPBIND then all find them, while this object exports no
 * driver function: a missing driver still looks missing, and dlopen and dlsym stay glibc's own.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "preload/driver/fault_record.h"
#include "preload/elf/loaded_object.h"
#include "preload/libraries/hook_errors.h"
#include "preload/notify/load_log.h"
#include "preload/preload.h"

#define DRIVER_NAME "libcuda.so"

static bool missed;
static pid_t started_as;

static bool is_driver_name(const char *name)
{
    return strncmp(name, DRIVER_NAME, strlen(DRIVER_NAME)) == 0;
}

static bool is_entry_name(const char *name)
{
    return name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z';
}

static void miss(const char *what, const char *detail)
{
    missed = true;
    report_gap(what, detail);
}

static void *entry_wrapper(unsigned entry)
{
    return entry < API_COUNT ? known_wrappers[entry] : unknown_wrapper(entry);
}

/* The wrapper if `function` is the driver's or a wrapper already, else NULL. */
static void *find_wrapper(void *function)
{
    for (unsigned entry = 0; entry < ENTRY_COUNT; entry++)
        if (preload.real[entry] == function || entry_wrapper(entry) == function)
            return entry_wrapper(entry) ? entry_wrapper(entry) : function;
    return NULL;
}

struct wrapped driver_wrapped_by(const void *address)
{
    for (unsigned entry = 0; entry < ENTRY_COUNT; entry++)
        if (entry_wrapper(entry) == address)
            return (struct wrapped){preload.real[entry], entry_api(&preload, entry)->name};
    return (struct wrapped){0};
}

static void *adopt(unsigned entry, const char *name, void *function)
{
    if (entry == ENTRY_COUNT) {
        miss("the driver has too many functions that cutrace does not know", name);
        return function;
    }
    preload.real[entry] = function;
    return entry_wrapper(entry) ? entry_wrapper(entry) : function;
}

/* One name stands for several signatures, so the pointer picks the wrapper. */
void *wrapper_for(const char *name, void *function)
{
    void *wrapper = find_wrapper(function);
    return wrapper ? wrapper : adopt(unknown_entry_add(name), name, function);
}

static void *rebind_to_wrapper(const char *name, void *bound)
{
    void *wrapper = bound && is_entry_name(name) ? find_wrapper(bound) : NULL;
    return wrapper ? wrapper : bound;
}

/* Objects loaded together with the driver were bound to it before it could be edited. */
static int rebind_object(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    struct object object;
    if (object_init(&object, info) && !is_driver_name(object.soname) &&
        !object_rebind(&object, rebind_to_wrapper))
        miss("cannot redirect the driver calls of", info->dlpi_name);
    return 0;
}

static void driver_aborts(void)
{
    const struct recorder *recorder = recorder_loaded();
    if (recorder)
        recorder->before_driver_aborts();
    abort();
}

/* Once it has written a core dump the driver ends the process, and no call returns the fault. */
static void *rebind_abort(const char *name, void *bound)
{
    return strcmp(name, "abort") == 0 ? (void *)driver_aborts : bound;
}

static void hook_driver(const struct object *driver)
{
    memset(preload.real, 0, sizeof preload.real);
    strncpy(preload.driver_path, driver->info->dlpi_name, sizeof preload.driver_path - 1);
    for (size_t i = 0, count = object_symbol_count(driver); i < count; i++) {
        ElfW(Sym) *symbol = &driver->symbols[i];
        const char *name = driver->strings + symbol->st_name;
        if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC ||
            !is_entry_name(name))
            continue;
        const struct api *api = api_find(name);
        void *function = (void *)(driver->info->dlpi_addr + symbol->st_value);
        void *wrapper =
            adopt(api ? (unsigned)(api - api_table) : unknown_entry_add(name), name, function);
        if (!object_redirect_symbol(driver, symbol, wrapper))
            miss("cannot edit the driver's symbol table", strerror(errno));
    }
    dl_iterate_phdr(rebind_object, NULL);
    driver_log_keep_quiet(driver);
    fault_record_listen(driver); /* last, as it passes vfprintf on to the one before */
    if (preload.settings.mode == MODE_DEEP)
        object_rebind(driver, rebind_abort);
}

/* The toolkit's stub has no start file to announce it. It links to nothing, and does no work. */
static bool is_stub(const struct object *driver)
{
    for (const ElfW(Dyn) *tag = driver->dynamic; tag->d_tag != DT_NULL; tag++)
        if (tag->d_tag == DT_NEEDED)
            return false;
    return true;
}

struct drivers {
    unsigned long long skip_if_loads; /* the loader's count at the previous look */
    unsigned long long loads;
    bool has_hooked, has_unhooked;
    bool skip_stubs;
    struct dl_phdr_info unhooked;
};

static int find_drivers(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    struct drivers *drivers = data;
    drivers->loads = info->dlpi_adds;
    if (drivers->loads == drivers->skip_if_loads)
        return 1;
    struct object object;
    if (!object_init(&object, info) || !is_driver_name(object.soname) ||
        (drivers->skip_stubs && is_stub(&object)))
        return 0;
    const ElfW(Sym) *init = object_find_definition(&object, "cuInit");
    if (init && (void *)(info->dlpi_addr + init->st_value) == known_wrappers[API_cuInit]) {
        drivers->has_hooked = true;
    } else if (init && !drivers->has_unhooked) {
        drivers->has_unhooked = true;
        drivers->unhooked = *info;
    }
    return 0;
}

/*
 * Every library's start file calls this, if it is defined, once the library is relocated and before
 * its constructors run. The loader's lock is held. LD_AUDIT would tell as much, but it stops
 * programs that use jemalloc or ThreadSanitizer from starting, for lack of static TLS.
 */
static void library_loaded(void)
{
    static unsigned long long loads, loads_at_start;
    if (!settings_read())
        return;
    int saved = errno;
    recorder_loading();
    struct drivers drivers = {.skip_if_loads = loads};
    dl_iterate_phdr(find_drivers, &drivers);
    bool any_new = loads != drivers.loads;
    if (any_new)
        libraries_loaded();
    loads = drivers.loads;
    if (!loads_at_start)
        loads_at_start = loads;
    struct object driver;
    if (drivers.has_unhooked && drivers.has_hooked)
        miss("a second copy of the driver went unrecorded", drivers.unhooked.dlpi_name);
    else if (drivers.has_unhooked && object_init(&driver, &drivers.unhooked))
        hook_driver(&driver);
    if (any_new)
        hook_new_libraries();
    if (any_new && loads != loads_at_start && (preload.driver_path[0] || hook_has_cuda_library()))
        recorder_load_ahead();
    errno = saved;
}

EXPORTED void __gmon_start__(void) __attribute__((alias("library_loaded")));

/* A program built with -pg has its own hook, which has done its job once the program calls it. */
static int take_over_hook(struct dl_phdr_info *program, size_t size, void *unused)
{
    (void)size, (void)unused;
    struct object object;
    ElfW(Sym) *own =
        object_init(&object, program) ? object_find_definition(&object, "__gmon_start__") : NULL;
    if (own)
        object_redirect_symbol(&object, own, (void *)library_loaded);
    return 1;
}

__attribute__((constructor)) static void start(void)
{
    started_as = getpid();
    library_loaded();
    if (settings_read() && dlsym(RTLD_DEFAULT, "__gmon_start__") != (void *)library_loaded)
        dl_iterate_phdr(take_over_hook, NULL);
}

/* dlmopen gives a library a world of its own, which has no preload. */
static const char *driver_in_other_namespace(void)
{
    /* The r_debug_extended of glibc 2.35, which may be newer than the headers. */
    const struct space {
        struct r_debug base;
        const struct space *r_next;
    } *space = NULL;
    for (const ElfW(Dyn) *tag = _r_debug.r_map->l_ld; tag && tag->d_tag != DT_NULL; tag++)
        if (tag->d_tag == DT_DEBUG)
            space = (const struct space *)tag->d_un.d_ptr;
    if (!space || space->base.r_version < 2)
        return NULL;
    while ((space = space->r_next))
        for (const struct link_map *map = space->base.r_map; map; map = map->l_next)
            if (is_driver_name(basename(map->l_name)))
                return map->l_name;
    return NULL;
}

bool driver_unhooked(void)
{
    struct drivers drivers = {.skip_stubs = true};
    dl_iterate_phdr(find_drivers, &drivers);
    const char *path =
        drivers.has_unhooked ? drivers.unhooked.dlpi_name : driver_in_other_namespace();
    if (path)
        miss("a copy of the driver was loaded out of cutrace's sight", path);
    return missed;
}

/* In a forked child the loader's lock may be held by a thread that is gone. */
static bool may_look(void)
{
    return settings_read() && started_as == getpid();
}

static void note_unannounced_stub(void)
{
    int saved = errno;
    struct drivers drivers = {0};
    dl_iterate_phdr(find_drivers, &drivers);
    struct object driver;
    if (drivers.has_unhooked && object_init(&driver, &drivers.unhooked) && is_stub(&driver)) {
        libraries_loaded();
        hook_stub_seen();
    }
    errno = saved;
}

/* The runtime opens the stub, gets 34 and closes it again. This is the only chance to see it. */
EXPORTED int dlclose(void *library)
{
    static int (*next)(void *library);
    if (!__atomic_load_n(&next, __ATOMIC_RELAXED))
        __atomic_store_n(&next, next_function("dlclose"), __ATOMIC_RELAXED);
    if (may_look())
        note_unannounced_stub();
    return __atomic_load_n(&next, __ATOMIC_RELAXED)(library);
}

__attribute__((destructor)) static void finish(void)
{
    if (!may_look())
        return;
    if (this_thread.call && !recorder_loaded())
        report_gap("a thread jumped out of its first CUDA call", NULL);
    note_unannounced_stub();
    driver_unhooked();
}
