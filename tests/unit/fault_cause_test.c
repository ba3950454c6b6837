/* From the driver's record of a fault to the argument and the mistake. */
#include "analyzer/device_code/facts.h"
#include "analyzer/findings/fault.h"
#include "tests/unit/fake_trace.h"

#define MIB (1ULL << 20)
#define GIB (1ULL << 30)
#define OUT 0x7f4000000000
#define IN 0x7f2000000000
#define OTHER 0x7f1000000000
#define STACK_PAGE 0x7ffc00010000
#define PARAMETER(offset) ((uint64_t)(offset) << 32 | 8)

enum { ILLEGAL_ADDRESS = 700, MISALIGNED = 716, QUEUED_AT = 3000000 };

#define BUFFER(start, bytes, ...)                                                                  \
    ADD(snapshot_buffer, .snapshot = 1, .address = (start), .size = (bytes), __VA_ARGS__)

/* copy(float *out, const float *in, long number), with the output in 64 MiB. */
static void begin(int code, uint64_t input_size)
{
    ADD(kernel, .id = 1, .name = "_Z4copyPfPKfl",
        .layout = WORDS(PARAMETER(0), PARAMETER(8), PARAMETER(16)));
    ADD(snapshot, .id = 1, .reason = SNAPSHOT_EXIT, .code = code, .context = 1);
    BUFFER(OUT, 64 * MIB, .allocation_stack = STACK("app main a.cu 10"));
    BUFFER(IN, input_size, .allocation_stack = STACK("app main a.cu 11"));
}

static void launch(uint32_t stream, struct words args, uint32_t shared)
{
    ADD(snapshot_stream, .snapshot = 1, .stream = stream, .context = 1, .queued = 1);
    ADD(snapshot_op, .snapshot = 1, .stream = stream, .index = 1, .state = OP_QUEUED, .kernel = 1,
        .launch = stream, .time = QUEUED_AT + stream, .shared = shared,
        .args = {(const uint8_t *)args.data, args.count * 8});
}

static const char *refuse(uint32_t access, uint64_t address)
{
    ADD(snapshot_access, .snapshot = 1, .type = MMU_NO_PAGE, .access = access, .has_address = true,
        .address = address & ~0xfffULL);
    fake_trace_end_snapshot(1);
    return fake_trace_text();
}

static const char *overrun(uint64_t input_size, uint64_t number, uint32_t access, uint64_t address)
{
    fake_trace_restart();
    begin(ILLEGAL_ADDRESS, input_size);
    launch(1, WORDS(OUT, IN, number), 0);
    return refuse(access, address);
}

static const char *raise_exception(uint32_t status, uint64_t address)
{
    ADD(snapshot_exception, .snapshot = 1, .status = status, .address = address,
        .stack_limit = 1024);
    fake_trace_end_snapshot(1);
    return fake_trace_text();
}

static void an_overrun_has_its_access_argument_distance_and_buffer(void **state)
{
    (void)state;
    const char *text = overrun(8 * MIB, 0, MMU_WRITE, OUT + 64 * MIB + 12345);
    assert_contains(text, "probably wrote 12 KiB past the end of argument 0 (700)");
    assert_contains(text, "args: 64 MiB from a.cu:10, 8 MiB from a.cu:11, 0\n");
    assert_contains(text, "argument 0 points to a 64 MiB buffer allocated at a.cu:10");
    assert_lacks(text, "compute-sanitizer");
    assert_contains(fake_trace_json(), "\"offset\": 67121152");
    assert_contains(overrun(8 * MIB, 0, MMU_READ, IN - 4),
                    "read just before the start of argument 1");
}

