#include "cli/processes/process_tree.h"

#include "common/procfs.h"

#include <glib.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS_MAX = 16 };
/* Of /proc/PID/stat, counted from the one after the name. */
enum { FIELD_STATE = 0, FIELD_PARENT = 1, FIELD_STARTED = 19 };

struct status {
    guint64 started;
    pid_t pid, parent;
    char state; /* 0 if there is no such process */
};

static struct status status_of(pid_t pid)
{
    g_autofree char *line = procfs_read(pid, "stat", NULL);
    const char *rest = g_strrstr(line, ") ");
    g_auto(GStrv) fields = g_strsplit(rest ? rest + 2 : "", " ", FIELD_STARTED + 2);
    if (g_strv_length(fields) <= FIELD_STARTED)
        return (struct status){0};
    return (struct status){g_ascii_strtoull(fields[FIELD_STARTED], NULL, 10), pid,
                           (pid_t)strtol(fields[FIELD_PARENT], NULL, 10), *fields[FIELD_STATE]};
}

bool process_is_stopped(pid_t pid)
{
    return g_ascii_toupper(status_of(pid).state) == 'T';
}

bool process_maps_file(pid_t pid, const char *name)
{
    g_autofree char *maps = procfs_read(pid, "maps", NULL);
    return strstr(maps, name);
}

struct process_tree {
    GArray *members; /* struct status */
};

struct process_tree *process_tree_create(void)
{
    struct process_tree *tree = g_new(struct process_tree, 1);
    tree->members = g_array_new(FALSE, FALSE, sizeof(struct status));
    return tree;
}

void process_tree_destroy(struct process_tree *tree)
{
    g_array_unref(tree->members);
    g_free(tree);
}

static struct status member_at(const struct process_tree *tree, guint i)
{
    return g_array_index(tree->members, struct status, i);
}

static bool still_exists(struct status member)
{
    struct status now = status_of(member.pid);
    return now.state && now.started == member.started;
}

static void add(struct process_tree *tree, struct status status)
{
    for (guint i = 0; i < tree->members->len; i++)
        if (member_at(tree, i).pid == status.pid && member_at(tree, i).started == status.started)
            return;
    if (status.state)
        g_array_append_val(tree->members, status);
}

void process_tree_add(struct process_tree *tree, pid_t pid)
{
    add(tree, status_of(pid));
}

void process_tree_extend(struct process_tree *tree)
{
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(struct status));
    g_autoptr(GDir) folder = g_dir_open("/proc", 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        if (g_ascii_isdigit(*name)) {
            struct status status = status_of((pid_t)strtol(name, NULL, 10));
            g_array_append_val(all, status);
        }
    }
    for (guint i = 0; i < tree->members->len; i++) {
        if (!still_exists(member_at(tree, i)))
            continue;
        for (guint j = 0; j < all->len; j++)
            if (g_array_index(all, struct status, j).parent == member_at(tree, i).pid)
                add(tree, g_array_index(all, struct status, j));
    }
}

static void signal_members(const struct process_tree *tree, guint from, int signal)
{
    for (guint i = from; i < tree->members->len; i++)
        if (still_exists(member_at(tree, i)))
            kill(member_at(tree, i).pid, signal);
}

/* A member that is stopped first cannot start a child that the list would miss. */
void process_tree_kill(struct process_tree *tree)
{
    for (guint stopped = 0, round = 0; stopped < tree->members->len && round < ROUNDS_MAX;
         round++) {
        signal_members(tree, stopped, SIGSTOP);
        stopped = tree->members->len;
        process_tree_extend(tree);
    }
    signal_members(tree, 0, SIGKILL);
}
