#include "preload/libraries/hook_errors.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "preload/elf/loaded_object.h"

#define MAJOR(version) ((version) / 1000)

static bool has_failed[LIBRARY_KINDS];

static const struct hook_recorder *enter(void)
{
    static void *cache;
    return hook_recorder_enter(HOOK_RECORDER, &cache);
}

#define RECORD(function, ...)                                                                      \
    do {                                                                                           \
        int saved = errno;                                                                         \
        const struct hook_recorder *recorder = enter();                                            \
        if (recorder) {                                                                            \
            recorder->function(__VA_ARGS__);                                                       \
            hook_recorder_leave();                                                                 \
        }                                                                                          \
        errno = saved;                                                                             \
    } while (0)

void hook_failed(struct hooked_call *call, unsigned step, struct event_tool_error event)
{
    event.call = call->function->symbol;
    event.path = call->function->copy->path;
    __atomic_store_n(&has_failed[event.tool], true, __ATOMIC_RELAXED);
    RECORD(failed, &(struct library_error){event, step, call->caller, (uint64_t *)call});
}

void hook_succeeded(enum library_kind tool, unsigned step)
{
    if (__atomic_load_n(&has_failed[tool], __ATOMIC_RELAXED))
        RECORD(succeeded, tool, step);
}

void hook_driver_returned(const struct call *call, int result)
{
    RECORD(driver_returned, call, result);
}

void hook_stub_seen(void)
{
    RECORD(stub_seen);
}

struct client {
    uintptr_t address;
    const char *path;
    int runtime; /* the release in its soname, if it is the shared runtime */
};

static int find_client(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    struct client *client = data;
    for (unsigned i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD ||
            client->address - info->dlpi_addr - segment->p_vaddr >= segment->p_memsz)
            continue;
        struct object object;
        client->path = info->dlpi_name;
        if (object_init(&object, info) && strncmp(object.soname, "libcudart", 9) == 0) {
            const char *suffix = strstr(object.soname, ".so.");
            client->runtime = suffix ? (int)strtol(suffix + 4, NULL, 10) * 1000 : 0;
        }
        return 1;
    }
    return 0;
}

/* A runtime that is too new for the driver gives up with 35 though none of its calls has failed. */
void hook_driver_asked(const struct call *call)
{
    static int highest_asked;
    static void *last_caller;
    int wanted = 0, driver = 0;
    if (this_thread.busy || !preload.real[API_cuDriverGetVersion])
        return;
    if (call->entry != API_cuDriverGetVersion) {
        wanted = MAJOR((int)call->args[2]) * 1000;
        if (wanted <= __atomic_load_n(&highest_asked, __ATOMIC_RELAXED))
            return;
        __atomic_store_n(&highest_asked, wanted, __ATOMIC_RELAXED);
    } else if (__atomic_exchange_n(&last_caller, call->caller, __ATOMIC_RELAXED) == call->caller) {
        return;
    }
    int before = errno;
    ((int (*)(int *))preload.real[API_cuDriverGetVersion])(&driver);
    struct client client = {.address = (uintptr_t)call->caller};
    if (driver > 0 && (!wanted || wanted > driver))
        dl_iterate_phdr(find_client, &client);
    errno = before;
    struct event_newer_client event = {.wanted = client.runtime ? client.runtime : wanted,
                                       .is_runtime = client.runtime != 0,
                                       .path = client.path};
    if (driver > 0 && event.wanted > driver)
        RECORD(newer_client, call, &event);
}
