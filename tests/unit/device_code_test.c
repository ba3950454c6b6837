/*
 * From the recorder's copy of an image to the line in a report, on code that nvcc and Triton made
 * from the sources in tests/fixtures/device_code. nvdisasm is replayed from its listings.
 */
#include "tests/unit/fake_trace.h"
#include "tests/unit/run_program.h"

#include <glib/gstdio.h>
#include <utime.h>

#include "analyzer/device_code/parameters.h"
#include "analyzer/device_code/store.h"
#include "analyzer/read/load.h"
#include "analyzer/rules/faults/fault_source.h"
#include "format/trace_layout.h"
#include "preload/recorder/resources/image_bytes.h"
#include "tests/device_code/recording.h"

#define ARCHIVE "tests/fixtures/device_code/device_code.tar.xz"
#define SCALE_ROWS "cache/scale_rows/scale_rows.cubin"
#define COPY_TILE "cache/copy_tile/copy_tile.cubin"

#define PARAMETER(offset, size) ((uint64_t)(offset) << 32 | (size))
#define BUFFER(number) (0x7f0000000000 + ((uint64_t)(number) << 32))
#define FOR_EACH_BUILD(build)                                                                      \
    for (const struct build *build = builds; build < builds + G_N_ELEMENTS(builds); build++)

enum { NO_POINTER = -1, WORDS_MAX = 32 };

/* Every way to come by lines. */
static const struct build {
    const char *file;
    unsigned arch;
    bool has_nvdisasm;
} builds[] = {
    {"lines.cubin", 90, true},   {"lines.cubin", 90, false}, {"sm_120.cubin", 120, true},
    {"lines.ptx", 90, false},    {"speed.fatbin", 90, true}, {"size.fatbin", 120, false},
    {"concat.fatbin", 90, true},
};

/* The kernels' parameters, and the words among them that point to buffers. */
static const struct layout {
    const char *kernel;
    size_t count;
    uint64_t parameters[9];
    uint64_t pointers; /* a mask of words */
} layouts[] = {
    {"gather",
     5,
     {PARAMETER(0, 8), PARAMETER(8, 8), PARAMETER(16, 8), PARAMETER(24, 8), PARAMETER(32, 4)},
     0xf},
    {"stage", 2, {PARAMETER(0, 24), PARAMETER(24, 8)}, 0xe},
    {"alternate", 4, {PARAMETER(0, 8), PARAMETER(8, 8), PARAMETER(16, 8), PARAMETER(24, 4)}, 0x7},
    {"delegate", 3, {PARAMETER(0, 8), PARAMETER(8, 8), PARAMETER(16, 8)}, 0x3},
    {"tally",
     5,
     {PARAMETER(0, 8), PARAMETER(8, 8), PARAMETER(16, 8), PARAMETER(24, 8), PARAMETER(32, 4)},
     0x7},
    {"recurse", 3, {PARAMETER(0, 8), PARAMETER(8, 8), PARAMETER(16, 8)}, 0x3},
    {"asserts", 1, {PARAMETER(0, 8)}, 1},
    {"has_callee_assert", 1, {PARAMETER(0, 8)}, 1},
    {"prints", 1, {PARAMETER(0, 8)}, 1},
    {"scale_rows",
     5,
     {PARAMETER(0, 8), PARAMETER(8, 8), PARAMETER(16, 4), PARAMETER(24, 8), PARAMETER(32, 8)},
     0x3},
    {"copy_tile",
     9,
     {PARAMETER(48, 128), PARAMETER(176, 4), PARAMETER(180, 4), PARAMETER(184, 8),
      PARAMETER(192, 8), PARAMETER(200, 8), PARAMETER(208, 4), PARAMETER(216, 8),
      PARAMETER(224, 8)},
     1 << 25},
};

static char *folder, *first_folder, *first_path;
static struct finding *finding;
static const struct culprit *culprit;

static int unpack(void **state G_GNUC_UNUSED)
{
    folder = g_dir_make_tmp("device_code_test.XXXXXX", NULL);
    first_folder = g_get_current_dir();
    first_path = g_strdup(g_getenv("PATH"));
    static const char replay[] =
        "#!/bin/sh\nexec cat \"listings/$(sha256sum <\"$3\" | cut -c -64)\"\n";
    return !folder || !run((const char *[]){"tar", "-xf", ARCHIVE, "-C", folder, NULL}) ||
           g_chdir(folder) != 0 ||
           !g_file_set_contents_full("nvdisasm", replay, -1, G_FILE_SET_CONTENTS_NONE, 0700, NULL);
}

