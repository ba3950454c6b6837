/* The archive holds dumps from an H200, less the driver's own cubins, and their kernels' sources.
 */
#include "analyzer/dump/dump.h"
#include "analyzer/dump/tables.h"
#include "tests/unit/fake_trace.h"
#include "tests/unit/run_program.h"

#include <glib/gstdio.h>

#define ARCHIVE "tests/fixtures/dumps.tar.xz"

enum { WHOLE_WARP = 32, WILD_LOAD_OFFSET = 0xf0 };

static char *folder;

/* A dump's bytes, to be edited and then read. */
static struct {
    uint8_t *data;
    size_t size;
    struct dump *dump;
    char *error;
} file;

static int unpack(void **state G_GNUC_UNUSED)
{
    folder = g_dir_make_tmp("dump_test.XXXXXX", NULL);
    return !folder || !run((const char *[]){"tar", "-xf", ARCHIVE, "-C", folder, NULL});
}

static int clean_up(void **state G_GNUC_UNUSED)
{
    dump_destroy(file.dump);
    g_free(file.error);
    g_free(file.data);
    return !run((const char *[]){"rm", "-r", folder, NULL});
}

static void load(const char *name)
{
    g_autofree char *path = g_strdup_printf("%s/%s.core", folder, name);
    g_free(file.data);
    assert_true(g_file_get_contents(path, (char **)&file.data, &file.size, NULL));
}

static const struct dump *read_path(const char *path)
{
    dump_destroy(file.dump);
    g_clear_pointer(&file.error, g_free);
    file.dump = dump_create(path, &file.error);
    assert_true(!file.dump != !file.error);
    return file.dump;
}

static const struct dump *try_reading(void)
{
    g_autofree char *path = g_build_filename(folder, "edited", NULL);
    g_unlink(path);
    assert_true(g_file_set_contents_full(path, (char *)file.data, (gssize)file.size,
                                         G_FILE_SET_CONTENTS_NONE, 0600, NULL));
    return read_path(path);
}

static const struct dump *read_back(void)
{
    if (!try_reading())
        fail_msg("%s", file.error);
    return file.dump;
}

static uint64_t get(size_t at, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, file.data + at, size);
    return value;
}

static void put(size_t at, uint64_t value, size_t size)
{
    memcpy(file.data + at, &value, size);
}

/* A section header's place in the file, and its fields. They are not aligned. */
#define GET(header, field)                                                                         \
    get((header) + offsetof(Elf64_Shdr, field), sizeof((Elf64_Shdr){0}.field))
#define PUT(header, field, value)                                                                  \
    put((header) + offsetof(Elf64_Shdr, field), value, sizeof((Elf64_Shdr){0}.field))

/* The header of the next section of a type, or 0. */
static size_t next_table(size_t header, enum table type, bool even_empty)
{
    header = header ? header + sizeof(Elf64_Shdr) : get(offsetof(Elf64_Ehdr, e_shoff), 8);
    size_t end = get(offsetof(Elf64_Ehdr, e_shoff), 8) +
                 get(offsetof(Elf64_Ehdr, e_shnum), 2) * sizeof(Elf64_Shdr);
    for (; header < end; header += sizeof(Elf64_Shdr))
        if (GET(header, sh_type) == SHT_LOUSER + type && (even_empty || GET(header, sh_size)))
            return header;
    return 0;
}

#define EACH_TABLE(header, type)                                                                   \
    for (size_t header = 0; (header = next_table(header, type, false));)

static size_t first_row(enum table type)
{
    return GET(next_table(0, type, false), sh_offset);
}

static void set_column(enum table type, size_t field, uint64_t value, size_t size)
{
    EACH_TABLE(header, type)
    {
        for (size_t row = 0; row < GET(header, sh_size); row += GET(header, sh_entsize))
            put(GET(header, sh_offset) + row + field, value, size);
    }
}

