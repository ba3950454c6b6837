#include "analyzer/findings/merge.h"

#include "analyzer/model/job.h"

/* What a finding's lists already hold. */
struct merger {
    struct finding *first;
    GHashTable *processes, *tests, *victims;
};

static int compare_findings(const void *left, const void *right)
{
    const struct finding *a = *(void *const *)left, *b = *(void *const *)right;
    if (a->severity != b->severity)
        return a->severity < b->severity ? -1 : 1;
    if (a->incidental != b->incidental)
        return a->incidental ? 1 : -1;
    uint64_t x = job_time(a->process->trace, a->time), y = job_time(b->process->trace, b->time);
    return (x > y) - (x < y);
}

static GHashTable *set_of(struct arena *arena, const GPtrArray *list, GHashFunc hash,
                          GEqualFunc equal)
{
    GHashTable *set = arena_table(arena, hash, equal);
    FOR_EACH (void, item, list)
        g_hash_table_add(set, item);
    return set;
}

static void unite(GPtrArray *list, GHashTable *members, const GPtrArray *more)
{
    FOR_EACH (void, item, more)
        if (g_hash_table_add(members, item))
            g_ptr_array_add(list, item);
}

static uint64_t unnamed_victims(const struct finding *finding)
{
    return finding->victim_count - MIN(finding->victim_count, finding->victims->len);
}

static void absorb(struct arena *scratch, struct merger *merger, const struct finding *other)
{
    struct finding *first = merger->first;
    if (!merger->processes) {
        merger->processes = set_of(scratch, first->processes, NULL, NULL);
        merger->tests = set_of(scratch, first->tests, g_str_hash, g_str_equal);
        merger->victims = set_of(scratch, first->victims, g_str_hash, g_str_equal);
    }
    uint64_t unnamed = unnamed_victims(first) + unnamed_victims(other);
    first->count += other->count;
    first->follow_on += other->follow_on;
    first->may_hide_error |= other->may_hide_error;
    unite(first->processes, merger->processes, other->processes);
    unite(first->tests, merger->tests, other->tests);
    unite(first->victims, merger->victims, other->victims);
    first->victim_count = first->victims->len + unnamed;
}

GPtrArray *findings_merge(struct arena *arena, GPtrArray *findings)
{
    g_ptr_array_sort(findings, compare_findings);
    struct arena *scratch = arena_create();
    GHashTable *mergers = arena_table(scratch, g_str_hash, g_str_equal);
    GPtrArray *merged = arena_list(arena);
    FOR_EACH (struct finding, finding, findings) {
        struct merger *merger = g_hash_table_lookup(mergers, finding->fingerprint);
        if (merger) {
            absorb(scratch, merger, finding);
            continue;
        }
        merger = ARENA_NEW(scratch, struct merger);
        merger->first = finding;
        g_hash_table_insert(mergers, (void *)finding->fingerprint, merger);
        g_ptr_array_add(merged, finding);
    }
    arena_destroy(scratch);
    return merged;
}