static int clean_up(void **state G_GNUC_UNUSED)
{
    return g_chdir(first_folder) != 0 || !run((const char *[]){"rm", "-r", folder, NULL});
}

static const char *keep(char *text)
{
    return arena_adopt(fake_trace.trace->arena, text, g_free);
}

static void start_process(void)
{
    fake_trace_restart();
    g_autofree char *file = g_strdup_printf("%016lx.code", fake_trace.process->key);
    g_remove(file);
    g_remove(TRACE_DEVICE_CODE);
    recording_start(folder, fake_trace.process->key);
}

/* The bytes stay valid until the next process starts. */
static char *load_from_memory(uint32_t image, const char *file, size_t *size)
{
    char *bytes;
    assert_true(g_file_get_contents(file, &bytes, size, NULL));
    image_bytes_keep(image, (uint64_t)keep(bytes), NULL);
    return bytes;
}

static void add_launch(const char *kernel)
{
    const struct layout *layout = layouts;
    while (strcmp(layout->kernel, kernel) != 0)
        layout++;
    uint64_t args[WORDS_MAX] = {0};
    ADD(kernel, .id = 1, .name = kernel, .layout = {layout->parameters, layout->count});
    ADD(snapshot, .id = 1, .reason = SNAPSHOT_EXIT, .code = 700, .context = 1);
    for (uint32_t word = 0; word < WORDS_MAX; word++)
        if (layout->pointers >> word & 1)
            ADD(snapshot_buffer, .snapshot = 1, .size = 1 << 20,
                .address = args[word] = BUFFER(word));
    ADD(snapshot_stream, .snapshot = 1, .stream = 1, .context = 1, .queued = 1);
    ADD(snapshot_op, .snapshot = 1, .stream = 1, .index = 1, .state = OP_QUEUED, .kernel = 1,
        .launch = 1, .args = {(const uint8_t *)args, sizeof args});
    fake_trace_end_snapshot(1);
}

static const struct kernel_code *fault_in_image(uint32_t image, const char *kernel, unsigned arch,
                                                bool has_nvdisasm)
{
    g_setenv("PATH", has_nvdisasm ? folder : "", true);
    recording_fault(image, kernel, arch);
    g_setenv("PATH", first_path, true);
    char *error = NULL;
    assert_true(device_code_store(folder, folder, false, &error));
    fake_trace.trace->path = folder;
    trace_read_device_code(fake_trace.trace);
    add_launch(kernel);
    finding = (struct finding *)fake_trace_only_finding("kernel-fault");
    culprit = finding->culprits->pdata[0];
    return culprit_code(finding, culprit);
}

static const struct kernel_code *fault_in(const struct build *build, const char *kernel)
{
    start_process();
    if (g_str_has_prefix(build->file, "cache/"))
        image_bytes_keep(1, 0, keep(g_build_filename(folder, build->file, NULL)));
    else
        load_from_memory(1, build->file, NULL);
    const struct kernel_code *code = fault_in_image(1, kernel, build->arch, build->has_nvdisasm);
    assert_non_null(code);
    return code;
}

/* Replaces each "[word]" with the number of the line of the sources that ends with it. */
static const char *with_lines(const char *pattern)
{
    GString *text = g_string_new(pattern);
    const char *source = strstr(pattern, ".py") ? "kernels.py" : "kernels.cu";
    g_autofree char *contents = NULL;
    assert_true(g_file_get_contents(source, &contents, NULL, NULL));
    g_auto(GStrv) lines = g_strsplit(contents, "\n", -1);
    for (guint i = 0; lines[i]; i++)
        if (g_str_has_suffix(lines[i], "]"))
            g_string_replace(text, strrchr(lines[i], '['), keep(g_strdup_printf("%u", i + 1)), 0);
    return keep(g_string_free(text, false));
}

