/* A program that is not linked to the driver and finds it at run time. */
#include "tests/programs/core/support.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>

#define LAUNCHES 60
#define FAULTY_LAUNCH 41
#define STRING(name) #name
#define EXPORTED_NAME(name) STRING(name)

#define FUNCTIONS(X)                                                                               \
    X(cuInit)                                                                                      \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuCtxSetCurrent)                                                                             \
    X(cuLibraryLoadData)                                                                           \
    X(cuLibraryGetKernel) X(cuMemAlloc) X(cuLaunchKernel) X(cuStreamSynchronize)

/* Pointers under the functions' own names. */
static struct {
#define MEMBER(name) __typeof__(name) *name;
    FUNCTIONS(MEMBER)
} api;

static void *open_library(const char *name, int flags)
{
    void *library = dlopen(name, RTLD_NOW | flags);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        exit(1);
    }
    return library;
}

static void *symbol(void *library, const char *name)
{
    void *address = dlsym(library, name);
    expect(address, name);
    return address;
}

static void *open_driver(void)
{
    return open_library("libcuda.so.1", RTLD_LOCAL);
}

static void bind_by_dlsym(void *driver)
{
#define BY_DLSYM(name) api.name = symbol(driver, EXPORTED_NAME(name));
    FUNCTIONS(BY_DLSYM)
}

static CUresult launch_here(CUfunction function, void **arguments)
{
    return api.cuLaunchKernel(function, 8, 1, 1, 128, 1, 1, 0, NULL, arguments, NULL);
}

/* Works as the runtime does, with a library's kernel. With no `launch_faulty` it is healthy. */
static int work(CUresult (*launch_faulty)(CUfunction, void **))
{
    CUcontext context;
    CUlibrary library;
    CUkernel kernel;
    CUdeviceptr data;
    CHECK(api.cuInit(0));
    CHECK(api.cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(api.cuCtxSetCurrent(context));
    CHECK(api.cuLibraryLoadData(&library, kernels_ptx(), NULL, NULL, 0, NULL, NULL, 0));
    CHECK(api.cuLibraryGetKernel(&kernel, library, "_Z7scatterPil"));
    CHECK(api.cuMemAlloc(&data, MIB));
    for (long i = 1; i <= LAUNCHES; i++) {
        if (launch_faulty && i == FAULTY_LAUNCH) {
            launch_faulty((CUfunction)kernel, (void *[]){&data, &(long){WILD_INDEX}});
            printf("planted: launch %ld\n", i);
        } else {
            launch_here((CUfunction)kernel, (void *[]){&data, &i});
        }
    }
    CUresult result = api.cuStreamSynchronize(NULL);
    check(result, "cuStreamSynchronize");
    puts("done");
    return 0;
}

static int by_dlsym(void)
{
    bind_by_dlsym(open_driver());
    return work(launch_here);
}

static int by_proc_address(void)
{
    cuuint64_t flags = strcmp(option(0, ""), "per-thread") == 0
                           ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
                           : 0;
    __typeof__(cuGetProcAddress) *get = symbol(open_driver(), "cuGetProcAddress_v2");
    CHECK(get("cuGetProcAddress", (void **)&get, 12000, 0, NULL));
#define BY_PROC_ADDRESS(name) CHECK(get(#name, (void **)&api.name, 12000, flags, NULL));
    FUNCTIONS(BY_PROC_ADDRESS)
    return work(launch_here);
}

static void *open_plugin(void)
{
    char program[PATH_MAX], path[PATH_MAX + 16];
    expect(realpath("/proc/self/exe", program), "the program's own path");
    snprintf(path, sizeof path, "%.*s/plugin.so", (int)(strrchr(program, '/') - program), program);
    return open_library(path, RTLD_DEEPBIND);
}

static int deepbind(void)
{
    bind_by_dlsym(open_driver());
    return work(symbol(open_plugin(), "plugin_launch"));
}

static int deepbind_only(void)
{
    int (*plugin_main)(void) = symbol(open_plugin(), "plugin_main");
    return plugin_main();
}

static int absent(void)
{
    expect(!dlsym(RTLD_DEFAULT, "cuInit") && dlerror(), "no cuInit before the driver is loaded");
    expect(!dlsym(RTLD_NEXT, "cuInit") && dlerror(), "no next cuInit");
    expect(!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), "no driver before it is loaded");
    void *driver = open_driver();
    expect(!dlsym(driver, "cuNoSuchFunction") && dlerror(), "no function that the driver lacks");
    bind_by_dlsym(driver);
    expect(!dlerror(), "no error after good lookups");
    return work(NULL);
}

static int reload(void)
{
    for (int i = 0; i < 3; i++) {
        void *driver = open_driver();
        __typeof__(cuDriverGetVersion) *get_version = symbol(driver, "cuDriverGetVersion");
        int version = 0;
        CHECK(get_version(&version));
        expect(version > 0 && dlclose(driver) == 0, "a version, and a driver that closes");
        /* Takes the place that the driver left, so that it comes back elsewhere. */
        static const char *const fillers[] = {"libm.so.6", "libresolv.so.2", "libutil.so.1"};
        open_library(fillers[i], RTLD_LOCAL);
    }
    bind_by_dlsym(open_driver());
    return work(NULL);
}

static int library_names(void)
{
    expect(!dlopen("libcuda.so.99", RTLD_NOW) && !dlopen("libnvcuda.so", RTLD_NOW),
           "names that do not exist");
    bind_by_dlsym(open_driver());
    return work(NULL);
}

static int future(void)
{
    CUresult (*call)(uint64_t *, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                     uint64_t, uint64_t, uint64_t);
    void *driver = open_driver();
    __typeof__(cuGetProcAddress) *get = symbol(driver, "cuGetProcAddress_v2");
    for (int route = 0; route < 2; route++) {
        call = symbol(driver, "cuFutureCall");
        if (route)
            CHECK(get("cuFutureCall", (void **)&call, 13000, 0, NULL));
        uint64_t checksum = 0;
        CHECK(call(&checksum, 1, 2, 3, 4, 5, 6, 7, 8, 9));
        printf("checksum: %lu\n", (unsigned long)checksum);
        expect(checksum == 285, "all ten arguments");
    }
    bind_by_dlsym(driver);
    return work(NULL);
}

static int manners(void)
{
    void *driver = open_driver();
    __typeof__(cuDriverGetVersion) *get_version = symbol(driver, "cuDriverGetVersion");
    bind_by_dlsym(driver);
    expect(!dlopen("libmissing-on-purpose.so", RTLD_NOW), "a missing library");
    int version;
    errno = EDOM;
    CUresult result = get_version(&version);
    expect(errno == EDOM, "errno as it was");
    const char *pending = dlerror();
    expect(pending && strstr(pending, "libmissing-on-purpose.so"), "the pending dlerror");
    CHECK(result);
    return work(NULL);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"dlsym", by_dlsym},
        {"proc-address", by_proc_address},
        {"deepbind", deepbind},
        {"deepbind-only", deepbind_only},
        {"absent", absent},
        {"reload", reload},
        {"library-names", library_names},
        {"future", future},
        {"manners", manners},
        {NULL, NULL},
    };
    return run_scenario(argc, argv, scenarios);
}
