/* The archive holds one small kernel as four CUDA releases compile it. */
#include "analyzer/binary/inspection.h"
#include "tests/unit/fake_trace.h"

#include <sys/mman.h>
#include <unistd.h>

#define ARCHIVE "tests/fixtures/images/images.tar.xz"

enum { MUTANTS = 400, FIRST_ENTRY = 16 };

static const struct {
    const char *name, *codes; /* NULL for a host object, which the driver is never given */
} fixtures[] = {
    {"cuda11.8-sm_52.cubin", "sm_52"},
    {"cuda11.8-sm_90.cubin", "sm_90"},
    {"cuda12.4-sm_80.cubin", "sm_80"},
    {"cuda12.4-sm_90a.cubin", "sm_90a"},
    {"cuda12.9-sm_90a.cubin", "sm_90a"},
    {"cuda12.9-sm_100.cubin", "sm_100"},
    {"cuda12.9-sm_100a.cubin", "sm_100a"},
    {"cuda12.9-sm_100f.cubin", "sm_100f"},
    {"cuda13.0-sm_90.cubin", "sm_90"},
    {"cuda13.0-sm_90a.cubin", "sm_90a"},
    {"cuda13.0-sm_100a.cubin", "sm_100a"},
    {"cuda13.0-sm_100f.cubin", "sm_100f"},
    {"cuda13.0-compute_80.ptx", "compute_80:9.0"},
    {"lz4.fatbin", "sm_90a compute_80:8.4"},
    {"zstd.fatbin", "sm_90a sm_100f compute_100f:9.0"},
    {"concat.fatbin", "compute_86:9.5 compute_87:9.5 sm_86 sm_90a"},
    {"sm_80-ptx.o", NULL},
    {"lto.o", NULL},
    {"rdc-link.o", NULL},
    {"library.a", NULL},
};

struct memory {
    struct image_source source;
    GBytes *bytes;
};

static char *folder;

static int shell(const char *script)
{
    int status;
    const char *command[] = {"/bin/sh", "-ec", script, "sh", folder, NULL};
    return !g_spawn_sync(NULL, (char **)command, NULL, 0, NULL, NULL, NULL, NULL, &status, NULL) ||
           status;
}

static int unpack(void **state G_GNUC_UNUSED)
{
    folder = g_dir_make_tmp("cutrace-images-XXXXXX", NULL);
    return !folder || shell("tar -xf " ARCHIVE " -C \"$1\"; cd \"$1\"; "
                            "ar rcD library.a rdc.o rdc-link.o cuda12.9-sm_100a.cubin");
}

static int clean_up(void **state G_GNUC_UNUSED)
{
    int failed = shell("rm -r \"$1\"");
    g_free(folder);
    return failed;
}

static GBytes *fixture(const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    char *data;
    gsize size;
    assert_true(g_file_get_contents(path, &data, &size, NULL));
    return g_bytes_new_take(data, size);
}

static size_t read_memory(const struct image_source *source, uint64_t at, void *to, size_t size)
{
    gsize length;
    const char *data = g_bytes_get_data(((const struct memory *)source)->bytes, &length);
    if (at >= length)
        return 0;
    size = MIN(size, length - at);
    memcpy(to, data + at, size);
    return size;
}

/* As the recorder reads it; empty if it cannot. */
static const char *recorded(GBytes *bytes)
{
    static char text[IMAGE_TEXT_SIZE];
    struct image_codes codes;
    struct memory memory = {.source.read = read_memory, .bytes = bytes};
    if (!image_read(&memory.source, 0, &codes))
        return "";
    image_codes_format(&codes, text);
    return text;
}

/* Reads a copy that ends at an unreadable page, so that going past the end is a crash. */
static struct binary *read_fenced(const void *data, size_t size, char **error)
{
    size_t page = (size_t)getpagesize(), room = (size / page + 1) * page;
    char *map = mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(map != MAP_FAILED);
    memcpy(map + room - size, data, size);
    assert_int_equal(mprotect(map, room, PROT_READ), 0);
    assert_int_equal(mprotect(map + room, page, PROT_NONE), 0);
    struct binary *binary = binary_create_from("f", map + room - size, size, error);
    munmap(map, room + page);
    return binary;
}

static void expect_error(const void *data, size_t size, const char *expected)
{
    g_autofree char *error = NULL;
    assert_null(read_fenced(data, size, &error));
    assert_string_equal(error, expected);
}

