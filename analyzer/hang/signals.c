#include "analyzer/hang/signals.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/trace/load.h"
#include "format/run.h"

/* A line for each: the signal's number, or 0 for --hang-kill, and the time. */
#define SIGNALS_FILE "launcher.signals"

enum { HANG_KILL = 0, FILE_MAX = 4096 };

void signals_note_received(const char *pages, int signal, uint64_t time)
{
    g_autofree char *path = g_build_filename(pages, SIGNALS_FILE, NULL);
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0600);
    if (file < 0)
        return;
    fchmod(file, 0600);
    dprintf(file, "%d %" PRIu64 "\n", signal, time);
    close(file);
}

void signals_note_kill(const char *pages, uint64_t time)
{
    signals_note_received(pages, HANG_KILL, time);
}

uint64_t trace_signal_time(const struct trace *trace, int signal)
{
    g_autofree char *path = g_build_filename(trace->path, TRACE_PAGES, SIGNALS_FILE, NULL);
    char text[FILE_MAX + 1] = "";
    int file = open_regular(path);
    if (file < 0)
        return 0;
    ssize_t size = read(file, text, FILE_MAX);
    close(file);
    g_auto(GStrv) lines = g_strsplit(size > 0 ? text : "", "\n", -1);
    for (char **line = lines; *line; line++) {
        char *rest;
        if (g_ascii_strtoll(*line, &rest, 10) == signal && rest != *line)
            return g_ascii_strtoull(rest, NULL, 10);
    }
    return 0;
}

uint64_t trace_kill_time(const struct trace *trace)
{
    return trace_signal_time(trace, HANG_KILL);
}