static void shorten_rows(enum table type, size_t size)
{
    EACH_TABLE(header, type)
    {
        uint8_t *rows = file.data + GET(header, sh_offset);
        size_t old = GET(header, sh_entsize), count = GET(header, sh_size) / old;
        for (size_t i = 0; i < count; i++)
            memmove(rows + i * size, rows + i * old, size);
        PUT(header, sh_entsize, size);
        PUT(header, sh_size, count * size);
    }
}

/* Puts another text of the same length wherever this one occurs. */
static void replace(const char *old, const char *new)
{
    size_t size = strlen(old);
    assert_int_equal(size, strlen(new));
    for (uint8_t *at; (at = memmem(file.data, file.size, old, size));)
        memcpy(at, new, size); /* NOLINT(bugprone-not-null-terminated-result) */
}

static void assert_at_mark(const struct dump_frame *frame, const char *source, const char *mark)
{
    g_autofree char *path = g_build_filename(folder, source, NULL);
    g_autofree char *comment = g_strdup_printf("// line: fault-%s", mark);
    g_autofree char *recorded = g_build_filename("/src/trace/kernels", source, NULL);
    g_autofree char *text = NULL;
    assert_true(g_file_get_contents(path, &text, NULL, NULL));
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    assert_non_null(frame);
    assert_string_equal(frame->file, recorded);
    assert_in_range(frame->line, 1, g_strv_length(lines));
    assert_contains(lines[frame->line - 1], comment);
}

static void names_the_marked_line_of_every_kind(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *name, *source, *mark, *kernel;
        int result;
        unsigned offset, suspects, block, thread;
    } cases[] = {
        {"load", "faults.cu", "load", "_Z9wild_loadPfl", 700, WILD_LOAD_OFFSET, WHOLE_WARP, 0, 0},
        {"store", "faults.cu", "store", "_Z10wild_storePfl", 700, 0xd0, 0, 0, 0},
        {"assert", "faults.cu", "assert", "_Z13failed_assertPfl", 710, 0x1b0, 1, 0, 77},
        {"trap", "faults.cu", "trap", "_Z7trappedPfl", 719, 0x60, 1, 0, 32},
        {"misaligned", "faults.cu", "misaligned", "_Z10misalignedPfl", 716, 0xc0, WHOLE_WARP, 0, 0},
        {"shared", "faults.cu", "shared", "_Z14shared_overrunPfl", 700, 0x110, WHOLE_WARP, 4, 64},
        {"busy", "faults.cu", "load", "_Z9wild_loadPfl", 700, WILD_LOAD_OFFSET, WHOLE_WARP, 7, 64},
        {"graph", "causes.cu", "data", "_Z7look_upPfPKl", 700, 0x100, WHOLE_WARP, 4, 64},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        load(cases[i].name);
        const struct dump *dump = read_back();
        assert_string_equal(dump->kernel, cases[i].kernel);
        assert_null(dump->function);
        assert_int_equal(dump->result, cases[i].result);
        assert_int_equal(dump->offset, cases[i].offset);
        assert_false(dump->approximate);
        assert_at_mark(dump->user_frame, cases[i].source, cases[i].mark);
        assert_int_equal(dump->suspect_threads, cases[i].suspects);
        assert_int_equal(dump->block.known, cases[i].suspects > 0);
        assert_int_equal(dump->thread.known, cases[i].suspects > 0);
        assert_int_equal(dump->block.x, cases[i].block);
        assert_int_equal(dump->thread.x, cases[i].thread);
        assert_int_equal(dump->grid_size.x, 8);
        assert_int_equal(dump->block_size.x, 128);
    }
}

static void takes_the_faulting_grid_and_not_its_neighbour(void **state G_GNUC_UNUSED)
{
    const int64_t wild = -(INT64_C(1) << 38);
    for (int exited = 0; exited <= 1; exited++) {
        load("busy");
        if (exited) {
            set_column(TABLE_LANES, LANE_EXCEPTION, 0, 4);
            set_column(TABLE_WARPS, WARP_HAS_ERROR_PC, 0, 4);
        }
        const struct dump *dump = read_back();
        assert_string_equal(dump->device_name, "NVIDIA H200");
        assert_int_equal(dump->block.known, !exited);
        assert_int_equal(dump->grid_id, 129);
        assert_int_equal(dump->parameters_size, 16);
        assert_memory_equal(dump->parameters + 8, &wild, sizeof wild);
    }
}