static struct fit judge(GBytes *bytes, unsigned arch, unsigned newest_ptx)
{
    g_autofree char *error = NULL;
    struct binary *binary =
        read_fenced(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), &error);
    assert_non_null(binary);
    struct fit fit = {.arch = arch, .newest_ptx = newest_ptx};
    fit_judge(&fit, binary);
    binary_destroy(binary);
    return fit;
}

static void every_release_gives_its_targets(void **state G_GNUC_UNUSED)
{
    for (size_t i = 0; fixtures[i].codes; i++) {
        g_autoptr(GBytes) bytes = fixture(fixtures[i].name);
        assert_string_equal(recorded(bytes), fixtures[i].codes);
    }
}

static void ptx_preambles(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"\xef\xbb\xbf// a\r\n.version 8.0\r\n.target sm_90a\r\n", "compute_90a:8.0"},
        {"/* .version 1.0 */ .version 8.8 // b\r.target debug,\n sm_100f", "compute_100f:8.8"},
        {".version 7.0\n.target compute_75, debug", "compute_75:7.0"},
        {".version 7.0\n.target debug // sm_80", ""},
        {".version 7.0\n.target sm_4294967376", ""},
        {".version\n.target sm_80 // no number", ""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GBytes) bytes = g_bytes_new_static(cases[i][0], strlen(cases[i][0]));
        assert_string_equal(recorded(bytes), cases[i][1]);
    }
}

