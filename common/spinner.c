#include "common/spinner.h"

#include "common/procfs.h"

#include <glib.h>
#include <string.h>
#include <unistd.h>

#define QUIET SECOND
#define STEP (SECOND / 4)

static struct {
    uint64_t started, next; /* `started` is 0 while no line is wanted */
    bool drawn;
} progress;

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

void progress_start(void)
{
    progress.started = is_capable_terminal(stderr) ? clock_now() : 0;
    progress.next = progress.started + QUIET;
}

void progress_count(size_t traces_read, size_t traces)
{
    uint64_t now = clock_now();
    if (!progress.started || now < progress.next || !is_in_foreground())
        return;
    dprintf(STDERR_FILENO, "\rcutrace: analysing, %zu of %zu traces read, %d s\033[K", traces_read,
            traces, (int)((now - progress.started) / SECOND));
    progress.next = now + STEP;
    progress.drawn = true;
}

void progress_stop(void)
{
    if (progress.drawn && is_in_foreground())
        dprintf(STDERR_FILENO, "\r\033[K");
    progress.started = 0;
    progress.drawn = false;
}