static const char *note_on(struct fault fault)
{
    guint before = finding->notes->len;
    fault_source_describe(finding, culprit, &fault);
    return finding->notes->len > before ? finding->notes->pdata[before] : "";
}

/* For a wild access through the pointer at that byte of the arguments. */
static const char *wild(enum fault_access access, int offset)
{
    struct fault fault = {.kind = FAULT_UNMAPPED, .access = access};
    FOR_EACH (const struct argument, argument, culprit->arguments) {
        FOR_EACH (const struct pointer, pointer, argument->pointers) {
            if ((int)(argument->parameter.offset + pointer->offset) == offset) {
                fault.argument = argument;
                fault.pointer = pointer;
            }
        }
    }
    assert_true(offset == NO_POINTER || fault.pointer);
    return note_on(fault);
}

#define assert_says(note, pattern) assert_string_equal(note, with_lines(pattern))

/* A fault at the last instruction of that kind. */
static struct fault at_instruction(enum fault_kind kind, enum code_space space, uint32_t width)
{
    struct fault fault = {.kind = kind};
    FOR_EACH (const struct code_access, access, culprit_code(finding, culprit)->accesses) {
        if (access->space == space && access->width == width &&
            access->address != CODE_NO_ADDRESS) {
            fault.has_pc = true;
            fault.pc_offset = access->address;
        }
    }
    return fault;
}

static const char *parameters(void)
{
    struct arena *arena = finding->arena;
    const struct parameter *list =
        signature_of_kernel(arena, finding->process, culprit->kernel, culprit->name);
    GString *text = g_string_new(NULL);
    for (uint32_t i = 0; i < culprit->kernel->layout.count; i++)
        if (!list[i].hidden)
            g_string_append_printf(text, "%s %s; ", list[i].type ? list[i].type : "?",
                                   list[i].name ? list[i].name : "?");
    return arena_string(arena, text);
}

static void a_wild_access_is_narrowed_to_the_lines_that_use_its_pointer(void **state G_GNUC_UNUSED)
{
    FOR_EACH_BUILD(build)
    {
        fault_in(build, "gather");
        assert_says(wild(ACCESS_READ, 8), "the kernel reads at kernels.cu:[index]");
        assert_says(
            wild(ACCESS_READ, 0),
            "the kernel reads at kernels.cu:[fetch] in fetch, called from kernels.cu:[table]");
        assert_says(wild(ACCESS_WRITE, 16), "the kernel writes at kernels.cu:[out]");
        assert_says(wild(ACCESS_ATOMIC, 24),
                    "the kernel makes the atomic access at kernels.cu:[counts]");
    }
}

static void an_index_that_was_read_from_memory_is_told_from_a_plain_one(void **state G_GNUC_UNUSED)
{
    FOR_EACH_BUILD(build)
    {
        fault_in(build, "gather");
        assert_true(culprit_pointer_use(finding, culprit, 0, ACCESS_READ).by_data);
        assert_false(culprit_pointer_use(finding, culprit, 8, ACCESS_READ).by_data);
    }
}

static void a_pointer_that_is_not_accessed_that_way_narrows_nothing(void **state G_GNUC_UNUSED)
{
    FOR_EACH_BUILD(build)
    {
        fault_in(build, "gather");
        assert_int_equal(culprit_pointer_use(finding, culprit, 16, ACCESS_READ).reach, REACH_NEVER);
        assert_int_equal(culprit_pointer_use(finding, culprit, 16, ACCESS_WRITE).reach,
                         REACH_SHOWN);
        assert_says(wild(ACCESS_READ, 16),
                    "the kernel reads at kernels.cu:[fetch], [index] or [weights]");
        assert_string_equal(wild(ACCESS_READ, NO_POINTER), wild(ACCESS_READ, 16));
    }
}

static void an_address_that_was_read_from_memory_could_be_any(void **state G_GNUC_UNUSED)
{
    FOR_EACH_BUILD(build)
    {
        const struct kernel_code *code = fault_in(build, "stage");
        assert_says(wild(ACCESS_READ, 8), "the kernel reads at kernels.cu:[vector] or [row]");
        assert_says(wild(ACCESS_WRITE, 16), "the kernel writes at kernels.cu:[to]");
        assert_int_equal(culprit_pointer_use(finding, culprit, 16, ACCESS_READ).reach,
                         REACH_UNKNOWN);
        assert_int_equal(culprit_pointer_use(finding, culprit, 8, ACCESS_READ).widest, 16);
        assert_int_equal(code->static_shared, 32);
    }
}

