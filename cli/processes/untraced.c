#include "cli/processes/untraced.h"

#include "common/process_log.h"
#include "common/procfs.h"
#include "common/text.h"
#include "format/trace_layout.h"

/* Most programs have reported their start by then. */
#define FIRST_LOOK (4 * MILLISECOND)
#define LOOK_INTERVAL_MAX (2 * SECOND)
/* In a namespace of its own a process seems to be gone at once, and may yet report. */
#define START_DELAY_MAX (2 * SECOND)

enum { LOGGED_MAX = 64, AGE_PER_INTERVAL = 8 };

/* A program that was started and has not reported. */
struct start {
    struct process_event *exec;
    pid_t pid; /* for the shell of system() or popen(), its parent's */
    uint64_t due, born;
    bool examined, interprets;
    enum obstacle obstacle; /* once examined */
};

struct untraced {
    struct event_log *log;
    const struct process_table *table;
    const char *ring_path;
    GHashTable *starts;    /* by id, which is negated for such a shell */
    GHashTable *logged[2]; /* programs' names; the second has those that used CUDA */
};

static void start_destroy(void *data)
{
    struct start *start = data;
    g_free(start->exec);
    g_free(start);
}

struct untraced *untraced_create(struct event_log *log, const struct process_table *table,
                                 const char *ring_path)
{
    struct untraced untraced = {log, table, ring_path,
                                .starts = g_hash_table_new_full(NULL, NULL, NULL, start_destroy)};
    for (size_t i = 0; i < G_N_ELEMENTS(untraced.logged); i++)
        untraced.logged[i] = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return g_memdup2(&untraced, sizeof untraced);
}

void untraced_destroy(struct untraced *untraced)
{
    g_hash_table_destroy(untraced->starts);
    for (size_t i = 0; i < G_N_ELEMENTS(untraced->logged); i++)
        g_hash_table_destroy(untraced->logged[i]);
    g_free(untraced);
}

void untraced_log(struct untraced *untraced, const struct process_event *event)
{
    bool cuda = event->unrecorded.uses_cuda || event->unrecorded.is_command ||
                event->unrecorded.obstacle == OBSTACLE_INNER_RUN;
    if (!g_hash_table_contains(untraced->logged[true], event->name) &&
        g_hash_table_size(untraced->logged[cuda]) < LOGGED_MAX &&
        g_hash_table_add(untraced->logged[cuda], g_strdup(event->name)))
        event_log_add(untraced->log, cuda ? SHELF_UNRECORDED_CUDA : SHELF_UNRECORDED, event);
}

static struct process_event describe(const struct start *start, bool uses_cuda)
{
    return (struct process_event){.kind = PROC_UNRECORDED,
                                  .pid = start->pid,
                                  .time = start->exec->time,
                                  .unrecorded = {.user = start->exec->exec.user,
                                                 .obstacle = start->obstacle,
                                                 .uses_cuda = uses_cuda,
                                                 .interprets = start->interprets},
                                  .name = start->exec->name};
}

/* Where we can read the executable that the process knows by that path, or NULL. */
static char *find_file(const struct process_event *exec, const char *path)
{
    g_autofree char *inside = g_build_filename(*path == '/' ? "" : exec->cwd, path, NULL);
    char *file = g_strconcat(exec->requester, inside, NULL);
    if (access(file, X_OK) != 0 || !g_file_test(file, G_FILE_TEST_IS_REGULAR))
        g_clear_pointer(&file, g_free);
    return file;
}

static char *find_program(const struct process_event *exec)
{
    if (*exec->path || strchr(exec->name, '/'))
        return find_file(exec, exec->name);
    g_auto(GStrv) folders =
        g_strsplit(*exec->search_path ? exec->search_path : "/bin:/usr/bin", ":", -1);
    char *file = NULL;
    for (char **folder = folders; !file && *folder; folder++) {
        g_autofree char *path = g_build_filename(*folder, exec->name, NULL);
        file = find_file(exec, path);
    }
    return file;
}

/* Adds what is true of any executable among the arguments. */
static void examine_arguments(const struct process_event *exec, struct program *program)
{
    g_auto(GStrv) paths = g_strsplit(exec->message, "\n", -1);
    for (char **path = paths; *path; path++) {
        g_autofree char *file = **path && !strstr(*path, ".so") ? find_file(exec, *path) : NULL;
        struct program named = file ? program_examine(file) : (struct program){0};
        program->uses_cuda |= named.uses_cuda;
        program->interprets |= named.interprets;
    }
}

/* Its use of the driver cannot fail a job. */
static bool only_asks_version(const char *program)
{
    return strcmp(program, "nvidia-smi") == 0;
}