/* As on an H100: the segment's last piece holds the end of one tensor and the start of the next. */
static void a_dropped_tensor_that_is_partly_unmapped_is_no_overrun_of_its_neighbour(void **state)
{
    (void)state;
    const uint64_t stale = OTHER + 128 * MIB, edge = OTHER + 140 * MIB;
    ADD(object, .path = "/torch/lib/libc10_cuda.so");
    begin(ILLEGAL_ADDRESS, MIB);
    BUFFER(OTHER, 140 * MIB, .kind = BUFFER_MAPPED);
    BUFFER(edge, 20 * MIB, .kind = BUFFER_MAPPED, .freed = 1,
           .free_stack = STACK("app main a.cu 23"));
    ADD(snapshot_tensor, .snapshot = 1, .launch = 1, .pointer = stale - 64 * MIB,
        .address = stale - 64 * MIB, .size = 64 * MIB);
    ADD(snapshot_tensor, .snapshot = 1, .launch = 1, .pointer = stale, .address = stale,
        .size = 64 * MIB, .is_former = true, .is_dropped = true);
    launch(1, WORDS(stale - 64 * MIB, stale, 16 << 20), 0);
    ADD(snapshot_access, .snapshot = 1, .type = MMU_NO_PAGE, .access = MMU_READ,
        .has_address = true, .address = edge, .buffer_below = edge - 20 * MIB, .row_start = OTHER,
        .row_end = edge);
    fake_trace_end_snapshot(1);
    assert_contains(fake_trace_text(), "read a dropped tensor through argument 1");
    assert_contains(fake_trace_text(), "back to the driver at a.cu:23");
}

static void each_mistake_has_its_own_help(void **state)
{
    (void)state;
    assert_contains(overrun(12 * GIB, 0, MMU_READ, IN + 10 * GIB - 16 * GIB),
                    "help: compute the offset in 64 bits");
    assert_contains(overrun(8 * MIB, 0, MMU_READ, IN + 16 * GIB - 4), "or make it signed");
    assert_contains(overrun(8 * MIB, 0, MMU_READ, IN + INT32_MAX * 1024ULL), "look for padding");
    assert_contains(overrun(8 * MIB, 3 * MIB, MMU_READ, IN + 8 * MIB + 8192),
                    "argument 2 (3145728) is more than the 2097152 elements that fit");
    assert_contains(overrun(8 * MIB, 8 * MIB, MMU_READ, IN + 8 * MIB),
                    "has that many bytes: pass the count in elements, or allocate 33554432 bytes");
    assert_contains(overrun(8 * MIB, 5 * GIB, MMU_READ, IN + 20 * GIB),
                    "argument 2 (5368709120), as an index, gives that address");
}

static void a_mistake_is_not_named_without_its_evidence(void **state)
{
    (void)state;
    /* Too small a buffer to wrap in, and a count that is exactly right. */
    assert_lacks(overrun(4 * GIB, 0, MMU_READ, IN - 2 * GIB), "wrapped");
    const char *text = overrun(8 * MIB, 2 * MIB, MMU_READ, IN + 8 * MIB);
    assert_contains(text, "just past the end of argument 1");
    assert_lacks(text, "argument 2");
}

static void an_address_far_from_everything_names_no_argument(void **state)
{
    (void)state;
    const char *text = overrun(8 * MIB, 0, MMU_READ, 0x123456789000);
    assert_contains(text, "read unmapped memory near 0x123456789000 (700)");
    assert_null(fake_trace_only_finding("kernel-fault")->fault->argument);
}

static void a_bad_pointer_is_stated_where_the_address_shows_it(void **state)
{
    (void)state;
    begin(ILLEGAL_ADDRESS, MIB);
    BUFFER(STACK_PAGE, MIB, .kind = BUFFER_PAGEABLE, .name = "[stack]");
    launch(1, WORDS(OUT, STACK_PAGE + 44, 0), 0);
    assert_contains(refuse(MMU_READ, STACK_PAGE), "long) read the host's stack through argument 1");

    fake_trace_restart();
    begin(ILLEGAL_ADDRESS, MIB);
    BUFFER(OTHER, 64 * MIB, .freed = 1, .free_stack = STACK("app main a.cu 20"));
    launch(1, WORDS(OUT, IN, 0), 0);
    const char *text = refuse(MMU_READ, OTHER + MIB);
    assert_contains(text, "long) read freed memory (700)");
    assert_contains(text, "buffer that was freed at a.cu:20");
    assert_contains(text, "may have read that pointer from memory");
}

static void the_address_outranks_an_innocent_kernels_odd_argument(void **state)
{
    (void)state;
    begin(ILLEGAL_ADDRESS, 8 * MIB);
    BUFFER(OTHER, MIB);
    const uint64_t last[] = {OUT, IN, 0}, never[3] = {0};
    ADD(snapshot_history, .snapshot = 1, .kernel = 1, .launches = 6,
        .args = {(const uint8_t *)last, sizeof last},
        .varied = {(const uint8_t *)never, sizeof never});
    launch(1, WORDS(OTHER, 0, 0), 0);
    launch(2, WORDS(OUT, IN, 0), 0);
    assert_lacks(refuse(MMU_READ, IN + 9 * MIB), "is null");
    const struct finding *finding = fake_trace_only_finding("kernel-fault");
    assert_int_equal(finding->certainty, CERTAINTY_LIKELY);
    assert_int_equal(finding->culprits->len, 2);
    assert_int_equal(((struct culprit *)finding->culprits->pdata[0])->op->launch, 2);
}

