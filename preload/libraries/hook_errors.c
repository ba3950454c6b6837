#include "preload/libraries/hook_errors.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "preload/elf/loaded_object.h"
#include "preload/libraries/static_runtime.h"

#define MAJOR(version) ((version) / 1000)

__thread int last_driver_error;

/* Code that has looked up cuGetExportTable, as every CUDA runtime does before it calls cuInit. */
static __thread void *starting_runtime __attribute__((tls_model("initial-exec")));

static bool has_failed[LIBRARY_KINDS];

static const struct hook_recorder *enter(void)
{
    static void *cache;
    return hook_recorder_enter(HOOK_RECORDER, &cache);
}

#define RECORD(function, data)                                                                     \
    do {                                                                                           \
        int saved = errno;                                                                         \
        const struct hook_recorder *recorder = enter();                                            \
        if (recorder) {                                                                            \
            with_stack(recorder->function, data);                                                  \
            hook_recorder_leave();                                                                 \
        }                                                                                          \
        errno = saved;                                                                             \
    } while (0)

void hook_failed(struct hooked_call *call, unsigned step, struct event_tool_error event)
{
    struct library_error error = {event, step, call->caller, (uint64_t *)call};
    error.event.call = call->function->symbol;
    error.event.path = call->function->copy->path;
    __atomic_store_n(&has_failed[event.tool], true, __ATOMIC_RELAXED);
    RECORD(failed, &error);
}

void hook_succeeded(enum library_kind library, unsigned step)
{
    struct library_success success = {library, step};
    if (__atomic_load_n(&has_failed[library], __ATOMIC_RELAXED))
        RECORD(succeeded, &success);
}

void hook_runtime_entered(struct runtime_result *call)
{
    RECORD(runtime_entered, call);
}

void hook_runtime_returned(struct runtime_result *result)
{
    RECORD(runtime_returned, result);
}

void hook_math_returned(struct math_result *result)
{
    RECORD(math_returned, result);
}

void hook_driver_returned(const struct call *call, int result)
{
    struct driver_result told = {.call = call, .result = result};
    if (result)
        last_driver_error = result;
    if (call->entry == API_cuInit) {
        told.runtime = static_runtime_is_hooked_at(starting_runtime) ? NULL : starting_runtime;
        starting_runtime = NULL;
    }
    RECORD(driver_returned, &told);
}

void hook_stub_seen(void)
{
    RECORD(stub_seen, NULL);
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
    if (!object_holds(info, client->address))
        return 0;
    struct object object;
    client->path = info->dlpi_name;
    if (object_init(&object, info) && strncmp(object.soname, "libcudart", 9) == 0) {
        const char *suffix = strstr(object.soname, ".so.");
        client->runtime = suffix ? (int)strtol(suffix + 4, NULL, 10) * 1000 : 0;
    }
    return 1;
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
        const char *symbol = (const char *)call->args[0];
        if (symbol && strcmp(symbol, "cuGetExportTable") == 0)
            starting_runtime = call->caller;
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
    struct newer_client newer = {call,
                                 {.wanted = client.runtime ? client.runtime : wanted,
                                  .is_runtime = client.runtime != 0,
                                  .path = client.path}};
    if (driver > 0 && newer.event.wanted > driver)
        RECORD(newer_client, &newer);
}