/* As the Python package runs it, for a report. */
static bool is_this_program(const char *file)
{
    struct stat theirs, ours;
    return stat(file, &theirs) == 0 && stat("/proc/self/exe", &ours) == 0 &&
           theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

static void examine(struct untraced *untraced, struct start *start)
{
    const struct process_event *exec = start->exec;
    g_autofree char *file = find_program(exec);
    struct program program = file ? program_examine(file) : (struct program){0};
    start->examined = true;
    start->obstacle = exec->exec.obstacle ? exec->exec.obstacle : program.obstacle;
    if (program.is_shell || start->obstacle == OBSTACLE_OTHER_USER)
        examine_arguments(exec, &program);
    /* Such a program is like an interpreter: it may use CUDA, and be gone before anyone looks. */
    if (start->obstacle && file && !program.uses_cuda && !program.interprets)
        program.interprets = !only_asks_version(file_name(file)) && !is_this_program(file) &&
                             program_names_driver(file);
    start->interprets = program.interprets;
    struct process_event event = describe(start, program.uses_cuda);
    /* A command that is none of those that could load the driver is judged as any child is. */
    event.unrecorded.is_command = exec->pid == getpid() && (start->obstacle == OBSTACLE_STATIC ||
                                                            start->obstacle == OBSTACLE_PRIVILEGED);
    g_autofree char *runs = event.unrecorded.is_command ? program_find_binary(file) : NULL;
    event.name = runs ? runs : event.name;
    bool hidden = start->obstacle == OBSTACLE_PRIVILEGED ||
                  start->obstacle == OBSTACLE_OTHER_USER || start->obstacle == OBSTACLE_INNER_RUN;
    if (start->obstacle && (program.uses_cuda || program.interprets || hidden || runs))
        untraced_log(untraced, &event);
}

static bool can_reach_ring(const struct untraced *untraced, pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/root%s", pid, untraced->ring_path);
    return access(path, F_OK) == 0 || access(untraced->ring_path, F_OK) != 0;
}

static bool uses_cuda_unseen(const struct untraced *untraced, const struct start *start, pid_t pid)
{
    if (process_table_uses_cuda(untraced->table, pid))
        return false;
    /* In this order: until its exec, a child has the parent's variables and mappings. */
    bool can_report = start->obstacle != OBSTACLE_OTHER_USER &&
                      procfs_has_variable(pid, ENV_PAGES, NULL) && can_reach_ring(untraced, pid);
    struct mappings mappings = procfs_mappings(pid);
    if (!mappings.driver || mappings.page || (can_report && mappings.preload))
        return false;
    g_autofree char *name = procfs_name(pid);
    return !only_asks_version(name);
}

static bool family_uses_cuda_unseen(const struct untraced *untraced, const struct start *start)
{
    g_autoptr(GArray) family = g_array_new(false, false, sizeof(pid_t));
    g_array_append_val(family, start->pid);
    for (guint i = 0; i < family->len; i++) {
        pid_t pid = g_array_index(family, pid_t, i);
        if (uses_cuda_unseen(untraced, start, pid))
            return true;
        if (!i || !process_table_uses_cuda(untraced->table, pid))
            procfs_add_children(pid, family);
    }
    return false;
}

/* The process has ended, or the run has. */
static void conclude(struct untraced *untraced, struct start *start)
{
    if (!start->examined)
        examine(untraced, start);
    if (start->obstacle)
        return;
    struct process_event event = *start->exec;
    event.kind = PROC_NOT_STARTED;
    event.pid = start->pid;
    event_log_add(untraced->log, SHELF_NOT_STARTED, &event);
}

/* False once there is no more to learn. */
static bool look_at(struct untraced *untraced, struct start *start, bool last)
{
    if (!start->examined)
        examine(untraced, start);
    struct process_stat stat;
    bool alive = process_stat_of(start->pid, &stat) && !stat.ended &&
                 (!start->born || stat.born == start->born);
    start->born = alive ? stat.born : start->born;
    if (start->obstacle == OBSTACLE_INNER_RUN)
        return false;
    if (alive && start->obstacle && family_uses_cuda_unseen(untraced, start)) {
        struct process_event event = describe(start, true);
        untraced_log(untraced, &event);
        return false;
    }
    if (!last && (alive || clock_now() < start->exec->time + START_DELAY_MAX))
        return true;
    conclude(untraced, start);
    return false;
}

static void add_start(struct untraced *untraced, const struct process_event *exec)
{
    pid_t child = exec->exec.child, key = child ? child : -exec->pid;
    /* The child of posix_spawn() may be quicker than its parent. */
    if (child && process_table_saw_start(untraced->table, child, exec->time))
        return;
    struct start start = {process_event_copy(exec), ABS(key), .due = exec->time + FIRST_LOOK};
    if (!child || exec->pid == getpid())
        examine(untraced, &start);
    g_hash_table_insert(untraced->starts, GINT_TO_POINTER(key), g_memdup2(&start, sizeof start));
}

void untraced_handle_event(struct untraced *untraced, const struct process_event *event)
{
    if (event->kind == PROC_EXEC) {
        add_start(untraced, event);
    } else if (event->kind == PROC_STARTED || event->kind == PROC_EXEC_FAILED) {
        g_hash_table_remove(untraced->starts, GINT_TO_POINTER(event->pid));
    } else if (event->kind == PROC_REAPED) {
        void *child = GINT_TO_POINTER(event->reaped.child);
        struct start *start = g_hash_table_lookup(untraced->starts, child);
        if (start)
            conclude(untraced, start);
        g_hash_table_remove(untraced->starts, child);
    }
}

uint64_t untraced_look(struct untraced *untraced, bool last)
{
    uint64_t now = clock_now(), next = UINT64_MAX;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, untraced->starts);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct start *start = value;
        if (last || start->due <= now) {
            if (!look_at(untraced, start, last)) {
                g_hash_table_iter_remove(&iterator);
                continue;
            }
            start->due = now + CLAMP((now - start->exec->time) / AGE_PER_INTERVAL, FIRST_LOOK,
                                     LOOK_INTERVAL_MAX);
        }
        next = MIN(next, start->due);
    }
    return next;
}
