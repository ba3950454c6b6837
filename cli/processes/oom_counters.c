#include "cli/processes/oom_counters.h"

#include "common/procfs.h"

#define CGROUPS "/sys/fs/cgroup"

enum { CGROUPS_MAX = 64, KIB = 1024 };

struct counter {
    char *path;
    const char *limit_name; /* of the file beside it */
    bool readable;
    uint32_t id; /* in the log; never used again */
    uint64_t kills, rose;
};

struct oom_counters {
    struct event_log *log;
    uint32_t last_id;
    struct counter host;
    struct counter cgroups[CGROUPS_MAX];
    unsigned count;
    uint64_t available, total;
};

/* The number on the line that begins with `key`. */
static bool read_number(const char *path, const char *key, uint64_t *number)
{
    g_autofree char *text = NULL;
    if (!path || !g_file_get_contents(path, &text, NULL, NULL))
        return false;
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (g_str_has_prefix(line, key)) {
            char *end;
            *number = g_ascii_strtoull(line + strlen(key), &end, 10);
            return end > line + strlen(key);
        }
    }
    return false;
}

static bool rose_lately(const struct counter *counter)
{
    return counter->rose && clock_now() - counter->rose < OOM_KILL_DELAY_MAX;
}

static void sample(const struct oom_counters *counters, struct counter *counter)
{
    uint64_t kills;
    bool was_readable = counter->readable;
    counter->readable = read_number(counter->path, "oom_kill ", &kills);
    if (!counter->readable)
        return;
    if (was_readable && kills > counter->kills) {
        counter->rose = clock_now();
        event_log_add(counters->log, SHELF_OOM_KILLS,
                      &(struct process_event){
                          .kind = PROC_OOM_KILLS,
                          .time = counter->rose,
                          .oom_kills = {counter->id, (uint32_t)(kills - counter->kills)}});
    }
    counter->kills = kills;
}

/* A container may see its own cgroup as the root, and a leaf may lack the controller. */
static char *find_upwards(const char *root, const char *cgroup, const char *name)
{
    g_autofree char *folder = g_strdup(cgroup);
    for (;;) {
        char *path = g_build_filename(root, folder, name, NULL), *slash = strrchr(folder, '/');
        if (access(path, R_OK) == 0)
            return path;
        g_free(path);
        if (!slash)
            return NULL;
        *slash = 0;
    }
}

static struct counter find_counter(pid_t pid)
{
    g_autofree char *text = procfs_read(pid, "cgroup", NULL);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, ":", 3);
        if (g_strv_length(fields) < 3)
            continue;
        struct counter counter = {0};
        if (strstr(fields[1], "memory"))
            counter = (struct counter){
                .path = find_upwards(CGROUPS "/memory", fields[2], "memory.oom_control"),
                .limit_name = "memory.limit_in_bytes"};
        else if (!*fields[1])
            counter = (struct counter){.path = find_upwards(CGROUPS, fields[2], "memory.events"),
                                       .limit_name = "memory.max"};
        if (counter.path)
            return counter;
    }
    return (struct counter){0};
}

struct oom_counters *oom_counters_create(struct event_log *log)
{
    struct oom_counters *counters = g_new0(struct oom_counters, 1);
    counters->host.path = g_strdup("/proc/vmstat");
    counters->log = log;
    counters->cgroups[counters->count++] = find_counter(getpid());
    counters->cgroups[0].id = ++counters->last_id;
    oom_counters_sample(counters);
    return counters;
}

void oom_counters_destroy(struct oom_counters *counters)
{
    g_free(counters->host.path);
    for (unsigned i = 0; i < counters->count; i++)
        g_free(counters->cgroups[i].path);
    g_free(counters);
}

unsigned oom_counters_follow(struct oom_counters *counters, pid_t pid)
{
    struct counter counter = find_counter(pid);
    unsigned place = counters->count;
    for (unsigned i = 0; i < counters->count; i++) {
        if (!counter.path || g_strcmp0(counter.path, counters->cgroups[i].path) == 0) {
            g_free(counter.path);
            return i;
        }
        if (i && !counters->cgroups[i].readable && !rose_lately(&counters->cgroups[i]))
            place = i; /* that cgroup is gone */
    }
    if (place == CGROUPS_MAX) {
        g_free(counter.path);
        return 0;
    }
    g_free(counters->cgroups[place].path);
    counter.id = ++counters->last_id;
    counters->cgroups[place] = counter;
    counters->count = MAX(counters->count, place + 1);
    sample(counters, &counters->cgroups[place]);
    return place;
}

void oom_counters_sample(struct oom_counters *counters)
{
    sample(counters, &counters->host);
    for (unsigned i = 0; i < counters->count; i++)
        sample(counters, &counters->cgroups[i]);
    /* Once the process is dead, its memory is free again. */
    if (!rose_lately(&counters->host)) {
        read_number("/proc/meminfo", "MemAvailable:", &counters->available);
        read_number("/proc/meminfo", "MemTotal:", &counters->total);
    }
}

/* The tightest from here up, if it is below the host's size. */
static uint64_t find_limit(const struct counter *counter, uint64_t total)
{
    uint64_t least = total, limit;
    g_autofree char *folder = g_strdup(counter->path ? counter->path : "");
    for (char *slash; (slash = strrchr(folder, '/')) && slash >= folder + strlen(CGROUPS);) {
        *slash = 0;
        g_autofree char *path = g_build_filename(folder, counter->limit_name, NULL);
        if (read_number(path, "", &limit))
            least = MIN(least, limit);
    }
    return least < total ? least : 0;
}

void oom_counters_describe(struct oom_counters *counters, unsigned cgroup, struct process_end *end)
{
    struct counter *counter = &counters->cgroups[cgroup];
    sample(counters, counter);
    sample(counters, &counters->host);
    end->sampled = clock_now();
    end->oom_counter = counter->id;
    end->oom_counter_readable = counter->readable;
    end->available = counters->available * KIB;
    end->total = counters->total * KIB;
    end->limit = find_limit(counter, end->total);
}
