#include "analyzer/read/dumps.h"

#include "analyzer/dump/dump.h"
#include "common/read_file.h"
#include "format/trace_layout.h"

static void release_dump(void *dump)
{
    dump_destroy(dump);
}

/* A process that execs keeps its pid, and the dump ended the last program. */
static GHashTable *processes_by_dump(const struct trace *trace, const char *folder)
{
    GHashTable *processes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    FOR_EACH (struct process, process, trace->processes) {
        g_autofree char *path = g_strdup_printf("%s/%u" DUMP_SUFFIX, folder, process->pid);
        const struct process *other = g_hash_table_lookup(processes, path);
        if (!other || other->last_time <= process->last_time)
            g_hash_table_insert(processes, g_steal_pointer(&path), process);
    }
    return processes;
}

static void read_dump(struct arena *arena, struct process *process, const char *path)
{
    char *problem = NULL;
    struct dump *dump =
        process->dump_requested ? dump_create_running(path, &problem) : dump_create(path, &problem);
    process->dump = arena_adopt(arena, dump, release_dump);
    process->dump_problem = arena_adopt(arena, problem, g_free);
}

void trace_read_dumps(struct trace *trace)
{
    g_autofree char *folder = g_strconcat(trace->path, "/" TRACE_DUMPS, NULL);
    const GPtrArray *paths = list_folder(trace->arena, folder);
    if (!paths->len)
        return;
    g_autoptr(GHashTable) processes = processes_by_dump(trace, folder);
    FOR_EACH (const char, path, paths) {
        struct process *process = g_hash_table_lookup(processes, path);
        if (process)
            read_dump(trace->arena, process, path);
    }
}
