#include "common/procfs.h"

#include "format/trace_layout.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;
    syscall(SYS_clock_gettime, clock, &now); /* libfaketime shifts the function */
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

uint64_t clock_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t clock_of_birth(uint64_t born)
{
    uint64_t now = clock_now();
    uint64_t age = read_clock(CLOCK_BOOTTIME) - born * (SECOND / sysconf(_SC_CLK_TCK));
    return now - MIN(age, now);
}

static char *path_of(pid_t pid, const char *name)
{
    return g_strdup_printf("/proc/%d/%s", pid, name);
}

char *procfs_read(pid_t pid, const char *name, size_t *size)
{
    g_autofree char *path = path_of(pid, name);
    char *text;
    if (g_file_get_contents(path, &text, size, NULL))
        return text;
    if (size)
        *size = 0;
    return g_strdup("");
}

char *procfs_name(pid_t pid)
{
    return g_strchomp(procfs_read(pid, "comm", NULL));
}

struct program procfs_program(pid_t pid)
{
    g_autofree char *path = path_of(pid, "exe");
    return program_examine(path);
}

char **procfs_environment(pid_t pid)
{
    size_t size;
    g_autofree char *all = procfs_read(pid, "environ", &size);
    g_autoptr(GStrvBuilder) variables = g_strv_builder_new();
    for (const char *at = all; at < all + size; at += strlen(at) + 1)
        g_strv_builder_add(variables, at);
    return g_strv_builder_end(variables);
}

bool procfs_has_variable(pid_t pid, const char *name, const char *value)
{
    g_auto(GStrv) environment = procfs_environment(pid);
    const char *found = g_environ_getenv(environment, name);
    return found && (!value || g_str_equal(found, value));
}

struct mappings procfs_mappings(pid_t pid)
{
    g_autofree char *maps = procfs_read(pid, "maps", NULL);
    return (struct mappings){.driver = strstr(maps, "/libcuda.so"),
                             .preload = strstr(maps, "/" PRELOAD_FILE),
                             .page = strstr(maps, PAGE_SUFFIX "\n")};
}

/* Ids rise until they wrap around, which spares us most of a large machine's processes. */
static void search_for_children(pid_t pid, GArray *children)
{
    g_autoptr(GDir) all = g_dir_open("/proc", 0, NULL);
    for (const char *name; all && (name = g_dir_read_name(all));) {
        pid_t other = (pid_t)strtol(name, NULL, 10);
        struct process_stat stat;
        if (other > pid && process_stat_of(other, &stat) && stat.parent == pid)
            g_array_append_val(children, other);
    }
}

void procfs_add_children(pid_t pid, GArray *children)
{
    /* Not every kernel is built with the lists. */
    if (access("/proc/thread-self/children", F_OK) != 0) {
        search_for_children(pid, children);
        return;
    }
    g_autofree char *path = path_of(pid, "task");
    g_autoptr(GDir) threads = g_dir_open(path, 0, NULL);
    for (const char *thread; threads && (thread = g_dir_read_name(threads));) {
        g_autofree char *name = g_strdup_printf("task/%s/children", thread);
        g_autofree char *list = procfs_read(pid, name, NULL);
        pid_t child;
        for (char *at = list; (child = (pid_t)strtol(at, &at, 10)) > 0;)
            g_array_append_val(children, child);
    }
}

char *procfs_module_version(void)
{
    static const char *const sources[] = {"/proc/driver/nvidia/version",
                                          "/sys/module/nvidia/version"};
    g_autoptr(GRegex) number = g_regex_new("\\b[0-9]{3,}(\\.[0-9]+)+\\b", G_REGEX_RAW, 0, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++) {
        g_autofree char *text = NULL;
        g_autoptr(GMatchInfo) match = NULL;
        if (g_file_get_contents(sources[i], &text, NULL, NULL) &&
            g_regex_match(number, text, 0, &match))
            return g_match_info_fetch(match, 0);
    }
    return g_strdup("");
}
