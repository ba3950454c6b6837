/* Programs that are hard on a recorder: on its descriptors, its buffers and its room. */
#include "tests/programs/core/support.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>

enum { FILES = 64, THREADS_MAX = 64, PAGE = 4096, BURST = 100 };

static long number(int index, const char *fallback)
{
    return strtol(option(index, fallback), NULL, 10);
}

static int entries_in(const char *path)
{
    int count = 0;
    DIR *folder = opendir(path);
    expect(folder, path);
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static void allocate(long count)
{
    for (long i = 0; i < count; i++)
        CHECK(cuMemFree(new_buffer(256)));
}

static void await_file(const char *path)
{
    for (int i = 0; i < 3000 && access(path, F_OK) != 0; i++)
        sleep_ms(20);
}

/* Closes with the system call, which no preloaded library can veto. */
static void reuse_descriptors(const char *prefix)
{
    for (int fd = STDERR_FILENO + 1; fd < 1024; fd++)
        syscall(SYS_close, fd);
    for (int i = 0; i < FILES; i++) {
        char name[32];
        snprintf(name, sizeof name, "%s-%d", prefix, i);
        expect(open(name, O_RDWR | O_CREAT | O_TRUNC, 0600) == 3 + i, "the lowest number");
    }
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < FILES; i++)
            expect(dprintf(3 + i, "%d %d\n", i, round) > 0, "a file that is still open");
        for (int i = 0; i < 200; i++)
            cuCtxSynchronize();
    }
}

static int descriptors(void)
{
    gpu_open();
    healthy_work(gpu.stream, 10);
    CHECK(cuCtxSynchronize());
    printf("descriptors: %d\n", entries_in("/proc/self/fd"));
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        reuse_descriptors("child");
        exit(0);
    }
    reuse_descriptors("parent");
    expect(wait_for_child(child) == 0, "a child that exits");
    plant_wild_store(gpu.stream);
    NOTE(cuCtxSynchronize());
    return 0;
}

static int alone(void)
{
    CHECK(cuInit(0));
    printf("threads: %d\n", entries_in("/proc/self/task"));
    return 0;
}

/* Says `ready` halfway, and waits for `go`. */
static int halves(void)
{
    gpu_open();
    allocate(number(0, "10"));
    close(creat("ready", 0600));
    await_file("go");
    allocate(number(0, "10"));
    puts("done");
    return (int)number(1, "0");
}

static int fail_first(void)
{
    gpu_open();
    healthy_work(gpu.stream, 5);
    plant_wild_store(gpu.stream);
    NOTE(cuStreamSynchronize(gpu.stream));
    for (long i = number(0, "1000"); i > 0; i--) {
        cuMemFree(i);
        /* Lets the consumer keep up on a busy machine. */
        if (i % 2000 == 0)
            sleep_ms(2);
    }
    return 0;
}

static void *fork_often(void *unused)
{
    CHECK(cuCtxSetCurrent(gpu.context));
    for (int i = 0; i < 25; i++) {
        healthy_work(gpu.stream, 4);
        pid_t child = fork();
        if (child == 0) {
            alarm(60);
            if (i % 5 == 0)
                execl("/bin/true", "true", NULL);
            _exit(0);
        }
        expect(wait_for_child(child) == 0, "a child that exits");
    }
    return unused;
}

static void in_threads(long count, void *(*work)(void *))
{
    pthread_t threads[THREADS_MAX];
    expect(count <= THREADS_MAX, "at most 64 threads");
    for (long i = 0; i < count; i++)
        threads[i] = start_thread(work, NULL);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static int storm(void)
{
    gpu_open();
    in_threads(16, fork_often);
    return finish(16 * 25 * 4);
}

static void *launch_bursts(void *unused)
{
    CHECK(cuCtxSetCurrent(gpu.context));
    CUstream stream = new_stream();
    for (long i = number(1, "2"); i > 0; i--) {
        healthy_work(stream, BURST);
        CHECK(cuStreamSynchronize(stream));
    }
    return unused;
}

static void print_peak_memory(void)
{
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM", 5) == 0)
            fputs(line, stdout);
    if (status)
        fclose(status);
}

/* THREADS BURSTS [memory] */
static int crowd(void)
{
    gpu_open();
    in_threads(number(0, "64"), launch_bursts);
    if (option(2, NULL))
        print_peak_memory();
    return finish(number(0, "64") * number(1, "2") * BURST);
}

static void die(int signal)
{
    (void)signal;
    raise(SIGKILL);
}

/* Leaves the counters writable, so the next event takes its room and dies at its first byte. */
static void protect_packets(void)
{
    enum { CAPACITY_AT = 96 };
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    expect(maps, "the list of mappings");
    while (fgets(line, sizeof line, maps)) {
        if (!strstr(line, "memfd:") || !strstr(line, "consumer") || !strstr(line, "rw-s"))
            continue;
        char *rest, *start = (char *)strtoull(line, &rest, 16), *packets = start;
        const char *end = (char *)strtoull(rest + 1, NULL, 16);
        while (packets < end && *(uint32_t *)packets != 0xc1fc1fc1)
            packets += PAGE;
        if (packets < end)
            mprotect(packets, *(uint64_t *)(start + CAPACITY_AT), PROT_READ);
    }
    fclose(maps);
}

/* Is killed halfway through an event of the `state` or `flow` channel, or at some time. */
static int torn(void)
{
    gpu_open();
    allocate(3);
    if (strcmp(option(0, "flow"), "anywhere") == 0) {
        timer_t timer;
        timer_create(CLOCK_MONOTONIC,
                     &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL},
                     &timer);
        timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 2000000}, NULL);
        for (;;)
            cuStreamSynchronize(gpu.stream);
    }
    signal(SIGSEGV, die);
    protect_packets();
    if (strcmp(option(0, "flow"), "state") == 0)
        cuMemFree(8);
    allocate(1);
    return 1;
}

static void linger(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)context;
    close(creat("ready", 0600));
    await_file("go");
    uintptr_t size = (uintptr_t)sysconf(_SC_PAGESIZE);
    mprotect((void *)((uintptr_t)info->si_addr / size * size), size, PROT_READ | PROT_WRITE);
}

/* Stays halfway through an event until told to go on. */
static int lingering(void)
{
    gpu_open();
    allocate(3);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = linger, .sa_flags = SA_SIGINFO}, NULL);
    protect_packets();
    allocate(7);
    puts("done");
    return 0;
}

static void exhaust_descriptors(void)
{
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){FILES, FILES});
    while (open("/dev/null", O_RDONLY) >= 0)
        continue;
}

/* Takes its steps in order: open, fault, descriptors, root or user. */
static int confined(void)
{
    const char *step;
    for (int i = 0; (step = option(i, NULL)); i++) {
        if (strcmp(step, "open") == 0) {
            gpu_open();
        } else if (strcmp(step, "descriptors") == 0) {
            exhaust_descriptors();
        } else if (strcmp(step, "root") == 0) {
            expect(chroot(".") == 0, "another root");
        } else if (strcmp(step, "user") == 0) {
            expect(setuid(54321) == 0, "another user");
        } else {
            healthy_work(gpu.stream, 6);
            plant_wild_store(gpu.stream);
            NOTE(cuCtxSynchronize());
        }
    }
    return 0;
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"descriptors", descriptors},
        {"alone", alone},
        {"halves", halves},
        {"torn", torn},
        {"lingering", lingering},
        {"fail-first", fail_first},
        {"storm", storm},
        {"crowd", crowd},
        {"confined", confined},
        {NULL, NULL},
    };
    return run_scenario(argc, argv, scenarios);
}