/* A kernel whose code has one read, through its only argument. */
static void launch_reader(struct arena *arena, uint32_t id, uint64_t other_origins)
{
    struct kernel_code *code = kernel_code_create(arena, "read");
    code->has_all_accesses = true;
    CODE_ADD(arena, code->accesses, struct code_access, .action = CODE_READS, .space = SPACE_GLOBAL,
             .width = 4, .origins = kernel_code_add_origin(code, 0) | other_origins);
    char *key = arena_adopt(arena, device_code_key(fake_trace.process->key, id), g_free);
    g_hash_table_insert(fake_trace.trace->device_code, key, code);
    ADD(kernel, .id = id, .name = "read", .layout = WORDS(PARAMETER(0)));
    ADD(snapshot_stream, .snapshot = 1, .stream = id, .context = 1, .queued = 1);
    ADD(snapshot_op, .snapshot = 1, .stream = id, .index = 1, .state = OP_QUEUED, .kernel = id,
        .launch = id, .time = QUEUED_AT + id, .args = {(const uint8_t *)&(uint64_t){IN}, 8});
}

static void an_index_from_memory_leads_once_the_fault_is_well_inside_a_gap(void **state)
{
    (void)state;
    enum { PLAIN = 2, BY_DATA };
    static const struct {
        uint64_t size, distance;
        bool is_pool;
        uint32_t leader;
    } cases[] = {{2 * MIB, 4 * MIB, false, PLAIN},
                 {2 * MIB, 100 * MIB, false, BY_DATA},
                 {GIB, 100 * MIB, false, PLAIN},
                 {GIB, 100 * MIB, true, BY_DATA}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct arena *arena = arena_create();
        fake_trace_restart();
        fake_trace.trace->device_code = arena_table(arena, g_str_hash, g_str_equal);
        ADD(snapshot, .id = 1, .reason = SNAPSHOT_EXIT, .code = ILLEGAL_ADDRESS, .context = 1);
        BUFFER(IN, cases[i].size,
               .allocation_stack = STACK(cases[i].is_pool ? "/lib/libc10_cuda.so ?" : "app ?"));
        launch_reader(arena, PLAIN, 0);
        launch_reader(arena, BY_DATA, ORIGIN_DATA);
        refuse(MMU_READ, IN + cases[i].size + cases[i].distance);
        const struct culprit *first = fake_trace_only_finding("kernel-fault")->culprits->pdata[0];
        if (first->op->launch != cases[i].leader)
            fail_msg("case %zu: %s", i, fake_trace_text());
        arena_destroy(arena);
    }
}

static void a_node_behind_a_late_mark_leads_only_if_it_fits_far_better(void **state)
{
    (void)state;
    for (uint32_t fits_better = 0; fits_better < 2; fits_better++) {
        fake_trace_restart();
        begin(ILLEGAL_ADDRESS, 8 * MIB);
        ADD(snapshot_stream, .snapshot = 1, .stream = 1, .context = 1, .queued = 1);
        ADD(snapshot_op, .snapshot = 1, .stream = 1, .index = 1, .state = OP_QUEUED,
            .kind = OP_GRAPH, .graph = 1, .launch = 1, .time = QUEUED_AT);
        ADD(snapshot_graph, .snapshot = 1, .graph = 1, .nodes = 2, .marked = GRAPH_MARKS_BESIDE);
        const uint64_t args[][3] = {{OUT, fits_better ? OUT : IN, 0}, {OUT, IN, 0}};
        for (uint32_t i = 0; i < 2; i++)
            ADD(snapshot_node, .snapshot = 1, .graph = 1, .node = i + 1, .kernel = 1,
                .progress = i ? NODE_UNLIKELY : NODE_COULD_HAVE_STARTED,
                .args = {(const uint8_t *)args[i], sizeof args[i]});
        assert_contains(refuse(MMU_READ, IN + 9 * MIB), "probably read 1 MiB past the end of");
        const GPtrArray *culprits = fake_trace_only_finding("kernel-fault")->culprits;
        assert_int_equal(culprits->len, 2 + fits_better);
        assert_int_equal(((struct culprit *)culprits->pdata[0])->node, 1 + fits_better);
    }
}

