#include "analyzer/read/ctf/reader_limits.h"

#include <signal.h>
#include <stddef.h>
#include <sys/resource.h>
#include <sys/time.h>

#include "common/input_limits.h"

enum { TICKS_PER_SECOND = 50 };

static volatile sig_atomic_t hungry_ticks;
static long kib_at_start;
static void (*end_process)(int status);

/* What is really used, since a limit on mappings means nothing to some allocators. */
static long peak_kib(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static void tick(int signal)
{
    (void)signal;
    if (++hungry_ticks > READER_SILENCE_MAX * TICKS_PER_SECOND)
        end_process(EXIT_STUCK);
    if (peak_kib() - kib_at_start > READER_MEMORY_MAX / 1024)
        end_process(EXIT_TOO_LARGE);
}

/* The clock is CPU time, so a busy machine or a slow disk never counts against it. */
void watchdog_start(void (*end)(int status))
{
    end_process = end;
    kib_at_start = peak_kib();
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = tick, .sa_flags = SA_RESTART}, NULL);
    sigset_t timer;
    sigemptyset(&timer);
    sigaddset(&timer, SIGPROF);
    sigprocmask(SIG_UNBLOCK, &timer, NULL);
    struct timeval period = {.tv_usec = 1000000 / TICKS_PER_SECOND};
    setitimer(ITIMER_PROF, &(struct itimerval){period, period}, NULL);
}

void watchdog_feed(void)
{
    hungry_ticks = 0;
}
