/* Does the steps on its command line, in order, with the fake runtime and any CUPTI. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>

#include "tests/fakes/cupti/fake.h"
#include "tests/programs/core/support.h"

#define CUPTI(name) ((int (*)())dlsym(cupti, "cupti" #name))

static void *cupti, *subscriber;
static unsigned callbacks, kernels;
static void *nvtx[CORE_POP + 1];
static uint64_t started;

static int number(const char *text)
{
    return (int)strtol(text, NULL, 10);
}

static int open_gpu(const char *unused)
{
    (void)unused;
    gpu_open();
    return 0;
}

static int set_device(const char *device)
{
    return cudaSetDevice(number(device));
}

static int launch_on(CUfunction function, unsigned threads, CUdeviceptr data, long value)
{
    return cudaLaunchKernel(function, (struct size){1, 1, 1}, (struct size){threads, 1, 1},
                            (void *[]){&data, &value}, 0, NULL);
}

static int launch_threads(const char *threads)
{
    return launch_on(gpu.kernels[COUNT], (unsigned)number(threads), gpu.counter, 0);
}

static int launch_wild(const char *unused)
{
    (void)unused;
    return launch_on(gpu.kernels[SCATTER], 1, gpu.data, WILD_INDEX);
}

static int launch_foreign(const char *unused)
{
    static bool tried;
    CUmodule module;
    (void)unused;
    if (!tried)
        cuModuleLoadData(&module, ".version 8.7\n.target sm_120\n.address_size 64\n");
    tried = true;
    return launch_on(NULL, 1, 0, 0);
}

static int copy(const char *kind)
{
    int value;
    return cudaMemcpy(&value, gpu.data, sizeof value, *kind ? number(kind) : TO_HOST);
}

static int probe(const char *unused)
{
    void *address;
    return cudaGetSymbolAddress(&address, unused);
}

/* The real runtime looks devices up through private pointers. `offset` is that of cuDeviceGet. */
static int ask_privately(const char *offset)
{
    struct link_map *driver;
    CUdevice device;
    if (dlinfo(dlopen("libcuda.so.1", RTLD_NOW), RTLD_DI_LINKMAP, &driver) != 0)
        return -1;
    return ((__typeof__(&cuDeviceGet))(driver->l_addr + strtoul(offset, NULL, 16)))(&device, 9);
}

static int load(const char *name)
{
    Dl_info info;
    cupti = dlopen(name, RTLD_NOW);
    bool found = cupti && dladdr(dlsym(cupti, "cuptiActivityDisable"), &info);
    printf("loaded: %s\n", found ? info.dli_fname : "nothing");
    return !found;
}

static void count_callback(void *data, int domain, uint32_t id, const struct callback_data *call)
{
    (void)data, (void)domain, (void)id, (void)call;
    callbacks++;
}

static int subscribe(const char *unused)
{
    (void)unused;
    int result = CUPTI(Subscribe)(&subscriber, count_callback, NULL);
    return result ? result : CUPTI(EnableCallback)(1, subscriber, DOMAIN_RUNTIME, LAUNCH);
}

static int unsubscribe(const char *finalise)
{
    int result = CUPTI(Unsubscribe)(subscriber);
    return result || !*finalise ? result : CUPTI(Finalize)();
}

static void give_buffer(uint8_t **buffer, size_t *size, size_t *most)
{
    static struct kernel_record records[64];
    *buffer = (uint8_t *)records, *size = sizeof records, *most = 0;
}

static void count_kernels(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
    (void)context, (void)stream, (void)size;
    for (struct kernel_record *record = NULL;
         CUPTI(ActivityGetNextRecord)(buffer, used, &record) == 0;)
        kernels++;
}

static int profile(const char *unused)
{
    (void)unused;
    int result = CUPTI(ActivityRegisterCallbacks)(give_buffer, count_kernels);
    return result ? result : CUPTI(ActivityEnable)(ACTIVITY_KERNEL);
}

static int print_profile(const char *unused)
{
    (void)unused;
    int result = CUPTI(ActivityFlushAll)(0);
    printf("profiled: %u callbacks, %u kernels\n", callbacks, kernels);
    return result ? result : CUPTI(GetLastError)();
}

static int get_slots(int module, void ****slots, unsigned *count)
{
    static void **places[CORE_POP + 1];
    for (unsigned i = 0; i <= CORE_POP; i++)
        places[i] = &nvtx[i];
    *slots = places, *count = CORE_POP + 1;
    return module == MODULE_CORE;
}

static const void *get_table(uint32_t id)
{
    static const struct callback_tables tables = {sizeof tables, get_slots};
    return id == TABLE_CALLBACKS ? &tables : NULL;
}

/* Finds its tool as NVTX does, and does nothing without one. */
static uint64_t call_nvtx(enum core_slot slot, uint64_t argument)
{
    const char *path = getenv("NVTX_INJECTION64_PATH");
    void *tool = path && !nvtx[slot] ? dlopen(path, RTLD_LAZY) : NULL;
    if (tool)
        ((int (*)())dlsym(tool, "InitializeInjectionNvtx2"))(get_table);
    return nvtx[slot] ? ((uint64_t(*)(uint64_t))nvtx[slot])(argument) : 0;
}

static int push(const char *name)
{
    call_nvtx(*name ? CORE_PUSH_A : CORE_POP, (uint64_t)name);
    return 0;
}

static int start(const char *name)
{
    started = *name ? call_nvtx(CORE_START_A, (uint64_t)name) : call_nvtx(CORE_END, started);
    return 0;
}

/* The first runtime call is the one during which the tracer starts. */
static int check_manners(const char *unused)
{
    (void)unused;
    dlopen("/nonexistent", RTLD_NOW);
    errno = EDOM;
    cudaSetDevice(0);
    int after = errno;
    const char *pending = dlerror();
    printf("errno: %d\ndlerror: %s\n", after, pending ? pending : "none");
    return dlerror() != NULL;
}

static int leave(const char *status)
{
    exit(number(status));
}

int main(int argc, char **argv)
{
    static const struct step {
        const char *name;
        int (*run)(const char *value);
    } steps[] = {
        {"open", open_gpu},
        {"device", set_device},
        {"launch", launch_threads},
        {"fault", launch_wild},
        {"foreign", launch_foreign},
        {"copy", copy},
        {"probe", probe},
        {"private", ask_privately},
        {"load", load},
        {"subscribe", subscribe},
        {"unsubscribe", unsubscribe},
        {"profile", profile},
        {"print", print_profile},
        {"push", push},
        {"pop", push},
        {"start", start},
        {"end", start},
        {"manners", check_manners},
        {"exit", leave},
        {0},
    };
    for (int i = 1; i < argc; i++) {
        char *value = argv[i], *name = strsep(&value, "=");
        const struct step *step = steps;
        while (step->name && strcmp(step->name, name) != 0)
            step++;
        if (!step->name) {
            fprintf(stderr, "no such step: %s\n", name);
            return 2;
        }
        printf("%s: %d\n", name, step->run(value ? value : ""));
    }
    return 0;
}
