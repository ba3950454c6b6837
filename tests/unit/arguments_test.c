#include "tests/unit/fake_trace.h"

#define LIVE 0x7f0000000000
#define FREED 0x7f1000000000
#define HOST 0x7f2000000000
#define WILD 0x7f3000000000
#define PARAMETER(offset, size) ((uint64_t)(offset) << 32 | (size))
#define TWO_WORDS WORDS(PARAMETER(0, 8), PARAMETER(8, 8))
#define ONE_STRUCT WORDS(PARAMETER(0, 16))
#define TYPED "_Z4copyPfPKf"
#define IN_STRUCT "_Z5apply4View"

enum { FREED_AT = 1000000, QUEUED_AT = 3000000, LARGE = 1 << 20 };

#define BUFFER(...) ADD(snapshot_buffer, .snapshot = 1, .size = LARGE, __VA_ARGS__)

static struct bytes bytes_of(struct words words)
{
    return (struct bytes){(const uint8_t *)words.data, words.count * 8};
}

static void begin(int code, const char *kernel, struct words layout)
{
    ADD(kernel, .id = 1, .name = kernel, .layout = layout);
    ADD(snapshot, .id = 1, .reason = SNAPSHOT_EXIT, .code = code, .context = 1);
    BUFFER(.address = LIVE);
    BUFFER(.address = HOST, .kind = BUFFER_PAGEABLE, .device = -1, .name = "[heap]");
    BUFFER(.address = FREED, .freed = FREED_AT, .allocation_stack = STACK("app main a.cu 10"),
           .free_stack = STACK("app main a.cu 20"));
}

static void launch(uint32_t stream, struct words args)
{
    ADD(snapshot_stream, .snapshot = 1, .stream = stream, .context = 1, .queued = 1);
    ADD(snapshot_op, .snapshot = 1, .stream = stream, .index = 1, .state = OP_QUEUED, .kernel = 1,
        .launch = stream, .time = QUEUED_AT, .args = bytes_of(args));
}

static void good_launches(struct words last, struct words varied)
{
    ADD(snapshot_history, .snapshot = 1, .kernel = 1, .launches = 6, .args = bytes_of(last),
        .varied = bytes_of(varied));
}

static const char *finish(void)
{
    fake_trace_end_snapshot(1);
    return fake_trace_text();
}

static void values_are_shown_by_type(void **state)
{
    (void)state;
    begin(710, "_Z1kIfLi3EEvPrT_ijfdb6__half13__nv_bfloat16N1n4PairIiiEEPFviiE",
          WORDS(PARAMETER(0, 8), PARAMETER(8, 4), PARAMETER(12, 4), PARAMETER(16, 4),
                PARAMETER(24, 8), PARAMETER(32, 1), PARAMETER(34, 2), PARAMETER(36, 2),
                PARAMETER(40, 16), PARAMETER(56, 8)));
    launch(1, WORDS(LIVE + 64, UINT64_MAX, 0x3dcccccd, 0x4004000000000000, 0x4040be000001, HOST,
                    LIVE, 0));
    assert_contains(finish(), "args: byte 64 of 1 MiB, -1, 4294967295, 0.1, 2.5, true, -1.5, 3, "
                              "{+8: 1 MiB}, null\n");
    assert_contains(fake_trace_json(), "\"type\": \"n::Pair<int, int>\"");
    assert_contains(fake_trace_json(), "\"offset\": 64");
}

static void types_that_do_not_fit_the_layout_are_ignored(void **state)
{
    (void)state;
    begin(700, "_Z1kPfi", TWO_WORDS);
    launch(1, WORDS(0, -5));
    assert_contains(finish(), "args: 0, -5\n  note: the program was never told");
}

