#include "analyzer/model/process_index.h"

GHashTable *process_index(const struct process *process, index_builder *build)
{
    if (!process->indexes)
        ((struct process *)process)->indexes = arena_table(process->trace->arena, NULL, NULL);
    GHashTable *index = g_hash_table_lookup(process->indexes, build);
    if (!index) {
        index = build(process);
        g_hash_table_insert(process->indexes, build, index);
    }
    return index;
}
