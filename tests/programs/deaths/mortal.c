/* Uses the GPU, and then meets one end or another. */
#include <setjmp.h>
#include <signal.h>
#include <sys/prctl.h>

#include "format/proc_stat.h"
#include "tests/programs/core/support.h"

static volatile int *volatile nowhere = (int *)8;

static void work(void)
{
    gpu_open();
    healthy_work(gpu.stream, 3);
    CHECK(cuStreamSynchronize(gpu.stream));
}

static int crash(void)
{
    work();
    return *nowhere;
}

static int killed(void)
{
    work();
    return raise(SIGKILL);
}

/* The driver crashes as it stores the handle. */
static int crash_loading(void)
{
    work();
    const char *file = option(0, NULL);
    if (file)
        return cuModuleLoad((CUmodule *)nowhere, file);
    return cuModuleLoadData((CUmodule *)nowhere, kernels_ptx());
}

static int crash_looking_up(void)
{
    work();
    return cuModuleGetFunction((CUfunction *)nowhere, gpu.module, "_Z5countPj");
}

static void *interrupt_launch(void *launcher)
{
    /* It sleeps only once it is inside the driver. */
    struct process_stat stat;
    while (process_stat_read("/proc/self/stat", &stat) && stat.running)
        sleep_ms(1);
    pthread_kill(*(pthread_t *)launcher, SIGSEGV);
    return NULL;
}

/* For when launches block. */
static int crash_launching(void)
{
    work();
    busy_work(gpu.stream, 1);
    pthread_t self = pthread_self();
    start_thread(interrupt_launch, &self);
    busy_work(gpu.stream, 100000);
    return 0;
}

static int abort_after_fault(void)
{
    gpu_open();
    plant_wild_store(gpu.stream);
    if (cuStreamSynchronize(gpu.stream))
        abort();
    return 0;
}

__attribute__((destructor)) static void last_words(void)
{
    if (getenv("CRASH_AT_EXIT"))
        *nowhere = 0;
}

static void announce_id(void)
{
    FILE *file = fopen("id.new", "w");
    expect(file && fprintf(file, "%d\n", getpid()) > 0 && fclose(file) == 0 &&
               rename("id.new", "id") == 0,
           "a file for the process id");
}

/* Leaves its id in the file `id`, and waits for a kernel that outlasts any test. */
static int stay(void)
{
    work();
    busy_work(gpu.stream, 100000);
    announce_id();
    return cuStreamSynchronize(gpu.stream);
}

static int stay_with_parent(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return stay();
}

static void leave(int signal)
{
    _exit(signal);
}

static int handle_and_exit(void)
{
    signal(SIGSEGV, leave);
    return crash();
}

static sigjmp_buf recovery;

static void recover(int signal)
{
    siglongjmp(recovery, signal);
}

static int handle_and_recover(void)
{
    work();
    for (int number = 1; number < SIGSYS; number++) {
        struct sigaction action;
        sigaction(number, NULL, &action);
        expect(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN, "no handlers");
    }
    signal(SIGSEGV, recover);
    if (!sigsetjmp(recovery, true))
        return *nowhere;
    puts("recovered");
    return 0;
}

static int become(void)
{
    work();
    return execlp(option(0, ""), option(0, ""), option(1, NULL), option(2, NULL), NULL);
}

/* Touches CUDA only once the command has ended. */
static int fault_as_daemon(void)
{
    pid_t command = getpid();
    expect(daemon(true, true) == 0, "a daemon");
    while (kill(command, 0) == 0)
        sleep_ms(1);
    gpu_open();
    plant_wild_store(gpu.stream);
    return cuStreamSynchronize(gpu.stream);
}

static int stay_as_daemon(void)
{
    expect(daemon(true, false) == 0, "a daemon");
    return stay();
}

/* Always has work in flight, and always gets it done. */
static int keep_busy(void)
{
    work();
    busy_work(gpu.stream, 50);
    announce_id();
    for (int step = 0; step < 2000; step++) {
        busy_work(gpu.stream, 50);
        CHECK(cuStreamSynchronize(gpu.stream));
    }
    return 0;
}

static int abort_after_shortage(void)
{
    work();
    CUdeviceptr buffer;
    expect(cuMemAlloc(&buffer, (size_t)1 << 50) != 0, "a failed allocation");
    if (option(0, NULL))
        healthy_work(gpu.stream, 3);
    abort();
}

static int crash_after_shortage(void)
{
    work();
    CUdeviceptr buffer;
    expect(cuMemAlloc(&buffer, (size_t)1 << 50) != 0, "a failed allocation");
    return raise(SIGSEGV);
}

static int drop_root(void)
{
    if (option(0, NULL))
        gpu_open();
    expect(setuid(65534) == 0, "another user");
    if (!option(0, NULL))
        gpu_open();
    plant_wild_store(gpu.stream);
    return cuStreamSynchronize(gpu.stream) == 0;
}

static int just_work(void)
{
    work();
    return 0;
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"work", just_work},
        {"crash", crash},
        {"killed", killed},
        {"crash-loading", crash_loading},
        {"crash-looking-up", crash_looking_up},
        {"crash-launching", crash_launching},
        {"abort-after-fault", abort_after_fault},
        {"abort-after-shortage", abort_after_shortage},
        {"crash-after-shortage", crash_after_shortage},
        {"keep-busy", keep_busy},
        {"drop-root", drop_root},
        {"stay", stay},
        {"stay-with-parent", stay_with_parent},
        {"handle-and-exit", handle_and_exit},
        {"handle-and-recover", handle_and_recover},
        {"become", become},
        {"fault-as-daemon", fault_as_daemon},
        {"stay-as-daemon", stay_as_daemon},
        {NULL, NULL},
    };
    return run_scenario(argc, argv, scenarios);
}
