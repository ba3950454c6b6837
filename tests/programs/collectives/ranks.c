#include "tests/programs/collectives/ranks.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

enum { RANKS_MAX = 8, TICK_MS = 20, LONGEST_MS = 20000, LAUNCHER_LAG_MS = 300 };

struct job job;
static atomic_long waited_ms;
static atomic_bool giving_up;

static long variable(const char *name, long fallback)
{
    const char *value = getenv(name);
    return value ? strtol(value, NULL, 10) : fallback;
}

static void set_variable(const char *name, int value)
{
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    setenv(name, text, 1);
}

static void supervise(pid_t *children, int size)
{
    int status;
    bool failed = false;
    for (pid_t ended; (ended = wait(&status)) > 0; failed |= status != 0) {
        if (status && !failed)
            sleep_ms(LAUNCHER_LAG_MS);
        for (int rank = 0; rank < size; rank++)
            if (children[rank] == ended)
                children[rank] = 0;
            else if (children[rank] && status && !failed)
                kill(children[rank], SIGTERM);
    }
    exit(failed);
}

void start_ranks(int size)
{
    pid_t children[RANKS_MAX] = {0};
    expect(size > 0 && size <= RANKS_MAX, "1 to 8 ranks");
    job.rank = (int)variable("RANK", -1);
    job.size = (int)variable("WORLD_SIZE", size);
    if (job.rank < 0) {
        unlink("id-1");
        unlink("id-2");
        fflush(stdout);
        for (job.rank = 0; job.rank < size && (children[job.rank] = fork()); job.rank++)
            expect(children[job.rank] > 0, "fork");
        if (job.rank == size)
            supervise(children, size);
    }
    if (!getenv("UNRANKED")) {
        set_variable("RANK", job.rank);
        set_variable("WORLD_SIZE", job.size);
    }
    /* NCCL refuses two ranks on one GPU, unless it takes them for two hosts. */
    set_variable("NCCL_HOSTID", job.rank + 1);
    gpu_open();
    CHECK(cuMemAlloc(&job.from, BUFFER_SIZE));
    CHECK(cuMemAlloc(&job.to, BUFFER_SIZE));
    healthy_work(gpu.stream, 1);
}

struct unique_id share_id(void)
{
    static int count;
    char name[16];
    struct unique_id id;
    FILE *file;
    snprintf(name, sizeof name, "id-%d", ++count);
    if (job.rank == 0) {
        must(ncclGetUniqueId(&id));
        file = fopen("id-draft", "w");
        expect(file && fwrite(&id, sizeof id, 1, file) == 1 && fclose(file) == 0 &&
                   rename("id-draft", name) == 0,
               name);
    }
    for (long waited = 0; !(file = fopen(name, "r")); waited += TICK_MS) {
        expect(waited < LONGEST_MS, name);
        sleep_ms(TICK_MS);
    }
    expect(fread(&id, sizeof id, 1, file) == 1, name);
    fclose(file);
    return id;
}

static void *watch(void *unused)
{
    const char *given = getenv("WATCHDOG"), *action = given ? given : "signal";
    long limit = strcmp(action, "none") == 0 ? LONGEST_MS : variable("WATCHDOG_MS", 3000);
    for (int state = 0; atomic_fetch_add(&waited_ms, TICK_MS) < limit; sleep_ms(TICK_MS))
        if (job.world)
            ncclCommGetAsyncError(job.world, &state);
    if (strcmp(action, "comm") != 0 || !job.world)
        abort();
    giving_up = true;
    alarm(LONGEST_MS / 1000); /* an abort can hang too */
    ncclCommAbort(job.world);
    sleep_ms(2L * LAUNCHER_LAG_MS);
    _exit(1);
    return unused;
}

void feed_watchdog(void)
{
    static bool started;
    if (!started)
        start_thread(watch, NULL);
    started = true;
    waited_ms = 0;
    while (giving_up)
        pause();
}

void stay_away(void)
{
    for (long slept = 0; slept < LONGEST_MS; slept += TICK_MS) {
        feed_watchdog();
        sleep_ms(TICK_MS);
    }
}

void join_world(void)
{
    comm_t world;
    must(ncclCommInitRank(&world, job.size, share_id(), job.rank));
    job.world = world;
}

void must(int result)
{
    int state = result;
    while (state == NCCL_BUSY)
        ncclCommGetAsyncError(job.world, &state);
    expect(!state, ncclGetErrorString(state));
}

int leave_world(void)
{
    CHECK(cuCtxSynchronize());
    feed_watchdog();
    comm_t world = job.world;
    job.world = NULL;
    sleep_ms(TICK_MS);
    must(ncclCommDestroy(world));
    return 0;
}