static void a_pointer_is_pointed_out_only_with_reason(void **state)
{
    (void)state;
    static const uint64_t NONE = 1;
    const struct {
        const char *kernel;
        int code;
        uint64_t value, before;
        const char *note;
    } cases[] = {
        {TYPED, 700, FREED, FREED, "1 points to a 1 MiB buffer freed 2.0 ms earlier at a.cu:20"},
        {IN_STRUCT, 700, FREED + 16, NONE, "byte 8 of argument 0 points 16 bytes into a 1 MiB"},
        {"untyped", 700, FREED, NONE, "that buffer was allocated at a.cu:10"},
        {TYPED, 700, 0, NONE, "argument 1 is null\n"},
        {TYPED, 700, 0, LIVE, "argument 1 is null, unlike in the kernel's 6 good launches"},
        {IN_STRUCT, 700, 0, LIVE, "byte 8 of argument 0 is null, unlike"},
        {TYPED, 700, HOST, NONE, "points to host memory in [heap] that this GPU cannot reach"},
        {TYPED, 700, WILD, NONE, "points into no known allocation"},
        {TYPED, 716, LIVE + 2, NONE, "argument 1 is not a multiple of 4"},
        {"untyped", 700, 9, 7, "argument 1 is 9, but was 7 in the kernel's 6 good launches"},
        {TYPED, 700, 0, 0, NULL},
        {TYPED, 700, HOST, HOST, NULL},
        {TYPED, 700, LIVE + LARGE - 4, NONE, "1048572 bytes into a 1 MiB buffer, 4 before its end"},
        {TYPED, 700, LIVE + LARGE, NONE, "into a 1 MiB buffer, 0 before its end"},
        {TYPED, 700, LIVE + 8, LIVE, "new for this kernel, points 8 bytes into a 1 MiB buffer"},
        {TYPED, 700, LIVE + 8, NONE, NULL},
        {TYPED, 710, 0, LIVE, NULL},
        {TYPED, 719, HOST, NONE, NULL},
        {IN_STRUCT, 700, 0, NONE, NULL},
        {IN_STRUCT, 700, HOST, NONE, NULL},
        {"untyped", 700, 0, NONE, NULL},
        {"untyped", 700, WILD, NONE, NULL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        fake_trace_restart();
        begin(cases[i].code, cases[i].kernel,
              strcmp(cases[i].kernel, IN_STRUCT) == 0 ? ONE_STRUCT : TWO_WORDS);
        launch(1, WORDS(LIVE, cases[i].value));
        if (cases[i].before != NONE)
            good_launches(WORDS(LIVE, cases[i].before), WORDS(0, 0));
        if (cases[i].note)
            assert_contains(finish(), cases[i].note);
        else
            assert_lacks(finish(), "argument");
    }
}

static void what_else_is_known_can_clear_a_pointer(void **state)
{
    (void)state;
    begin(700, TYPED, TWO_WORDS);
    launch(1, WORDS(FREED, WILD));
    BUFFER(.address = FREED);
    ADD(snapshot_end, .snapshot = 1, .streams = 1, .ops = 1, .buffers_lost = 1);
    assert_lacks(fake_trace_text(), "argument");

    fake_trace_restart();
    ADD(device, .ordinal = 1, .pageable_access = 1);
    ADD(context, .id = 1, .device = 1);
    begin(700, TYPED, TWO_WORDS);
    launch(1, WORDS(LIVE, HOST));
    assert_lacks(finish(), "argument 1");
    assert_contains(fake_trace_text(), "argument 0 points to a 1 MiB buffer on GPU 0, which GPU 1");
}

static void only_a_frameworks_allocations_are_pool_blocks(void **state)
{
    (void)state;
    ADD(object, .path = "/venv/site-packages/torch/lib/libc10_cuda.so");
    begin(700, TYPED, TWO_WORDS);
    launch(1, WORDS(LIVE, FREED));
    /* The program allocated that one itself. */
    assert_contains(finish(), "args: in a pool block of 1 MiB, freed 1 MiB from a.cu:10");
}

static void a_failed_allocation_explains_a_new_null(void **state)
{
    (void)state;
    enum {
        PLAIN,
        OTHER_VARIABLE,
        WRAPPER,
        UNTYPED,
        ALWAYS_NULL,
        SOMETIMES_NULL,
        RECOVERED,
        LIKE_SIZE,
        REPLACED,
        FRAMEWORK,
        CASES
    };
    for (int how = 0; how < CASES; how++) {
        fake_trace_restart();
        uint32_t failed = STACK("app main a.cu 5"), fallback = STACK("app main a.cu 6");
        ADD(error, .id = 1, .call = "cuMemAlloc_v2", .code = 2,
            .stack = how == FRAMEWORK ? 0 : failed);
        if (how == REPLACED || how == WRAPPER)
            ADD(retry, .error = 1, .count = 1, .compared = 1, .same_target = 1,
                .stack = how == REPLACED ? fallback : failed);
        if (how == FRAMEWORK)
            ADD(object, .path = "/lib/libc10_cuda.so");
        if (how == RECOVERED || how == OTHER_VARIABLE)
            ADD(retry, .error = 1, .count = 1, .same_stack = 1, .compared = 1,
                .same_target = how == RECOVERED);
        if (how == LIKE_SIZE)
            ADD(retry, .error = 1, .count = 1, .like_size = 1);
        begin(700, how == UNTYPED ? "untyped" : TYPED, TWO_WORDS);
        launch(1, WORDS(LIVE, 0));
        if (how == ALWAYS_NULL)
            good_launches(WORDS(LIVE, 0), WORDS(0, 0));
        if (how == SOMETIMES_NULL)
            good_launches(WORDS(LIVE, LIVE), WORDS(0, LIVE));
        if (how > UNTYPED) {
            assert_lacks(finish(), "likely cause");
            continue;
        }
        assert_contains(finish(), "the likely cause: an allocation by cuMemAlloc at a.cu:5");
        fake_trace_only_finding("kernel-fault");
    }
}

static void a_later_free_is_blamed_only_if_nothing_orders_it(void **state)
{
    (void)state;
    enum { IDLE, WAITS_FOR_LESS, WAITS, UNLISTED, LEGACY, SAME_STREAM, PLAIN_FREE, CASES };
    for (int how = 0; how < CASES; how++) {
        fake_trace_restart();
        begin(700, TYPED, TWO_WORDS);
        launch(1, WORDS(LIVE, WILD));
        BUFFER(.address = WILD, .kind = BUFFER_POOLED, .freed = QUEUED_AT + 1, .free_index = 1,
               .free_stream_kind = how == LEGACY ? STREAM_LEGACY : STREAM_CREATED,
               .free_stream = how < SAME_STREAM ? 2 : how == SAME_STREAM);
        if (how != IDLE && how != LEGACY)
            ADD(snapshot_stream, .snapshot = 1, .stream = 2, .queued = 1);
        if (how == WAITS || how == WAITS_FOR_LESS)
            ADD(snapshot_op, .snapshot = 1, .stream = 2, .index = 1, .kind = OP_WAIT,
                .state = OP_QUEUED, .wait_stream = 1, .wait_index = how == WAITS);
        if (how < WAITS)
            assert_contains(finish(), "pooled buffer freed on stream 2");
        else
            assert_lacks(finish(), "argument");
    }
}

static void only_clear_evidence_makes_a_candidate_likely(void **state)
{
    (void)state;
    static const struct {
        uint64_t first, second;
        enum certainty certainty;
        uint64_t leader;
    } cases[] = {{LIVE, FREED, CERTAINTY_LIKELY, 2},
                 {LIVE, 0, CERTAINTY_CANDIDATES, 2},
                 {FREED, FREED, CERTAINTY_CANDIDATES, 1},
                 {LIVE, LIVE, CERTAINTY_CANDIDATES, 1}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        fake_trace_restart();
        begin(700, TYPED, TWO_WORDS);
        launch(1, WORDS(LIVE, cases[i].first));
        launch(2, WORDS(LIVE, cases[i].second));
        finish();
        const struct finding *finding = fake_trace_only_finding("kernel-fault");
        assert_int_equal(finding->certainty, cases[i].certainty);
        assert_int_equal(finding->culprits->len, 2);
        assert_int_equal(((struct culprit *)finding->culprits->pdata[0])->op->launch,
                         cases[i].leader);
    }
}

static void a_later_buffer_does_not_hide_a_freed_one(void **state)
{
    (void)state;
    begin(700, TYPED, TWO_WORDS);
    launch(1, WORDS(LIVE, WILD));
    ADD(snapshot_buffer, .snapshot = 1, .address = WILD, .size = 8192, .freed = FREED_AT);
    BUFFER(.address = WILD, .allocated = QUEUED_AT + 1);
    assert_contains(finish(), "points to an 8 KiB buffer freed");
}

static void a_freed_pointer_that_did_no_harm_is_no_evidence(void **state)
{
    (void)state;
    for (int since = 0; since < 2; since++) {
        fake_trace_restart();
        begin(700, TYPED, TWO_WORDS);
        launch(1, WORDS(LIVE, LIVE));
        launch(2, WORDS(LIVE, FREED));
        ADD(snapshot_history, .snapshot = 1, .kernel = 1, .launches = 6,
            .args = bytes_of(WORDS(LIVE, FREED)), .varied = bytes_of(WORDS(0, LIVE ^ FREED)),
            .last_finished = since ? FREED_AT + 1 : FREED_AT - 1);
        finish();
        assert_int_equal(fake_trace_only_finding("kernel-fault")->certainty,
                         since ? CERTAINTY_CANDIDATES : CERTAINTY_LIKELY);
    }
}

static void launch_graph(void)
{
    begin(700, TYPED, TWO_WORDS);
    ADD(snapshot_stream, .snapshot = 1, .stream = 1, .context = 1, .queued = 1);
    ADD(snapshot_op, .snapshot = 1, .stream = 1, .index = 1, .state = OP_QUEUED, .kind = OP_GRAPH,
        .graph = 1, .launch = 1, .time = QUEUED_AT);
}

static void add_nodes(uint64_t pointer, uint64_t last_good)
{
    ADD(snapshot_graph, .snapshot = 1, .graph = 1, .nodes = 2, .good_replays = last_good > 0,
        .last_good = last_good);
    for (uint32_t node = 1; node <= 2; node++)
        ADD(snapshot_node, .snapshot = 1, .graph = 1, .node = node, .kernel = 1,
            .args = bytes_of(WORDS(LIVE, node == 2 ? pointer : LIVE)));
}

static void good_replays_clear_a_nodes_arguments(void **state)
{
    (void)state;
    static const struct {
        uint64_t pointer, last_good;
        bool noted;
    } cases[] = {
        {FREED, FREED_AT - 1, true}, {FREED, FREED_AT + 1, false}, {0, 0, true}, {0, 1, false}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        fake_trace_restart();
        launch_graph();
        add_nodes(cases[i].pointer, cases[i].last_good);
        assert_int_equal(strstr(finish(), "argument 1 of node 2") != NULL, cases[i].noted);
    }
}

static void what_is_unknown_about_a_graph_is_said(void **state)
{
    (void)state;
    launch_graph();
    assert_contains(finish(), "contents at that launch were not kept");

    fake_trace_restart();
    fake_trace.trace->mode = "deep";
    launch_graph();
    add_nodes(LIVE, 0);
    assert_contains(finish(), "without marks even in deep mode");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TRACE_TEST(values_are_shown_by_type),
        FAKE_TRACE_TEST(types_that_do_not_fit_the_layout_are_ignored),
        FAKE_TRACE_TEST(a_pointer_is_pointed_out_only_with_reason),
        FAKE_TRACE_TEST(what_else_is_known_can_clear_a_pointer),
        FAKE_TRACE_TEST(only_a_frameworks_allocations_are_pool_blocks),
        FAKE_TRACE_TEST(a_failed_allocation_explains_a_new_null),
        FAKE_TRACE_TEST(a_later_free_is_blamed_only_if_nothing_orders_it),
        FAKE_TRACE_TEST(only_clear_evidence_makes_a_candidate_likely),
        FAKE_TRACE_TEST(a_later_buffer_does_not_hide_a_freed_one),
        FAKE_TRACE_TEST(a_freed_pointer_that_did_no_harm_is_no_evidence),
        FAKE_TRACE_TEST(good_replays_clear_a_nodes_arguments),
        FAKE_TRACE_TEST(what_is_unknown_about_a_graph_is_said),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