static void pointers_are_followed_round_loops_and_into_calls(void **state G_GNUC_UNUSED)
{
    FOR_EACH_BUILD(build)
    {
        fault_in(build, "alternate");
        assert_says(wild(ACCESS_WRITE, 0), "the kernel writes at kernels.cu:[either]");
        assert_says(wild(ACCESS_READ, 8), "the kernel reads at kernels.cu:[either]");
        assert_says(wild(ACCESS_WRITE, 16), "the kernel writes at kernels.cu:[last]");
        assert_says(note_on((struct fault){.kind = FAULT_TRAP}),
                    "the kernel traps at kernels.cu:[trap]");
        fault_in(build, "recurse");
        assert_says(wild(ACCESS_READ, 0), "the kernel reads at kernels.cu:[floor] in dive");
    }
}

/* The line table itself puts the first two atomics on one line. */
static void neighbouring_calls_of_one_function_keep_their_lines(void **state G_GNUC_UNUSED)
{
    FOR_EACH_BUILD(build)
    {
        fault_in(build, "tally");
        assert_contains(wild(ACCESS_ATOMIC, 0), with_lines("[first]"));
        assert_contains(wild(ACCESS_ATOMIC, 8), with_lines("[second]"));
        assert_says(wild(ACCESS_READ, 16), "the kernel reads at kernels.cu:[fetch] in fetch, "
                                           "called from kernels.cu:[one] or [two]");
    }
}

static void a_pc_gives_its_line_and_instruction(void **state G_GNUC_UNUSED)
{
    FOR_EACH_BUILD(build)
    {
        if (g_str_has_suffix(build->file, ".ptx"))
            continue;
        fault_in(build, "stage");
        struct fault fault = at_instruction(FAULT_MISALIGNED, SPACE_GLOBAL, 16);
        assert_says(note_on(fault), "the kernel reads at kernels.cu:[vector]");
        assert_int_equal(fault_instruction(finding, culprit, &fault)->width, 16);
        fault.pc_offset = 0;
        assert_null(fault_instruction(finding, culprit, &fault));
    }
    const struct kernel_code *code = fault_in(builds, "recurse");
    struct fault fault = at_instruction(FAULT_STACK_OVERFLOW, SPACE_LOCAL, 4);
    assert_contains(note_on(fault), " in dive");
    assert_in_range(kernel_code_function(code, fault.pc_offset)->frame_size, 256, 320);
}

static void in_ptx_the_address_rules_out_narrower_accesses(void **state G_GNUC_UNUSED)
{
    fault_in(&(struct build){"lines.ptx", 90, false}, "stage");
    struct fault fault = {.kind = FAULT_MISALIGNED,
                          .has_address = true,
                          .exact = true,
                          .address = BUFFER(1) + 8,
                          .has_pc = true,
                          .pc_offset = 0x70};
    assert_says(note_on(fault), "the kernel faults at kernels.cu:[vector]");
}

static void a_line_of_cupy_is_one_of_the_source_string(void **state G_GNUC_UNUSED)
{
    start_process();
    g_autofree char *ptx = NULL;
    assert_true(g_file_get_contents("lines.ptx", &ptx, NULL, NULL));
    GString *text = g_string_new(ptx);
    g_string_replace(text, "kernels.cu", "/tmp/tmpab/0123.cubin.cu", 0);
    image_bytes_keep(1, (uint64_t)keep(g_string_free(text, false)), NULL);
    fault_in_image(1, "gather", 90, false);
    assert_says(wild(ACCESS_WRITE, 16), "the kernel writes at line [out] of its source string");
}

