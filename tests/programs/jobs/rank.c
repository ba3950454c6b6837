/*
 * A rank of an Open MPI job: `rank SCENARIO FAILING_RANK`. The other ranks wait on the GPU, as in a
 * collective, until they are ended. They meet through files in the working folder.
 */
#include <signal.h>

#include "tests/programs/core/support.h"

enum { FOREVER_MS = 100 * 1000, POLL_MS = 10, POLLS_MAX = 6000, STEPS = 100 };

static long variable(const char *name)
{
    const char *value = getenv(name);
    expect(value != NULL, name);
    return value ? strtol(value, NULL, 10) : 0;
}

static void await_file(const char *name)
{
    for (int polls = 0; access(name, F_OK) != 0; polls++) {
        expect(polls < POLLS_MAX, name);
        sleep_ms(POLL_MS);
    }
}

/* Returns only in the failing rank, once all the others wait. */
static void work_together(void)
{
    long rank = variable("OMPI_COMM_WORLD_RANK"), failing = strtol(option(0, "0"), NULL, 10);
    char name[32];
    gpu_open();
    healthy_work(gpu.stream, STEPS);
    CHECK(cuStreamSynchronize(gpu.stream));
    if (rank != failing) {
        busy_work(gpu.stream, FOREVER_MS);
        snprintf(name, sizeof name, "waiting-%ld", rank);
        FILE *file = fopen(name, "w");
        expect(file && fclose(file) == 0, name);
        CHECK(cuStreamSynchronize(gpu.stream));
        exit(0);
    }
    for (long other = 0; other < variable("OMPI_COMM_WORLD_SIZE"); other++) {
        snprintf(name, sizeof name, "waiting-%ld", other);
        if (other != rank)
            await_file(name);
    }
    /* A test that wants the others' hang noticed first creates this file when it has been. */
    const char *signal_file = getenv("RANK_AWAITS");
    if (signal_file)
        await_file(signal_file);
}

static int fault(void)
{
    work_together();
    plant_wild_store(gpu.stream);
    CHECK(cuStreamSynchronize(gpu.stream));
    return 0;
}

static int killed(void)
{
    work_together();
    return raise(SIGKILL);
}

static int gives_up(void)
{
    work_together();
    return 3;
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"fault", fault}, {"killed", killed}, {"gives-up", gives_up}, {NULL, NULL}};
    return run_scenario(argc, argv, scenarios);
}
