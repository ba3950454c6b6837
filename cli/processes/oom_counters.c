#include "cli/processes/oom_counters.h"

#include "common/procfs.h"

#define CGROUPS "/sys/fs/cgroup"
/* A large process takes seconds to die. */
#define RISE_LIFETIME (20 * SECOND)

enum { CGROUPS_MAX = 64, KIB = 1024 };

struct counter {
    char *path;
    const char *limit_name; /* of the file beside it */
    bool readable;
    uint64_t kills, unclaimed, rose;
};

struct host_memory {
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

static void sample(struct counter *counter)
{
    uint64_t kills, now = clock_now();
    if (now - counter->rose > RISE_LIFETIME)
        counter->unclaimed = 0;
    bool was_readable = counter->readable;
    counter->readable = read_number(counter->path, "oom_kill ", &kills);
    if (!counter->readable)
        return;
    if (was_readable && kills > counter->kills) {
        counter->unclaimed += kills - counter->kills;
        counter->rose = now;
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

struct host_memory *host_memory_create(void)
{
    struct host_memory *memory = g_new0(struct host_memory, 1);
    memory->host.path = g_strdup("/proc/vmstat");
    memory->cgroups[memory->count++] = find_counter(getpid());
    host_memory_sample(memory);
    return memory;
}

void host_memory_destroy(struct host_memory *memory)
{
    g_free(memory->host.path);
    for (unsigned i = 0; i < memory->count; i++)
        g_free(memory->cgroups[i].path);
    g_free(memory);
}

unsigned host_memory_follow(struct host_memory *memory, pid_t pid)
{
    struct counter counter = find_counter(pid);
    unsigned place = memory->count;
    for (unsigned i = 0; i < memory->count; i++) {
        if (!counter.path || g_strcmp0(counter.path, memory->cgroups[i].path) == 0) {
            g_free(counter.path);
            return i;
        }
        if (i && !memory->cgroups[i].readable && !memory->cgroups[i].unclaimed)
            place = i; /* that cgroup is gone */
    }
    if (place == CGROUPS_MAX) {
        g_free(counter.path);
        return 0;
    }
    g_free(memory->cgroups[place].path);
    memory->cgroups[place] = counter;
    memory->count = MAX(memory->count, place + 1);
    sample(&memory->cgroups[place]);
    return place;
}

void host_memory_sample(struct host_memory *memory)
{
    sample(&memory->host);
    for (unsigned i = 0; i < memory->count; i++)
        sample(&memory->cgroups[i]);
    /* Once the process is dead, its memory is free again. */
    if (!memory->host.unclaimed) {
        read_number("/proc/meminfo", "MemAvailable:", &memory->available);
        read_number("/proc/meminfo", "MemTotal:", &memory->total);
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

static bool claim(struct counter *counter)
{
    sample(counter);
    bool any = counter->unclaimed;
    counter->unclaimed -= any;
    return any;
}

void host_memory_describe(struct host_memory *memory, unsigned cgroup, bool suspect,
                          struct process_exit *process_exit)
{
    struct counter *counter = &memory->cgroups[cgroup];
    process_exit->available = memory->available * KIB;
    process_exit->total = memory->total * KIB;
    process_exit->limit = find_limit(counter, process_exit->total);
    if (!suspect)
        return;
    /* A cgroup counts its victims whoever ran short, so the host's count is only a substitute. */
    if (claim(counter)) {
        process_exit->shortage = OOM_SCOPE_CGROUP;
        claim(&memory->host);
    } else if (!counter->readable && claim(&memory->host)) {
        process_exit->shortage = OOM_SCOPE_HOST;
    }
}