static void which_code_fits_which_gpu(void **state G_GNUC_UNUSED)
{
    static const unsigned gpus[] = {75, 80, 86, 90, 100, 101, 103, 120};
    static const char *const cases[][2] = {
        {"sm_80", "-++-----"},        {"sm_86", "--+-----"},        {"sm_90a", "---+----"},
        {"sm_100a", "----+---"},      {"sm_100f", "----+-+-"},      {"compute_86", "--++++++"},
        {"compute_90a", "---+----"},  {"compute_100f", "----+-+-"}, {"compute_101f", "-----+--"},
        {"compute_103f", "------+-"}, {"lto_90", "---+++++"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct image_codes codes;
        char fits[G_N_ELEMENTS(gpus) + 1] = "";
        image_codes_parse(cases[i][0], &codes);
        for (size_t gpu = 0; gpu < G_N_ELEMENTS(gpus); gpu++)
            fits[gpu] = code_fits(&codes.codes[0], gpus[gpu]) ? '+' : '-';
        assert_string_equal(fits, cases[i][1]);
    }
}

static void ptx_needs_a_driver_that_reads_it(void **state G_GNUC_UNUSED)
{
    g_autoptr(GBytes) bytes = fixture("sm_80-ptx.o");
    assert_int_equal(judge(bytes, 90, 90).answer, ANSWER_RUNS);
    assert_int_equal(judge(bytes, 86, 84).answer, ANSWER_RUNS);
    struct fit fit = judge(bytes, 90, 84);
    assert_int_equal(fit.answer, ANSWER_DOES_NOT_RUN);
    assert_int_equal(fit.by_route[ROUTE_PTX_TOO_NEW], 1);
    assert_int_equal(fit.ptx_needed, 90);
}

static void an_unknown_entry_is_no_ground_for_a_verdict(void **state G_GNUC_UNUSED)
{
    gsize size;
    uint8_t *data = g_bytes_unref_to_data(fixture("zstd.fatbin"), &size);
    data[FIRST_ENTRY] = 0x77;
    g_autoptr(GBytes) bytes = g_bytes_new_take(data, size);
    assert_int_equal(judge(bytes, 90, 0).answer, ANSWER_UNKNOWN);
    assert_int_equal(judge(bytes, 100, 0).answer, ANSWER_RUNS);
}

static void damage_is_located(void **state G_GNUC_UNUSED)
{
    static const struct {
        size_t at;
        uint8_t value;
        const char *error;
    } cases[] = {
        {6, 8, "f: damaged at byte 0: a fat binary's header is too small"},
        {15, 0xff, "f: damaged at byte 0: a fat binary is cut short"},
        {FIRST_ENTRY + 4, 8, "f: damaged at byte 16: an entry's header is too small"},
        {FIRST_ENTRY + 15, 0xff,
         "f: damaged at byte 16: an entry runs past the end of its fat binary"},
        {FIRST_ENTRY + 19, 1,
         "f: damaged at byte 16: compressed code runs past the end of its entry"},
        {FIRST_ENTRY + 31, 1,
         "f: damaged at byte 16: the architecture or the PTX version is out of range"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        gsize size;
        g_autofree uint8_t *data = g_bytes_unref_to_data(fixture("zstd.fatbin"), &size);
        data[cases[i].at] = cases[i].value;
        expect_error(data, size, cases[i].error);
    }
    const char *ptx = ".version 8.0\n\n.address_size 64\n";
    expect_error(ptx, strlen(ptx), "f: damaged at line 3: .target does not follow .version");
    ptx = ".version 8.0\n.target sm_80 // {\n.entry k()\n{ { } /* } */";
    expect_error(ptx, strlen(ptx),
                 "f: damaged at line 4: the file ends inside the block that begins here");
}

static void a_binary_file_cut_anywhere_is_refused(void **state G_GNUC_UNUSED)
{
    for (size_t i = 0; i < G_N_ELEMENTS(fixtures); i++) {
        if (g_str_has_suffix(fixtures[i].name, ".ptx"))
            continue;
        g_autoptr(GBytes) bytes = fixture(fixtures[i].name);
        /* Odd sizes, as an archive that is cut between members is a valid one. */
        for (size_t size = 1; size < g_bytes_get_size(bytes); size += 38) {
            g_autofree char *error = NULL;
            if (read_fenced(g_bytes_get_data(bytes, NULL), size, &error))
                fail_msg("%s was accepted with %zu bytes", fixtures[i].name, size);
            assert_true(g_str_has_prefix(error, "f: "));
        }
    }
}

static void mutate(GRand *random, uint8_t *data, int size)
{
    for (int edits = g_rand_int_range(random, 1, 6); edits > 0; edits--) {
        /* Headers are at the start, and ELF's tables at the end. */
        int at = g_rand_int_range(random, 0, g_rand_boolean(random) ? size : 128);
        if (g_rand_boolean(random))
            at = size - 1 - g_rand_int_range(random, 0, MIN(size, 1500));
        int length = g_rand_boolean(random) ? 1 : MIN(8, size - at);
        memset(data + at, g_rand_boolean(random) ? 0xff : g_rand_int_range(random, 0, 256), length);
    }
}

static void write_both_forms(const struct binary *binary, FILE *out)
{
    struct fit fit = {.arch = 90, .newest_ptx = 84};
    fit_judge(&fit, binary);
    assert_true(fit.running <= fit.images && fit.images <= binary_images(binary));
    struct inspection inspection = {.path = "f", .binary = binary, .fits = &fit, .fit_count = 1};
    inspection_write_text(&inspection, out);
    inspection_write_json(&inspection, out);
}

static void mutants_give_a_result_or_an_error(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    FILE *out = fopen("/dev/null", "w");
    assert_non_null(out);
    for (size_t i = 0; i < G_N_ELEMENTS(fixtures); i++) {
        unsigned refused = 0;
        for (int mutant = 0; mutant < MUTANTS; mutant++) {
            gsize size;
            uint8_t *data = g_bytes_unref_to_data(fixture(fixtures[i].name), &size);
            mutate(random, data, (int)size);
            g_autoptr(GBytes) bytes = g_bytes_new_take(data, size);
            recorded(bytes);
            g_autofree char *error = NULL;
            struct binary *binary = read_fenced(data, size, &error);
            assert_true(!binary != !error);
            refused += !binary;
            if (binary)
                write_both_forms(binary, out);
            binary_destroy(binary);
        }
        assert_in_range(refused, 1, MUTANTS - 1);
    }
    fclose(out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_release_gives_its_targets),
        cmocka_unit_test(ptx_preambles),
        cmocka_unit_test(which_code_fits_which_gpu),
        cmocka_unit_test(ptx_needs_a_driver_that_reads_it),
        cmocka_unit_test(an_unknown_entry_is_no_ground_for_a_verdict),
        cmocka_unit_test(damage_is_located),
        cmocka_unit_test(a_binary_file_cut_anywhere_is_refused),
        cmocka_unit_test(mutants_give_a_result_or_an_error),
    };
    return cmocka_run_group_tests(tests, unpack, clean_up);
}
