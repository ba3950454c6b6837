/* Prints one figure for scripts/bench-host: seconds, bytes, or a ratio. */
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

#include "tests/programs/core/support.h"

enum { PROCESSES = 100, GETTERS = 2000000, THREADS = 8, LAUNCHES = 40000, DEPTH = 14 };
enum { WORKERS = 10000, WORKERS_AT_ONCE = 4 };
enum { REFUSALS = 15000, BATCHES = 200, BATCH = 400 };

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

/* Prints the time at which it ends, so that what cutrace does afterwards can be timed. */
static int run_workers(void)
{
    const char *wanted = getenv("WORKERS");
    int count = wanted ? (int)strtol(wanted, NULL, 10) : WORKERS, status;
    for (int i = 0; i < count + WORKERS_AT_ONCE; i++) {
        expect(i < WORKERS_AT_ONCE || (wait(&status) > 0 && status == 0), "a worker succeeds");
        if (i < count && fork() == 0) {
            gpu_open();
            healthy_work(gpu.stream, 1);
            return cuCtxSynchronize();
        }
    }
    printf("%.6f\n", seconds());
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

/* The thread's own time leaves out the fake GPU's. */
static double time_batch(void)
{
    struct timespec start, end;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    healthy_work(gpu.stream, BATCH);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
    CHECK(cuStreamSynchronize(gpu.stream));
    return (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec) * 1e-9;
}

/* As an autotuner does: only the last trial is accepted. Without `refusals` it is the only one. */
static void try_kernels(bool refusals)
{
    for (int i = 0; i <= REFUSALS; i++) {
        char name[32];
        snprintf(name, sizeof name, "trial_%d", i);
        CUfunction trial = new_empty_kernel(name);
        bool last = i == REFUSALS;
        if (!last && !refusals)
            continue;
        CUresult result =
            cuLaunchKernel(trial, 1, 1, 1, last ? 1 : 2048, 1, 1, 0, gpu.stream, NULL, NULL);
        expect((result == CUDA_SUCCESS) == last, "only too many threads are refused");
    }
}

/* Two processes take turns, so that both see the same machine, and each keeps its best batch. */
static int launch_after_refusals(void)
{
    int turns[2];
    expect(socketpair(AF_UNIX, SOCK_STREAM, 0, turns) == 0, "a socket pair");
    pid_t child = fork();
    int turn = turns[child == 0];
    close(turns[child != 0]);
    gpu_open();
    try_kernels(child != 0);
    double best = 1, others = 1;
    for (int batch = 0; batch < BATCHES; batch++) {
        expect(child == 0 || read(turn, &others, sizeof others) == sizeof others, "a turn");
        double time = time_batch();
        best = time < best ? time : best;
        expect(write(turn, &best, sizeof best) == sizeof best, "a turn is passed");
        expect(child != 0 || read(turn, &others, sizeof others) == sizeof others, "a turn");
    }
    if (child == 0)
        return 0;
    printf("%g\n", best / others);
    return wait_for_child(child);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"process", start_processes},
                                                {"workers", run_workers},
                                                {"getter", call_getter},
                                                {"memory", use_memory},
                                                {"refusals", launch_after_refusals},
                                                {0}};
    return run_scenario(argc, argv, scenarios);
}