static void picks_no_grid_when_two_run_the_exited_warps_kernel(void **state G_GNUC_UNUSED)
{
    load("busy");
    set_column(TABLE_LANES, LANE_EXCEPTION, 0, 4);
    set_column(TABLE_WARPS, WARP_HAS_ERROR_PC, 0, 4);
    size_t second = first_row(TABLE_GRIDS) + GET(next_table(0, TABLE_GRIDS, false), sh_entsize);
    set_column(TABLE_GRIDS, GRID_ENTRY, get(second + GRID_ENTRY, 8), 8);
    assert_false(read_back()->grid_known);
    assert_null(file.dump->parameters);
    assert_string_equal(file.dump->kernel, "_Z9wild_loadPfl");
}

static void follows_inlining_out_to_the_users_line(void **state G_GNUC_UNUSED)
{
    load("store");
    set_column(TABLE_SMS, SM_ERROR_PC, get(first_row(TABLE_GRIDS) + GRID_ENTRY, 8) + 0x10, 8);
    replace("/src/trace/./kernels", "/usr/include/library");
    const struct dump *dump = read_back();
    assert_int_equal(dump->frames->len, 2);
    const struct dump_frame *inner = dump->frames->pdata[0];
    assert_string_equal(inner->file, "/usr/include/library/common.cuh");
    assert_contains(inner->function, "thread_index");
    assert_true(inner->inlined);
    assert_ptr_equal(dump->user_frame, dump->frames->pdata[1]);
    assert_at_mark(dump->user_frame, "faults.cu", "store");
    assert_string_equal(dump->user_frame->function, dump->kernel);
}

/* The lane is moved into report_done, as if the line of the assert had called that. */
static void follows_device_calls(void **state G_GNUC_UNUSED)
{
    enum { ROW = 24, REPORT_DONE_BEFORE_ENTRY = 0xa00 };
    load("assert");
    size_t lane = first_row(TABLE_LANES), row = file.size;
    size_t callers = next_table(0, TABLE_CALLERS, true);
    file.data = g_realloc(file.data, file.size += ROW);
    memset(file.data + row, 0, ROW);
    put(row + CALLER_RETURN_PC, get(lane + LANE_PC, 8), 8);
    PUT(callers, sh_offset, row);
    PUT(callers, sh_size, ROW);
    uint64_t entry = get(first_row(TABLE_GRIDS) + GRID_ENTRY, 8);
    put(lane + LANE_PC, entry - REPORT_DONE_BEFORE_ENTRY + 0x30, 8);

    const struct dump *dump = read_back();
    assert_string_equal(dump->kernel, "_Z13failed_assertPfl");
    assert_string_equal(dump->function, "_Z11report_doneiPVi");
    assert_int_equal(dump->offset, 0x20);
    assert_int_equal(dump->frames->len, 2);
    assert_at_mark(dump->frames->pdata[1], "faults.cu", "assert");
}

static void gives_the_offset_without_line_info(void **state G_GNUC_UNUSED)
{
    load("load");
    replace(".debug_line", ".other_name");
    assert_int_equal(read_back()->offset, WILD_LOAD_OFFSET);
    assert_int_equal(file.dump->frames->len, 0);
    assert_null(file.dump->user_frame);
}

static void reads_the_short_rows_of_older_drivers(void **state G_GNUC_UNUSED)
{
    load("load");
    shorten_rows(TABLE_SMS, 8);
    shorten_rows(TABLE_GRIDS, 104);
    shorten_rows(TABLE_BLOCKS, 24);
    shorten_rows(TABLE_WARPS, 32);
    shorten_rows(TABLE_LANES, 48);
    assert_at_mark(read_back()->user_frame, "faults.cu", "load");
    assert_false(file.dump->approximate);
    assert_int_equal(file.dump->block_size.x, 128);

    set_column(TABLE_WARPS, WARP_HAS_ERROR_PC, 0, 4);
    assert_true(read_back()->approximate);
}

