#include "analyzer/read/dumps.h"

#include "analyzer/dump/dump.h"
#include "common/read_file.h"
#include "common/text.h"
#include "format/api.h"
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

static bool saw_its_end(const struct process *process)
{
    FOR_EACH (const struct snapshot, snapshot, process->snapshots)
        if (snapshot->event->reason == SNAPSHOT_ABORT || api_error_is_sticky(snapshot->event->code))
            return true;
    return false;
}

static void read_dump(struct trace *trace, struct process *process, const char *path)
{
    char *problem = NULL;
    struct dump *dump = dump_create(path, &problem);
    if (dump) {
        /* --hang-kill can ask while the driver is already at work on a fault's dump. */
        process->dump_requested = false;
    } else if (process->dump_requested) {
        g_clear_pointer(&problem, g_free);
        dump = dump_create_running(path, &problem);
    } else if (!saw_its_end(process)) {
        trace_add_gap(trace, GAP_STATE, "process %u may have had a fault, but %s", process->pid,
                      problem);
    }
    process->dump = arena_adopt(trace->arena, dump, release_dump);
    process->dump_problem = arena_adopt(trace->arena, problem, g_free);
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
            read_dump(trace, process, path);
        else if (g_str_has_suffix(path, DUMP_SUFFIX))
            trace_add_gap(trace, GAP_STATE, "the GPU core dump %s is of no recorded process",
                          file_name(path));
    }
}