static void without_lines_there_is_an_offset(void **state G_GNUC_UNUSED)
{
    fault_in(&(struct build){"plain.cubin", 90, true}, "gather");
    const char *expected = keep(g_strdup_printf(
        "the kernel writes at offset %#lx; compiling the kernel with -lineinfo gives the line",
        ((struct code_access *)culprit_code(finding, culprit)->accesses->pdata[3])->address));
    assert_string_equal(wild(ACCESS_WRITE, 16), expected);
    assert_int_equal(culprit_pointer_use(finding, culprit, 0, ACCESS_WRITE).reach, REACH_NEVER);

    fault_in(&(struct build){"plain.cubin", 90, false}, "recurse");
    const struct code_function *dive = kernel_code_function(culprit_code(finding, culprit), 0x200);
    assert_contains(note_on((struct fault){.kind = FAULT_STACK_OVERFLOW,
                                           .has_pc = true,
                                           .pc_offset = dive->address + 0x30}),
                    "the kernel runs out of stack at offset 0x30 in dive; ");
}

static void in_a_debug_build_the_caller_stands_for_a_header(void **state G_GNUC_UNUSED)
{
    fault_in(&(struct build){"debug.cubin", 90, false}, "gather");
    assert_says(wild(ACCESS_ATOMIC, 24),
                "the kernel makes the atomic access at kernels.cu:[counts]");
    assert_says(wild(ACCESS_WRITE, 16), "the kernel writes at kernels.cu:[out]");
    assert_contains(wild(ACCESS_READ, 0), with_lines("kernels.cu:[fetch]"));
}

static void a_function_from_another_source_is_searched_too(void **state G_GNUC_UNUSED)
{
    fault_in(&(struct build){"linked.cubin", 90, false}, "delegate");
    assert_says(wild(ACCESS_WRITE, 8), "the kernel writes at kernels.cu:[done] or [put]");
    assert_says(wild(ACCESS_WRITE, 0), "the kernel writes at kernels.cu:[put] or [done]");
}

static void triton_names_are_found_in_its_cache_by_the_code(void **state G_GNUC_UNUSED)
{
    struct arena *arena = fake_trace.trace->arena;
    struct surroundings surroundings = {arena_table(arena, g_str_hash, g_str_equal),
                                        arena_list(arena), folder};
    g_hash_table_insert(surroundings.variables, "TRITON_CACHE_DIR", "cache");
    g_ptr_array_add(surroundings.libraries, "/triton/_C/libtriton.so");
    g_autofree char *bytes = NULL;
    size_t size;
    assert_true(g_file_get_contents(SCALE_ROWS, &bytes, &size, NULL));
    for (int is_other = 0; is_other <= 1; is_other++) {
        struct kernel_code *code = kernel_code_create(arena, "scale_rows");
        bytes[size / 2] = (char)(bytes[size / 2] ^ is_other);
        parameters_from_triton(arena, &surroundings,
                               (struct cursor){.at = (uint8_t *)bytes, .left = size}, "", INT64_MAX,
                               code);
        assert_int_equal(code->parameters->len, is_other ? 0 : 3);
    }
}

static void parameters_are_named_by_unchanged_source_or_debug_info(void **state G_GNUC_UNUSED)
{
    FOR_EACH_BUILD(build)
    {
        fault_in(build, "gather");
        assert_string_equal(parameters(),
                            "float* table; int* index; float* out; unsigned* counts; int n; ");
    }
    assert_int_equal(g_utime("kernels.cu", &(struct utimbuf){2, 2}), 0);
    fault_in(builds, "gather");
    assert_string_equal(parameters(), "? ?; ? ?; ? ?; ? ?; ? ?; ");
    fault_in(&(struct build){"debug.cubin", 90, false}, "gather");
    assert_string_equal(parameters(), "? table; ? index; ? out; ? counts; ? n; ");
    assert_int_equal(g_utime("kernels.cu", &(struct utimbuf){1, 1}), 0);
}

static void triton_kernels_have_lines_and_names(void **state G_GNUC_UNUSED)
{
    for (int has_nvdisasm = 0; has_nvdisasm <= 1; has_nvdisasm++) {
        fault_in(&(struct build){SCALE_ROWS, 90, has_nvdisasm}, "scale_rows");
        assert_string_equal(parameters(), "bf16* source; f32* result; i32 stride; ");
        assert_says(wild(ACCESS_READ, 0), "the kernel reads at kernels.py:[load]");
        assert_says(wild(ACCESS_WRITE, 8), "the kernel writes at kernels.py:[store]");

        fault_in(&(struct build){COPY_TILE, 90, has_nvdisasm}, "copy_tile");
        assert_contains(
            parameters(),
            "CUtensorMap tiles; i32 tiles.shape[0]; i32 tiles.shape[1]; i64 tiles.strides[0]; ");
        assert_int_equal(culprit_pointer_use(finding, culprit, 200, ACCESS_WRITE).reach,
                         REACH_SHOWN);
        struct fault fault = at_instruction(FAULT_ILLEGAL_INSTRUCTION, SPACE_GLOBAL, 16);
        assert_int_equal(fault_instruction(finding, culprit, &fault)->copy, COPY_TENSOR);
        assert_says(note_on(fault), "the kernel reads at kernels.py:[tile]");
    }
}

