#include "analyzer/libraries/load_log.h"

GPtrArray *load_logs_find(struct arena *arena, const GPtrArray *events)
{
    GPtrArray *load_logs = arena_list(arena);
    g_autoptr(GHashTable) current = g_hash_table_new(NULL, NULL);
    FOR_EACH (struct process_event, event, events) {
        void *pid = GINT_TO_POINTER(event->pid);
        struct load_log *load_log = g_hash_table_lookup(current, pid);
        /* The files of a program under another root are not where its paths say. */
        if (event->kind == PROC_PROGRAM ||
            (event->kind == PROC_NOT_STARTED && !*event->requester)) {
            load_log = ARENA_NEW(arena, struct load_log);
            *load_log = (struct load_log){.program = event, .events = arena_list(arena)};
            g_ptr_array_add(load_log->events, event);
            g_ptr_array_add(load_logs, load_log);
            if (event->kind == PROC_PROGRAM)
                g_hash_table_insert(current, pid, load_log);
        } else if (event->kind == PROC_USES_CUDA) {
            g_hash_table_remove(current, pid);
        } else if (load_log && event->kind == PROC_EXITING) {
            g_ptr_array_add(load_log->events, event);
            load_log->end = event;
        } else if (load_log && event->kind >= PROC_DLOPEN && event->kind <= PROC_DLSYM_FAILED) {
            g_ptr_array_add(load_log->events, event);
        }
    }
    return load_logs;
}

uint64_t latest_program_start(const GPtrArray *events)
{
    uint64_t time = 0;
    FOR_EACH (const struct process_event, event, events)
        if (event->kind == PROC_STARTED)
            time = MAX(time, event->time);
    return time;
}
