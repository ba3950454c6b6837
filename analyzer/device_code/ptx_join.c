#include "analyzer/device_code/ptx_join.h"

#include "common/sorted.h"

enum { LINES_BACK_MAX = 32 };

struct join {
    struct arena *arena;
    struct kernel_code *code;
    GPtrArray *rows;          /* struct source_line, by address */
    GHashTable *ptx_accesses; /* by PTX line */
    GHashTable *first_rows;   /* by PTX line */
};

static int by_address(const void *left, const void *right)
{
    const struct source_line *a = *(void *const *)left, *b = *(void *const *)right;
    return (a->address > b->address) - (a->address < b->address);
}

/* The number of rows that start at or before the address. */
static guint rows_up_to(const struct join *join, uint64_t address)
{
    return COUNT_LEADING(join->rows->len, i,
                         ((const struct source_line *)join->rows->pdata[i])->address <= address);
}

static const struct source_line *row_at(const struct join *join, uint64_t address)
{
    guint count = rows_up_to(join, address);
    const struct source_line *row = count ? join->rows->pdata[count - 1] : NULL;
    return row && address < row->end ? row : NULL;
}

static struct code_access *access_on(const struct join *join, uint32_t line)
{
    return g_hash_table_lookup(join->ptx_accesses, GUINT_TO_POINTER(line));
}

/* Unoptimised machine code hides where an address comes from, and its PTX does not. */
static void refine_origins(const struct join *join)
{
    FOR_EACH (struct code_access, access, join->code->accesses) {
        if (access->space > SPACE_GENERIC ||
            ((access->origins & ~ORIGIN_DATA) && !(access->origins & ORIGIN_ANY)))
            continue;
        const struct source_line *row = row_at(join, access->address);
        const struct code_access *same = row ? access_on(join, row->number) : NULL;
        if (same && same->action == access->action)
            access->origins = same->origins;
    }
}

/*
 * One PTX instruction may become several, in several places, and the access is any of them. One
 * that became none may have been merged with another, so it stays, without a place.
 */
static void take_from_ptx(const struct join *join, const struct ptx_kernel *ptx)
{
    struct kernel_code *code = join->code;
    FOR_EACH (const struct source_line, row, join->rows) {
        const struct code_access *access = access_on(join, row->number);
        if (!access)
            continue;
        struct code_access *copy = arena_copy(join->arena, access, sizeof *access);
        copy->address = row->address;
        copy->size = (uint32_t)(row->end - row->address);
        copy->place = kernel_code_place(code, row->address);
        g_ptr_array_add(code->accesses, copy);
    }
    FOR_EACH (struct code_access, access, ptx->accesses) {
        if (!g_hash_table_contains(join->first_rows, GSIZE_TO_POINTER(access->address)))
            g_ptr_array_add(code->accesses, access);
        access->address = CODE_NO_ADDRESS;
    }
    code->has_all_accesses &= ptx->has_all_accesses;
}

static const struct code_place *outermost(const struct code_place *place)
{
    while (place && place->caller)
        place = place->caller;
    return place;
}

/* The kernel's line that computes the address: that of the PTX just ahead of the access. */
static const struct code_place *line_ahead(const struct join *join, uint32_t ptx_line)
{
    for (uint32_t back = 1; back <= LINES_BACK_MAX && !access_on(join, ptx_line - back); back++) {
        const struct source_line *row =
            g_hash_table_lookup(join->first_rows, GUINT_TO_POINTER(ptx_line - back));
        if (row)
            return outermost(kernel_code_place(join->code, row->address));
    }
    return NULL;
}

static const struct code_place *with_outermost(struct arena *arena, const struct code_place *place,
                                               const struct code_place *last)
{
    const struct code_place *first = last, **link = &first;
    for (; place->caller; place = place->caller) {
        struct code_place *copy = arena_copy(arena, place, sizeof *place);
        copy->caller = last;
        *link = copy;
        link = &copy->caller;
    }
    return first;
}

/*
 * The assembler starts no new row when the innermost line stays the same. So atomicAdd() or __ldg()
 * on neighbouring lines can all get the first one's line. Each such access is listed again, with
 * the line that it more likely has.
 */
static void add_hidden_lines(const struct join *join)
{
    GPtrArray *accesses = join->code->accesses;
    for (guint i = 0, count = accesses->len; i < count; i++) {
        const struct code_access *access = accesses->pdata[i];
        const struct source_line *row = row_at(join, access->address);
        if (!row || !access->place || !access->place->caller ||
            kernel_code_place(join->code, row->address - 1) != access->place)
            continue;
        const struct code_place *ahead = line_ahead(join, row->number);
        if (!ahead || ahead->line == outermost(access->place)->line)
            continue;
        struct code_access *again = arena_copy(join->arena, access, sizeof *access);
        again->place = with_outermost(join->arena, access->place, ahead);
        g_ptr_array_add(accesses, again);
    }
}

void ptx_join(struct arena *arena, const struct ptx_kernel *ptx, const GPtrArray *ptx_lines,
              bool is_listed, struct kernel_code *code)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_copy((GPtrArray *)ptx_lines, NULL, NULL);
    g_autoptr(GHashTable) accesses = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) first_rows = g_hash_table_new(NULL, NULL);
    g_ptr_array_sort(rows, by_address);
    FOR_EACH (struct code_access, access, ptx->accesses)
        g_hash_table_insert(accesses, GSIZE_TO_POINTER(access->address), access);
    FOR_EACH (struct source_line, row, rows)
        if (!g_hash_table_contains(first_rows, GUINT_TO_POINTER(row->number)))
            g_hash_table_insert(first_rows, GUINT_TO_POINTER(row->number), row);

    struct join join = {arena, code, rows, accesses, first_rows};
    if (is_listed)
        refine_origins(&join);
    else
        take_from_ptx(&join, ptx);
    add_hidden_lines(&join);
}