static void code_outlives_the_memory_that_it_was_loaded_from(void **state G_GNUC_UNUSED)
{
    size_t size;
    start_process();
    char *bytes = load_from_memory(1, "lines.cubin", &size);
    memset(bytes, 0, size);
    /* Far more than there is room for: some that stay, and some without lines that do not. */
    for (uint32_t image = 2; image < 200; image++) {
        bytes = load_from_memory(image, image % 2 ? "plain.cubin" : "sm_120.cubin", &size);
        memset(bytes, 0, image % 2 ? size : 0);
    }
    assert_non_null(fault_in_image(1, "gather", 90, false));
    assert_says(wild(ACCESS_WRITE, 16), "the kernel writes at kernels.cu:[out]");
}

static void code_outlives_the_file_that_it_was_loaded_from(void **state G_GNUC_UNUSED)
{
    start_process();
    assert_true(run((const char *[]){"cp", "size.fatbin", "passing.fatbin", NULL}));
    image_bytes_keep(1, 0, "passing.fatbin");
    assert_int_equal(g_remove("passing.fatbin"), 0);
    assert_non_null(fault_in_image(1, "gather", 90, false));
}

static void code_in_a_library_is_read_through_its_wrapper(void **state G_GNUC_UNUSED)
{
    start_process();
    struct fatbin_wrapper wrapper = {FATBIN_WRAPPER_MAGIC, 1,
                                     (uint64_t)load_from_memory(2, "speed.fatbin", NULL)};
    image_bytes_keep(1, (uint64_t)&wrapper, NULL);
    assert_non_null(fault_in_image(1, "gather", 90, false));
}

static void code_that_has_changed_since_its_load_is_not_used(void **state G_GNUC_UNUSED)
{
    for (int is_changed = 0; is_changed <= 1; is_changed++) {
        size_t size;
        start_process();
        char *bytes = load_from_memory(1, "lines.cubin", &size);
        for (uint32_t image = 2; image < 100; image++)
            load_from_memory(image, "lines.cubin", NULL);
        bytes[size / 2] = (char)(bytes[size / 2] ^ is_changed);
        assert_int_equal(fault_in_image(1, "gather", 90, false) == NULL, is_changed);
        assert_int_equal(*wild(ACCESS_WRITE, 16) == 0, is_changed);
    }
}

static void code_for_another_gpu_is_not_used(void **state G_GNUC_UNUSED)
{
    start_process();
    load_from_memory(1, "size.fatbin", NULL);
    assert_null(fault_in_image(1, "gather", 80, false));
    assert_false(g_file_test(TRACE_DEVICE_CODE, G_FILE_TEST_EXISTS));
}

static const char *declared(const char *symbol, const char *source)
{
    struct arena *arena = fake_trace.trace->arena;
    struct kernel_code *code = kernel_code_create(arena, symbol);
    parameters_parse_source(arena, source, code);
    GString *text = g_string_new(NULL);
    FOR_EACH (const struct code_parameter, parameter, code->parameters)
        g_string_append_printf(text, "%s ", parameter->name ? parameter->name : "?");
    return arena_string(arena, text);
}

