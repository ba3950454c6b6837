/*
 * The line is drawn by a process of its own: the analysis waits in long library calls and forks its
 * readers, which rules out a signal and a thread.
 */
#include "common/spinner.h"

#include <errno.h>
#include <glib.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { QUIET_MS = 1000, STEP_MS = 250 };

struct counts {
    _Atomic size_t read, total;
};

static struct counts *counts;
static pid_t painter;

bool is_capable_terminal(FILE *stream)
{
    const char *kind = g_getenv("TERM");
    return kind && *kind && strcmp(kind, "dumb") != 0 && isatty(fileno(stream));
}

/* A job in the background must not draw over the shell's prompt, or be stopped for trying. */
static bool is_in_foreground(void)
{
    return tcgetpgrp(STDERR_FILENO) == getpgrp();
}

static void draw(gint64 seconds)
{
    if (counts->total > 1)
        dprintf(STDERR_FILENO, "\rcutrace: analysing, %zu of %zu traces read, %d s\033[K",
                (size_t)counts->read, (size_t)counts->total, (int)seconds);
    else
        dprintf(STDERR_FILENO, "\rcutrace: analysing, %d s\033[K", (int)seconds);
}

static _Noreturn void paint(pid_t parent, const sigset_t *stop)
{
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    gint64 start = g_get_monotonic_time();
    bool drawn = false;
    for (long ms = QUIET_MS; getppid() == parent; ms = STEP_MS) {
        if (sigtimedwait(stop, NULL, &(struct timespec){ms / 1000, ms % 1000 * 1000000}) > 0)
            break;
        if (is_in_foreground()) {
            draw((g_get_monotonic_time() - start) / G_USEC_PER_SEC);
            drawn = true;
        }
    }
    if (drawn && is_in_foreground())
        dprintf(STDERR_FILENO, "\r\033[K");
    _exit(0);
}

void progress_start(void)
{
    if (counts || !is_capable_terminal(stderr))
        return;
    void *shared =
        mmap(NULL, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return;
    counts = shared;

    /* It runs none of our handlers, and erases its line whatever ends it. */
    sigset_t all, before, stop;
    sigfillset(&all);
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &all, &before);
    pid_t parent = getpid();
    painter = fork();
    if (painter == 0)
        paint(parent, &stop);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

void progress_count(size_t traces_read, size_t traces)
{
    if (!counts)
        return;
    counts->read = traces_read;
    counts->total = traces;
}

void progress_stop(void)
{
    if (!counts)
        return;
    if (painter > 0 && kill(painter, SIGTERM) == 0)
        while (waitpid(painter, NULL, 0) < 0 && errno == EINTR)
            continue;
    munmap(counts, sizeof *counts);
    counts = NULL;
}