static void launches_that_fit_alike_stay_candidates(void **state)
{
    (void)state;
    begin(ILLEGAL_ADDRESS, 8 * MIB);
    launch(1, WORDS(OUT, IN, 0), 0);
    launch(2, WORDS(OUT, IN, 0), 0);
    const char *text = refuse(MMU_READ, IN + 9 * MIB);
    assert_contains(text, "one of 2 operations in flight read unmapped memory near 0x7f2000900000");
    assert_contains(text, "if it was the first of those, it probably read 1 MiB past the end of");
}

static void random_overruns_of_distant_buffers_are_placed_to_the_page(void **state)
{
    (void)state;
    g_autoptr(GRand) random = g_rand_new_with_seed(12);
    for (int i = 0; i < 300; i++) {
        uint64_t size = (uint64_t)g_rand_int_range(random, 1, 1 << 20) * 512;
        int64_t distance = g_rand_int_range(random, 4096, (int32_t)size + 4097);
        int64_t offset = g_rand_boolean(random) ? -distance : (int64_t)size + distance;
        overrun(size, g_rand_int(random) % 1000, MMU_READ, IN + (uint64_t)offset);
        const struct fault *fault = fake_trace_only_finding("kernel-fault")->fault;
        assert_int_equal(fault->argument->index, 1);
        assert_in_range(IN + (uint64_t)offset - fault->address, 0, 4095);
        assert_true(fault->is_guess);
    }
}

static void a_zero_of_unknown_type_may_be_the_null_pointer(void **state)
{
    (void)state;
    ADD(kernel, .id = 1, .name = "poke", .layout = WORDS(PARAMETER(0)));
    ADD(snapshot, .id = 1, .reason = SNAPSHOT_EXIT, .code = ILLEGAL_ADDRESS, .context = 1);
    launch(1, WORDS(0), 0);
    assert_contains(refuse(MMU_WRITE, 0), "argument 0 is 0, and may be that pointer");
}

static void a_misaligned_access_has_its_byte(void **state)
{
    (void)state;
    begin(MISALIGNED, 8 * MIB);
    launch(1, WORDS(OUT, IN, 0), 0);
    assert_contains(raise_exception(WARP_MISALIGNED, IN + 4002),
                    "long) made a misaligned access at byte 4002 of argument 1 (716)");

    fake_trace_restart();
    begin(MISALIGNED, 8 * MIB);
    launch(1, WORDS(OUT, IN + 2, 0), 0);
    assert_contains(raise_exception(WARP_MISALIGNED, IN + 2), "pass an aligned pointer");
}

static void a_suspect_is_not_proven_if_the_pc_lies_in_another_kernel(void **state)
{
    (void)state;
    for (uint32_t kernel = 1; kernel <= 2; kernel++) {
        fake_trace_restart();
        ADD(kernel, .id = 2, .name = "unpack");
        begin(MISALIGNED, 8 * MIB);
        launch(1, WORDS(OUT, IN, 0), 0);
        ADD(snapshot_exception, .snapshot = 1, .status = WARP_MISALIGNED, .address = IN + 2,
            .kernel = kernel, .entry = 0x1000, .pc = 0x10c0);
        fake_trace_end_snapshot(1);
        const struct finding *finding = fake_trace_only_finding("kernel-fault");
        assert_int_equal(finding->certainty, kernel == 1 ? CERTAINTY_PROVEN : CERTAINTY_LIKELY);
        assert_int_equal(strstr(fake_trace_text(), "seems to be in unpack") != NULL, kernel == 2);
    }
}

