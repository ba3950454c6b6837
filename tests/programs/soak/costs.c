/* Prints one figure for scripts/bench-host: seconds for each process or getter, or bytes. */
#include <time.h>

#include "tests/programs/core/support.h"

enum { PROCESSES = 100, GETTERS = 2000000, THREADS = 8, LAUNCHES = 40000, DEPTH = 14 };

static double seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int start_processes(void)
{
    double start = seconds();
    for (int i = 0; i < PROCESSES; i++) {
        pid_t child = fork();
        if (child == 0)
            _exit(execl("/bin/true", "true", NULL));
        expect(wait_for_child(child) == 0, "true runs");
    }
    printf("%g\n", (seconds() - start) / PROCESSES);
    return 0;
}

static int call_getter(void)
{
    gpu_open();
    CUdevice device;
    double start = seconds();
    for (int i = 0; i < GETTERS; i++)
        cuCtxGetDevice(&device);
    printf("%g\n", (seconds() - start) / GETTERS);
    return 0;
}

/* Each `path` gives another stack, as the tests of a suite do. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void launch_below(int depth, unsigned path, CUstream stream)
{
    if (depth == 0)
        CHECK(launch(FILL, stream, gpu.data, 1));
    else if (path & 1)
        launch_below(depth - 1, path / 2, stream);
    else
        launch_below(depth - 1, path >> 1, stream);
}

static void *launch_many(void *stream)
{
    CHECK(cuCtxSetCurrent(gpu.context));
    for (unsigned i = 0; i < LAUNCHES; i++)
        launch_below(DEPTH, i, stream);
    return NULL;
}

static int use_memory(void)
{
    gpu_open();
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        threads[i] = start_thread(launch_many, new_stream());
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    CHECK(cuCtxSynchronize());
    char line[128];
    FILE *status = fopen("/proc/self/status", "re");
    expect(status, "the status file opens");
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", 6) == 0)
            printf("%ld\n", strtol(line + 6, NULL, 10) * 1024);
    fclose(status);
    return 0;
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"process", start_processes}, {"getter", call_getter}, {"memory", use_memory}, {0}};
    return run_scenario(argc, argv, scenarios);
}