static void guesses_no_result_for_an_unknown_exception(void **state G_GNUC_UNUSED)
{
    load("store");
    set_column(TABLE_SMS, SM_EXCEPTION, UINT32_MAX, 4);
    assert_int_equal(read_back()->result, 0);
    assert_string_equal(file.dump->exception, "unknown exception");
}

static void says_what_is_wrong_with_a_file(void **state G_GNUC_UNUSED)
{
    assert_null(read_path("missing.core"));
    assert_contains(file.error, "cannot read missing.core: No such file");
    assert_null(read_path(ARCHIVE));
    assert_contains(file.error, "is not a GPU core dump");
    assert_null(read_path("/proc/self/exe"));
    assert_contains(file.error, "is not a GPU core dump");

    load("store");
    set_column(TABLE_SMS, SM_EXCEPTION, 0, 4);
    assert_null(try_reading());
    assert_contains(file.error, "shows no fault");

    const size_t sizes[] = {file.size - 1, file.size / 2, 64, 10, 0};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        file.size = sizes[i];
        assert_null(try_reading());
        assert_contains(file.error, "is cut short");
    }
}

/* Most of a dump is never read, so the damage is aimed at the parts that are. */
static void survives_damage(void **state G_GNUC_UNUSED)
{
    enum { ROUNDS = 1500 };
    load("assert");
    g_autofree uint8_t *sound = g_memdup2(file.data, file.size);
    size_t image = next_table(0, TABLE_IMAGE, false), cubin = GET(image, sh_offset);
    size_t cubin_end = cubin + GET(image, sh_size);
    size_t lines = (uint8_t *)memmem(file.data, file.size, "/src/trace/.", 12) - file.data;
    size_t index = get(offsetof(Elf64_Ehdr, e_shoff), 8);
    const size_t parts[][2] = {
        {0, 272},
        {cubin, lines},
        {lines - 24, lines + 100},
        {lines, lines + 900},
        {cubin + get(cubin + offsetof(Elf64_Ehdr, e_shoff), 8), cubin_end},
        {cubin_end, cubin_end + 256},
        {first_row(TABLE_BLOCKS), first_row(TABLE_LANES) + 56},
        {index, file.size},
    };

    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int readable = 0;
    for (int round = 0; round < ROUNDS; round++) {
        memcpy(file.data, sound, file.size);
        const size_t *part = parts[round % G_N_ELEMENTS(parts)];
        for (int count = 1 << g_rand_int_range(random, 0, 8); count > 0; count--)
            file.data[g_rand_int_range(random, (int)part[0], (int)part[1])] =
                g_rand_boolean(random) ? 0xff : g_rand_int(random);
        const struct dump *dump = try_reading();
        assert_true(strlen(dump ? dump->exception : file.error) > 0);
        readable += dump != NULL;
    }
    assert_in_range(readable, ROUNDS / 2, ROUNDS - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_the_marked_line_of_every_kind),
        cmocka_unit_test(takes_the_faulting_grid_and_not_its_neighbour),
        cmocka_unit_test(picks_no_grid_when_two_run_the_exited_warps_kernel),
        cmocka_unit_test(follows_inlining_out_to_the_users_line),
        cmocka_unit_test(follows_device_calls),
        cmocka_unit_test(gives_the_offset_without_line_info),
        cmocka_unit_test(reads_the_short_rows_of_older_drivers),
        cmocka_unit_test(guesses_no_result_for_an_unknown_exception),
        cmocka_unit_test(says_what_is_wrong_with_a_file),
        cmocka_unit_test(survives_damage),
    };
    return cmocka_run_group_tests(tests, unpack, clean_up);
}
