#include "cli/processes/process_tree.h"

#include "common/procfs.h"

#include <glib.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS_MAX = 16 };

bool process_is_stopped(pid_t pid)
{
    struct process_stat stat;
    return process_stat_of(pid, &stat) && stat.stopped;
}

bool process_maps_file(pid_t pid, const char *name)
{
    g_autofree char *maps = procfs_read(pid, "maps", NULL);
    return strstr(maps, name);
}

struct process_tree {
    GArray *members; /* struct process_stat */
};

struct process_tree *process_tree_create(void)
{
    struct process_tree *tree = g_new(struct process_tree, 1);
    tree->members = g_array_new(FALSE, FALSE, sizeof(struct process_stat));
    return tree;
}

void process_tree_destroy(struct process_tree *tree)
{
    g_array_unref(tree->members);
    g_free(tree);
}

static struct process_stat member_at(const struct process_tree *tree, guint i)
{
    return g_array_index(tree->members, struct process_stat, i);
}

static bool still_exists(struct process_stat member)
{
    struct process_stat now;
    return process_stat_of(member.pid, &now) && now.born == member.born;
}

static void add(struct process_tree *tree, struct process_stat stat)
{
    for (guint i = 0; i < tree->members->len; i++)
        if (member_at(tree, i).pid == stat.pid && member_at(tree, i).born == stat.born)
            return;
    g_array_append_val(tree->members, stat);
}

void process_tree_add(struct process_tree *tree, pid_t pid)
{
    struct process_stat stat;
    if (process_stat_of(pid, &stat))
        add(tree, stat);
}

void process_tree_extend(struct process_tree *tree)
{
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(struct process_stat));
    g_autoptr(GDir) folder = g_dir_open("/proc", 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        struct process_stat stat;
        if (g_ascii_isdigit(*name) && process_stat_of((pid_t)strtol(name, NULL, 10), &stat))
            g_array_append_val(all, stat);
    }
    for (guint i = 0; i < tree->members->len; i++) {
        if (!still_exists(member_at(tree, i)))
            continue;
        for (guint j = 0; j < all->len; j++)
            if (g_array_index(all, struct process_stat, j).parent == member_at(tree, i).pid)
                add(tree, g_array_index(all, struct process_stat, j));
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