/* As on a shared H200: the counters stopped at the first launch, which shows as ended. */
static void a_reopened_launch_is_proven_only_by_a_pc_in_its_own_code(void **state)
{
    (void)state;
    enum { STORE_AT = 0xc0, ENTRY = 0x1000 };
    static const struct {
        uint32_t first_kernel, flags, pc;
        enum certainty certainty;
        guint count;
    } cases[] = {{1, LAUNCH_REOPENED, STORE_AT, CERTAINTY_PROVEN, 1},
                 {1, LAUNCH_REOPENED, STORE_AT + 16, CERTAINTY_LIKELY, 3},
                 {1, 0, STORE_AT, CERTAINTY_CANDIDATES, 3},
                 {2, LAUNCH_REOPENED, STORE_AT, CERTAINTY_CANDIDATES, 2}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct arena *arena = arena_create();
        fake_trace_restart();
        fake_trace.trace->device_code = arena_table(arena, g_str_hash, g_str_equal);
        begin(MISALIGNED, 8 * MIB);
        ADD(kernel, .id = 2, .name = "other");
        struct kernel_code *code = kernel_code_create(arena, "copy");
        CODE_ADD(arena, code->functions, struct code_function, "copy", 0, 256, 0);
        CODE_ADD(arena, code->accesses, struct code_access, .address = STORE_AT,
                 .action = CODE_WRITES, .space = SPACE_GLOBAL, .width = 4);
        char *key = arena_adopt(arena, device_code_key(fake_trace.process->key, 1), g_free);
        g_hash_table_insert(fake_trace.trace->device_code, key, code);
        ADD(snapshot_stream, .snapshot = 1, .stream = 1, .context = 1, .queued = 3);
        for (uint32_t n = 1; n <= 3; n++)
            ADD(snapshot_op, .snapshot = 1, .stream = 1, .index = n, .state = OP_QUEUED,
                .kernel = n == 1 ? cases[i].first_kernel : 1, .launch = n, .time = QUEUED_AT + n,
                .flags = n == 1 ? cases[i].flags : 0);
        ADD(snapshot_exception, .snapshot = 1, .status = WARP_MISALIGNED, .address = IN + 2,
            .kernel = 1, .entry = ENTRY, .pc = ENTRY + cases[i].pc);
        ADD(snapshot_end, .snapshot = 1, .streams = 1, .ops = 3, .misled = true);
        const struct finding *finding = fake_trace_only_finding("kernel-fault");
        assert_int_equal(finding->certainty, cases[i].certainty);
        assert_int_equal(finding->culprits->len, cases[i].count);
        assert_int_equal(((struct culprit *)finding->culprits->pdata[0])->op->launch,
                         cases[i].first_kernel);
        arena_destroy(arena);
    }
}

static void shared_memory_and_the_stack_are_told_apart(void **state)
{
    (void)state;
    begin(ILLEGAL_ADDRESS, MIB);
    launch(1, WORDS(OUT, IN, 4096), 4096);
    const char *text = raise_exception(0x0c00000e, 8192);
    assert_contains(text, "outside its shared memory");
    assert_contains(text, "4096 is a count of elements");

    fake_trace_restart();
    begin(ILLEGAL_ADDRESS, MIB);
    launch(1, WORDS(OUT, IN, 0), 0);
    text = raise_exception(0x0300000e, 0xfff8f0);
    assert_contains(text, "exhausted its stack");
    assert_contains(text, "each thread has 1 KiB of stack");
    assert_contains(text, "cudaLimitStackSize");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TRACE_TEST(an_overrun_has_its_access_argument_distance_and_buffer),
        FAKE_TRACE_TEST(a_dropped_tensor_that_is_partly_unmapped_is_no_overrun_of_its_neighbour),
        FAKE_TRACE_TEST(each_mistake_has_its_own_help),
        FAKE_TRACE_TEST(a_mistake_is_not_named_without_its_evidence),
        FAKE_TRACE_TEST(an_address_far_from_everything_names_no_argument),
        FAKE_TRACE_TEST(a_bad_pointer_is_stated_where_the_address_shows_it),
        FAKE_TRACE_TEST(the_address_outranks_an_innocent_kernels_odd_argument),
        FAKE_TRACE_TEST(an_index_from_memory_leads_once_the_fault_is_well_inside_a_gap),
        FAKE_TRACE_TEST(a_node_behind_a_late_mark_leads_only_if_it_fits_far_better),
        FAKE_TRACE_TEST(launches_that_fit_alike_stay_candidates),
        FAKE_TRACE_TEST(random_overruns_of_distant_buffers_are_placed_to_the_page),
        FAKE_TRACE_TEST(a_zero_of_unknown_type_may_be_the_null_pointer),
        FAKE_TRACE_TEST(a_misaligned_access_has_its_byte),
        FAKE_TRACE_TEST(a_suspect_is_not_proven_if_the_pc_lies_in_another_kernel),
        FAKE_TRACE_TEST(a_reopened_launch_is_proven_only_by_a_pc_in_its_own_code),
        FAKE_TRACE_TEST(shared_memory_and_the_stack_are_told_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
