#include "cli/processes/untraced.h"

#include "common/json.h"
#include "common/procfs.h"
#include "format/load_log.h"
#include "format/trace_layout.h"

/* Most programs have reported their start by then. */
#define FIRST_LOOK (4 * MILLISECOND)
#define LOOK_INTERVAL_MAX (2 * SECOND)

enum { GAPS_MAX = 8, WATCHED_MAX = 256, FAMILY_MAX = 64, AGE_PER_INTERVAL = 8 };

/* A program that was started and has not reported in, or a process that changed its user. */
struct start {
    pid_t pid;
    uint64_t time, due, born;
    enum missing_env lack;
    bool new_user;
    char *program, *cwd;
    char *reason; /* once it is known to be untraced */
};

struct untraced {
    const char *pages;
    const struct process_table *process_table;
    GHashTable *starts; /* by id */
    json_t *gaps[2];    /* texts by key; the second has those where CUDA was used */
    uint64_t version;
};

static void start_destroy(void *data)
{
    struct start *start = data;
    g_free(start->program);
    g_free(start->cwd);
    g_free(start->reason);
    g_free(start);
}

struct untraced *untraced_create(const char *pages, const struct process_table *process_table)
{
    struct untraced untraced = {.pages = pages,
                                .process_table = process_table,
                                .starts = g_hash_table_new_full(NULL, NULL, NULL, start_destroy),
                                .gaps = {json_object(), json_object()}};
    return g_memdup2(&untraced, sizeof untraced);
}

void untraced_destroy(struct untraced *untraced)
{
    g_hash_table_destroy(untraced->starts);
    json_decref(untraced->gaps[false]);
    json_decref(untraced->gaps[true]);
    g_free(untraced);
}

void untraced_add_gap(struct untraced *untraced, const char *key, bool cuda, char *text)
{
    json_t *gaps = untraced->gaps[cuda];
    if (!json_object_get(untraced->gaps[true], key) && !json_object_get(gaps, key) &&
        json_object_size(gaps) < GAPS_MAX) {
        json_object_del(untraced->gaps[false], key);
        json_object_set_new_nocheck(gaps, key, json_text(text));
        untraced->version++;
    }
    g_free(text);
}

static void add_start_gap(struct untraced *untraced, const struct start *start, bool cuda)
{
    untraced_add_gap(untraced, start->program, cuda,
                     g_strdup_printf("%s (process %d) %s, so %s", start->program, start->pid,
                                     start->reason,
                                     cuda ? "its use of CUDA was not recorded"
                                          : "any use of CUDA there was not recorded"));
}

static char *find_file(const char *program, const char *cwd)
{
    if (!strchr(program, '/'))
        return g_find_program_in_path(program);
    char *path = g_canonicalize_filename(program, *cwd == '/' ? cwd : "/");
    if (access(path, X_OK) != 0)
        g_clear_pointer(&path, g_free);
    return path;
}

/* False if it is only slow to start. */
static bool judge(struct untraced *untraced, struct start *start)
{
    g_autofree char *file = find_file(start->program, start->cwd);
    struct program program = file ? program_examine(file) : (struct program){0};
    if (start->lack)
        start->reason = g_strdup_printf("was started without %s",
                                        start->lack == LACKS_PAGES ? ENV_PAGES : "LD_PRELOAD");
    else if (program.obstacle)
        start->reason = g_strdup_printf("%s and ignores LD_PRELOAD", program.obstacle);
    else
        return false;
    if (program.uses_cuda || program.interprets || program.privileged)
        add_start_gap(untraced, start, program.uses_cuda);
    if (program.obstacle) {
        /* No preload will remove it. */
        g_autofree char *note = g_strdup_printf("%s/%d" START_SUFFIX, untraced->pages, start->pid);
        unlink(note);
    }
    return true;
}

static bool uses_cuda_unseen(const struct untraced *untraced, const struct start *start, pid_t pid)
{
    if (!start->new_user && process_table_uses_cuda(untraced->process_table, pid))
        return false;
    /* In this order: until its exec, a child has the parent's variables and mappings. */
    bool has_pages = procfs_has_variable(pid, ENV_PAGES, NULL);
    struct mappings mappings = procfs_mappings(pid);
    if (!mappings.driver || mappings.page || (has_pages && mappings.preload && !start->new_user))
        return false;
    /* It loads the driver only to ask for its version. */
    g_autofree char *name = procfs_name(pid);
    return strcmp(name, "nvidia-smi") != 0;
}