static void only_what_is_plainly_a_name_is_taken_from_source(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][3] = {
        {"k", "__global__ void __launch_bounds__(256) k(Pair<int, 2> a, int b = f(1, 2)) {",
         "a b "},
        {"_ZN1n1kIfEEvPT_", "template <class T>\n__global__ void\nk(T *const data /* a, b */)",
         "data "},
        {"k", "void k(const Foo, unsigned int, ns::Bar, float *, void (*f)(int), int n)",
         "? ? ? ? ? n "},
        {"k", "void k(int a,\n#if WIDE\n long b,\n#endif\n int c)", ""},
        {"k", "void k(int a, Rest... rest)", ""},
        {"k", "void other(int a) { k(a); }", ""},
        {"k", "DEFINE_KERNEL(k, float)", ""},
        {"_ZN8__main__1kB2v1E",
         "@cuda.jit(lineinfo=True)\ndef k(a, # rows, columns\n  n: int = 3):", "a n "},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_string_equal(declared(cases[i][0], cases[i][1]), cases[i][2]);
}

static void a_numba_array_is_one_pointer_and_a_shape(void **state G_GNUC_UNUSED)
{
    struct arena *arena = fake_trace.trace->arena;
    struct kernel_code *code = kernel_code_create(arena, "_ZN8__main__1kE");
    parameters_parse_source(arena, "def k(image, n):", code);
    uint64_t layout[10];
    for (uint32_t i = 0; i < G_N_ELEMENTS(layout); i++)
        layout[i] = PARAMETER(8 * i, 8);
    const struct parameter *list =
        signature_read_with(arena, "__main__::k(Array<float, 2, C, mutable, aligned>, long long)",
                            (struct words){layout, G_N_ELEMENTS(layout)}, code);
    assert_true(list[0].hidden && list[4].kind == TYPE_POINTER && list[4].alignment == 4);
    assert_string_equal(list[4].name, "image");
    assert_string_equal(list[6].name, "image.shape[1]");
    assert_string_equal(list[9].name, "n");
}

static void a_kernel_is_known_to_have_no_assertion(void **state G_GNUC_UNUSED)
{
    const char *files[] = {"asserts.cubin", "asserts_linked.cubin", "asserts.ptx"};
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        struct build build = {files[i], 90, false};
        assert_false(fault_in(&build, "asserts")->never_asserts);
        assert_false(fault_in(&build, "has_callee_assert")->never_asserts);
        assert_true(fault_in(&build, "prints")->never_asserts);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TRACE_TEST(a_wild_access_is_narrowed_to_the_lines_that_use_its_pointer),
        FAKE_TRACE_TEST(an_index_that_was_read_from_memory_is_told_from_a_plain_one),
        FAKE_TRACE_TEST(a_pointer_that_is_not_accessed_that_way_narrows_nothing),
        FAKE_TRACE_TEST(an_address_that_was_read_from_memory_could_be_any),
        FAKE_TRACE_TEST(pointers_are_followed_round_loops_and_into_calls),
        FAKE_TRACE_TEST(neighbouring_calls_of_one_function_keep_their_lines),
        FAKE_TRACE_TEST(a_pc_gives_its_line_and_instruction),
        FAKE_TRACE_TEST(in_ptx_the_address_rules_out_narrower_accesses),
        FAKE_TRACE_TEST(a_line_of_cupy_is_one_of_the_source_string),
        FAKE_TRACE_TEST(without_lines_there_is_an_offset),
        FAKE_TRACE_TEST(in_a_debug_build_the_caller_stands_for_a_header),
        FAKE_TRACE_TEST(a_function_from_another_source_is_searched_too),
        FAKE_TRACE_TEST(triton_names_are_found_in_its_cache_by_the_code),
        FAKE_TRACE_TEST(parameters_are_named_by_unchanged_source_or_debug_info),
        FAKE_TRACE_TEST(triton_kernels_have_lines_and_names),
        FAKE_TRACE_TEST(code_outlives_the_memory_that_it_was_loaded_from),
        FAKE_TRACE_TEST(code_outlives_the_file_that_it_was_loaded_from),
        FAKE_TRACE_TEST(code_in_a_library_is_read_through_its_wrapper),
        FAKE_TRACE_TEST(code_that_has_changed_since_its_load_is_not_used),
        FAKE_TRACE_TEST(code_for_another_gpu_is_not_used),
        FAKE_TRACE_TEST(only_what_is_plainly_a_name_is_taken_from_source),
        FAKE_TRACE_TEST(a_kernel_is_known_to_have_no_assertion),
        FAKE_TRACE_TEST(a_numba_array_is_one_pointer_and_a_shape),
    };
    return cmocka_run_group_tests(tests, unpack, clean_up);
}
