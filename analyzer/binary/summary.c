/* Counts images and their entries into groups and holdings. */
#include <stdlib.h>

#include "analyzer/binary/scan.h"

static uint64_t code_rank(const struct code *code)
{
    return (uint64_t)code->kind << 48 | (uint64_t)code->arch << 32 | (uint64_t)code->suffix << 16 |
           code->ptx_version;
}

static uint64_t target_summary_rank(enum role role, const struct code *code)
{
    return (uint64_t)role << 56 | code_rank(code);
}

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int compare_codes(const void *a, const void *b)
{
    return compare(code_rank(a), code_rank(b));
}

static int compare_target_summaries(const void *left, const void *right)
{
    const struct target_summary *a = *(struct target_summary *const *)left,
                                *b = *(struct target_summary *const *)right;
    return compare(target_summary_rank(a->role, &a->code), target_summary_rank(b->role, &b->code));
}

void summary_init(struct scan *scan)
{
    scan->entries = g_array_new(false, false, sizeof(struct image_entry));
    scan->groups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    scan->target_summaries = g_hash_table_new(NULL, NULL);
}

void summary_deinit(struct scan *scan)
{
    g_ptr_array_sort(scan->binary->target_summaries, compare_target_summaries);
    g_array_unref(scan->entries);
    g_hash_table_unref(scan->groups);
    g_hash_table_unref(scan->target_summaries);
}

static bool gather(const struct image_entry *entry, void *context)
{
    struct scan *scan = context;
    g_array_append_vals(scan->entries, entry, 1);
    return !entry->known || image_codes_add(&scan->codes, entry->code);
}

struct image_walk summary_walk(struct scan *scan, const struct bytes *bytes)
{
    g_array_set_size(scan->entries, 0);
    scan->codes.count = 0;
    return (struct image_walk){
        .source = &bytes->source, .limit = bytes->size, .visit = gather, .context = scan};
}

static struct target_summary *target_summary_of(struct scan *scan, enum role role,
                                                const struct code *code)
{
    void *key = GSIZE_TO_POINTER(target_summary_rank(role, code));
    struct target_summary *target_summary = g_hash_table_lookup(scan->target_summaries, key);
    if (!target_summary) {
        target_summary = g_new(struct target_summary, 1);
        *target_summary = (struct target_summary){.role = role, .code = *code};
        g_hash_table_insert(scan->target_summaries, key, target_summary);
        g_ptr_array_add(scan->binary->target_summaries, target_summary);
    }
    return target_summary;
}

static struct group *group_of(struct scan *scan, enum role role, bool unread, uint64_t offset)
{
    char codes[IMAGE_TEXT_SIZE];
    qsort(scan->codes.codes, scan->codes.count, sizeof(struct code), compare_codes);
    image_codes_format(&scan->codes, codes);
    g_autofree char *key = g_strdup_printf("%d %d %s", role, unread, codes);
    struct group *group = g_hash_table_lookup(scan->groups, key);
    if (!group) {
        group = g_new(struct group, 1);
        *group = (struct group){.role = role,
                                .codes = scan->codes,
                                .unread = unread,
                                .member = g_strdup(scan->member),
                                .offset = offset};
        g_hash_table_insert(scan->groups, g_steal_pointer(&key), group);
        g_ptr_array_add(scan->binary->groups, group);
    }
    return group;
}

void summary_image(struct scan *scan, enum role role, uint64_t offset)
{
    if (scan->entries->len == 0)
        return;
    uint64_t unread = 0;
    for (unsigned i = 0; i < scan->entries->len; i++) {
        const struct image_entry *entry = &g_array_index(scan->entries, struct image_entry, i);
        if (!entry->known) {
            unread++;
            continue;
        }
        struct target_summary *target_summary = target_summary_of(scan, role, &entry->code);
        target_summary->entries++;
        /* Entries that were compressed together each count for their share. */
        target_summary->bytes += entry->part_size
                                     ? (uint64_t)((double)entry->size * (double)entry->part_size /
                                                  (double)entry->unpacked_size)
                                     : entry->size;
        target_summary->by_compression[entry->compression]++;
    }
    for (unsigned i = 0; i < scan->codes.count; i++)
        target_summary_of(scan, role, &scan->codes.codes[i])->images++;
    group_of(scan, role, unread > 0, offset)->images++;
    scan->binary->by_role[role]++;
    scan->binary->unread_entries += unread;
}