/* False once there is no more to learn. */
static bool look_at(struct untraced *untraced, struct start *start)
{
    if (!start->reason &&
        (process_table_saw_start(untraced->process_table, start->pid, start->time) ||
         !judge(untraced, start)))
        return false;
    struct process_stat stat;
    if (!procfs_stat(start->pid, &stat) || stat.ended || (start->born && stat.born != start->born))
        return false;
    start->born = stat.born;
    g_autoptr(GArray) family = g_array_new(false, false, sizeof(pid_t));
    g_array_append_val(family, start->pid);
    for (guint i = 0; i < MIN(family->len, FAMILY_MAX); i++) {
        pid_t pid = g_array_index(family, pid_t, i);
        if (uses_cuda_unseen(untraced, start, pid)) {
            add_start_gap(untraced, start, true);
            return false;
        }
        if (!process_table_uses_cuda(untraced->process_table, pid))
            procfs_add_children(pid, family);
    }
    return true;
}

static struct start *add_start(struct untraced *untraced, pid_t pid,
                               const struct process_event *event, const char *program,
                               const char *cwd)
{
    struct start start = {.pid = pid,
                          .time = event->time,
                          .due = event->time + FIRST_LOOK,
                          .program = g_strdup(program),
                          .cwd = g_strdup(cwd)};
    struct start *kept = g_memdup2(&start, sizeof start);
    g_hash_table_insert(untraced->starts, GINT_TO_POINTER(pid), kept);
    return kept;
}

/* Under root, each cutrace runs its daemon as another user. */
static bool is_inner_daemon(const struct process_event *event)
{
    return g_str_has_prefix(event->name, "cutrace");
}

static bool names_cuda_program(const char *lines, const char *cwd)
{
    g_auto(GStrv) words = g_strsplit(lines, "\n", 0);
    for (char **word = words; *word; word++) {
        g_autofree char *file = **word && **word != '-' ? find_file(*word, cwd) : NULL;
        if (file && g_file_test(file, G_FILE_TEST_IS_REGULAR) && program_examine(file).uses_cuda)
            return true;
    }
    return false;
}

static void hear_new_user(struct untraced *untraced, const struct process_event *event,
                          const char *text)
{
    struct start *start = add_start(untraced, event->pid, event, event->name, "");
    start->new_user = true;
    start->reason = g_strdup_printf("became user %u", (unsigned)event->value);
    /* A process with the driver still reports for itself. A program that it runs cannot. */
    bool cuda = names_cuda_program(text, text + strlen(text) + 1);
    if (cuda || !event->other)
        add_start_gap(untraced, start, cuda);
}

void untraced_hear(struct untraced *untraced, const struct process_event *event, const char *text)
{
    if (event->kind == PROC_EXEC && event->value == LACKS_OUR_PAGES) {
        untraced_add_gap(untraced, text, true,
                         g_strdup_printf("an inner cutrace took over the recording of %s (process "
                                         "%d), so its use of CUDA is only in that one's report",
                                         text, event->other));
    } else if (event->kind == PROC_EXEC) {
        add_start(untraced, event->other, event, text, text + strlen(text) + 1)->lack =
            event->value;
    } else if (event->kind == PROC_NEW_USER && !is_inner_daemon(event)) {
        hear_new_user(untraced, event, text);
    } else if (event->kind == PROC_STARTED || event->kind == PROC_EXEC_FAILED) {
        g_hash_table_remove(untraced->starts, GINT_TO_POINTER(event->pid));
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
            if (!look_at(untraced, start) || g_hash_table_size(untraced->starts) > WATCHED_MAX) {
                g_hash_table_iter_remove(&iterator);
                continue;
            }
            start->due =
                now + CLAMP((now - start->time) / AGE_PER_INTERVAL, FIRST_LOOK, LOOK_INTERVAL_MAX);
        }
        next = MIN(next, start->due);
    }
    return next;
}

uint64_t untraced_version(const struct untraced *untraced)
{
    return untraced->version;
}

json_t *untraced_gaps(const struct untraced *untraced)
{
    json_t *list = json_array(), *text;
    const char *key;
    for (int cuda = 1; cuda >= 0; cuda--) {
        json_object_foreach(untraced->gaps[cuda], key, text)
        {
            json_array_append_new(list, json_pack("{sOsb}", "text", text, "cuda", cuda));
        }
    }
    return list;
}
