#include "cli/commands/gpu_query.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "format/cuda_api.h"
#include "format/uuid.h"

#define DRIVER "libcuda.so.1"
#define KILL_WAIT_MS 1000

/* Shared with the child, so that what it learnt before a crash is kept. */
struct answers {
    struct gpus gpus;
    const char *step; /* a literal, and so at the same address in both processes */
    bool finished;
};

#define CONCLUDE(gpus, result, ...)                                                                \
    ((gpus)->outcome = (result), snprintf((gpus)->problem, sizeof(gpus)->problem, __VA_ARGS__))

/* A function that the driver lacks fails with CUDA_ERROR_NOT_FOUND. */
#define CALL(function, ...)                                                                        \
    (answers->step = #function,                                                                    \
     dlsym(driver, #function) ? ((__typeof__(&function))dlsym(driver, #function))(__VA_ARGS__)     \
                              : CUDA_ERROR_NOT_FOUND)

static CUresult ask_gpu(void *driver, struct answers *answers, int ordinal, struct gpu *gpu)
{
    CUdevice device = 0;
    int major = 0, minor = 0;
    CUresult result;
    if ((result = CALL(cuDeviceGet, &device, ordinal)) ||
        (result = CALL(cuDeviceGetName, gpu->name, sizeof gpu->name - 1, device)) ||
        (result = CALL(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                       device)) ||
        (result = CALL(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                       device)))
        return result;
    gpu->arch = (unsigned)(major * 10 + minor);

    CUuuid uuid = {0};
    size_t memory = 0;
    if (!CALL(cuDeviceGetUuid_v2, &uuid, device) || !CALL(cuDeviceGetUuid, &uuid, device))
        uuid_format(uuid.bytes, gpu->uuid);
    if (!CALL(cuDeviceTotalMem_v2, &memory, device))
        gpu->memory = memory;
    return CUDA_SUCCESS;
}

static void conclude_failure(void *driver, struct answers *answers, enum gpus_outcome outcome,
                             CUresult result)
{
    const char *step = answers->step, *name = NULL;
    if (CALL(cuGetErrorName, result, &name) || !name)
        name = result == CUDA_ERROR_STUB_LIBRARY ? "CUDA_ERROR_STUB_LIBRARY" : "an error";
    CONCLUDE(&answers->gpus, outcome, "%s returned %s (%d)", step, name, result);
}

static void ask_driver(struct answers *answers)
{
    struct gpus *gpus = &answers->gpus;
    void *driver = dlopen(DRIVER, RTLD_NOW);
    if (!driver) {
        CONCLUDE(gpus, GPUS_NO_DRIVER, "%s", dlerror());
        return;
    }
    struct link_map *map;
    if (dlinfo(driver, RTLD_DI_LINKMAP, &map) == 0 && !realpath(map->l_name, gpus->path))
        g_strlcpy(gpus->path, map->l_name, sizeof gpus->path);
    if (!dlsym(driver, "cuInit")) {
        CONCLUDE(gpus, GPUS_NO_DRIVER, "%s", dlerror());
        return;
    }
    if (CALL(cuDriverGetVersion, &gpus->driver_version))
        gpus->driver_version = 0;
    CUresult result = CALL(cuInit, 0);
    gpus->init_result = (int)result;
    if (result) {
        conclude_failure(driver, answers, GPUS_INIT_FAILED, result);
        return;
    }
    int count = 0;
    result = CALL(cuDeviceGetCount, &count);
    for (int i = 0; !result && i < count && i < GPUS_MAX; i++)
        if (!(result = ask_gpu(driver, answers, i, &gpus->gpus[i])))
            gpus->count++;
    if (result)
        conclude_failure(driver, answers, GPUS_BROKEN, result);
}

static _Noreturn void run_child(struct answers *answers)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    /* The stub prints a warning, and a stuck child must not hold our caller's pipes open. */
    int null = open("/dev/null", O_RDWR);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        dup2(null, stream);
    ask_driver(answers);
    answers->finished = true;
    _exit(0);
}

static bool ends_within(pid_t child, int milliseconds, int *status)
{
    gint64 deadline = g_get_monotonic_time() + milliseconds * G_TIME_SPAN_MILLISECOND;
    while (waitpid(child, status, WNOHANG) == 0) {
        if (g_get_monotonic_time() > deadline)
            return false;
        g_usleep(G_TIME_SPAN_MILLISECOND);
    }
    return true;
}

static void collect(pid_t child, int deadline_ms, const struct answers *answers, struct gpus *gpus)
{
    int status = 0;
    bool ended = ends_within(child, deadline_ms, &status);
    if (!ended) {
        /* A process that is stuck in the kernel module outlives even this. */
        kill(child, SIGKILL);
        ends_within(child, KILL_WAIT_MS, &status);
    }
    *gpus = answers->gpus;
    if (answers->finished)
        return;
    if (!ended)
        CONCLUDE(gpus, GPUS_BROKEN, "the driver did not return from %s within %g s", answers->step,
                 deadline_ms / 1000.0);
    else if (WIFSIGNALED(status))
        CONCLUDE(gpus, GPUS_BROKEN, "the driver crashed in %s (%s)", answers->step,
                 strsignal(WTERMSIG(status)));
    else
        CONCLUDE(gpus, GPUS_BROKEN, "the driver ended the process in %s", answers->step);
}

void gpus_query(int deadline_ms, struct gpus *gpus)
{
    *gpus = (struct gpus){.init_result = -1};
    struct answers *answers =
        mmap(NULL, sizeof *answers, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = -1;
    if (answers != MAP_FAILED) {
        *answers = (struct answers){.gpus = *gpus, .step = "dlopen"};
        child = fork();
    }
    if (child == 0)
        run_child(answers);
    if (child < 0)
        CONCLUDE(gpus, GPUS_BROKEN, "cannot start a process to ask the driver: %s",
                 strerror(errno));
    else
        collect(child, deadline_ms, answers, gpus);
    if (answers != MAP_FAILED)
        munmap(answers, sizeof *answers);
}
