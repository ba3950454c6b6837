/* Graphs, core dumps (from an H200) and the sanitizer's command. */
#include "tests/unit/fake_trace.h"

#include <glib/gstdio.h>
#include <unistd.h>

#include "analyzer/dump/dump.h"
#include "analyzer/read/dumps.h"

#define WILD_LOAD "_Z9wild_loadPfl"

static char *folder;

static int unpack(void **state G_GNUC_UNUSED)
{
    folder = g_dir_make_tmp("fault_details_test.XXXXXX", NULL);
    g_autofree char *dumps = g_build_filename(folder, "dumps", NULL);
    char *command[] = {"tar", "-xf", "tests/fixtures/dumps.tar.xz", "-C", dumps, "load.core", NULL};
    int status;
    return g_mkdir(dumps, 0700) != 0 ||
           !g_spawn_sync(NULL, command, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, NULL, &status,
                         NULL) ||
           status != 0;
}

static const char *dump_path(const char *name)
{
    return arena_printf(fake_trace.trace->arena, "%s/dumps/%s.core", folder, name);
}

static int clean_up(void **state G_GNUC_UNUSED)
{
    return !g_spawn_sync(NULL, (char *[]){"rm", "-r", folder, NULL}, NULL, G_SPAWN_SEARCH_PATH,
                         NULL, NULL, NULL, NULL, NULL, NULL);
}

static void leave_dump(const char *name)
{
    fake_trace.trace->path = folder;
    g_unlink(dump_path("100"));
    assert_int_equal(symlink(dump_path(name), dump_path("100")), 0);
    trace_read_dumps(fake_trace.trace);
}

static void begin(enum snapshot_reason reason, int code)
{
    ADD(kernel, .id = 1, .name = WILD_LOAD, .layout = WORDS(8, 8ULL << 32 | 8));
    ADD(kernel, .id = 2, .name = "other");
    ADD(snapshot, .id = 1, .reason = reason, .code = code, .context = 1);
}

#define ON_STREAM(id, ...)                                                                         \
    (ADD(snapshot_stream, .snapshot = 1, .stream = (id), .context = 1, .queued = 1),               \
     ADD(snapshot_op, .snapshot = 1, .stream = (id), .index = 1, .state = OP_QUEUED,               \
         .launch = (id), .issued_by = fake_trace.process->pid, __VA_ARGS__))
#define GRID(blocks)                                                                               \
    .grid_x = (blocks), .grid_y = 1, .grid_z = 1, .block_x = 128, .block_y = 1, .block_z = 1

static const struct finding *finish(void)
{
    fake_trace_end_snapshot(1);
    return fake_trace_only_finding("kernel-fault");
}

static const struct culprit *first_of(const struct finding *finding)
{
    assert_true(finding->culprits->len > 0);
    return finding->culprits->pdata[0];
}

static void add_graph(uint32_t nodes, uint32_t unlisted, uint32_t running)
{
    ADD(snapshot_graph, .snapshot = 1, .graph = 1, .nodes = nodes, .unlisted = unlisted,
        .marked = running != 0);
    uint32_t stack = STACK("app capture a.cu 9");
    for (uint32_t node = 1; node <= nodes; node++)
        ADD(snapshot_node, .snapshot = 1, .graph = 1, .node = node, .kernel = 2, .stack = stack,
            GRID(8),
            .progress = !running || node == running ? NODE_COULD_HAVE_STARTED
                        : node < running            ? NODE_FINISHED
                                                    : NODE_WAITING);
}

static void a_node_is_proven_only_if_no_other_could_have_run(void **state)
{
    (void)state;
    static const struct {
        uint32_t nodes, unlisted, running, replays, culprits;
    } cases[] = {{1, 0, 0, 1, 1},  {1, 1, 0, 1, 2},  {40, 0, 0, 1, 40},
                 {40, 0, 7, 1, 1}, {40, 2, 7, 1, 2}, {40, 0, 7, 2, 2}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        fake_trace_restart();
        begin(SNAPSHOT_EXIT, 700);
        for (uint32_t id = 1; id <= cases[i].replays; id++)
            ON_STREAM(id, .kind = OP_GRAPH, .graph = 1, .stack = STACK("app main a.cu 30"));
        add_graph(cases[i].nodes, cases[i].unlisted, cases[i].running);
        const struct finding *finding = finish();
        assert_int_equal(finding->culprits->len, cases[i].culprits);
        assert_int_equal(finding->certainty == CERTAINTY_PROVEN, cases[i].culprits == 1);
        if (cases[i].culprits == 1)
            assert_int_equal(first_of(finding)->node, MAX(cases[i].running, 1));
        if (cases[i].culprits != 40)
            continue;
        assert_contains(fake_trace_text(),
                        "a graph, launch 1 of 1, stream 1, from main at a.cu:30\n"
                        "  --> other, its node 1 and 39 more, from capture at a.cu:9");
        assert_contains(fake_trace_text(), "--mode deep");
    }
}

static void a_graph_can_set_an_exception_flag(void **state)
{
    (void)state;
    begin(SNAPSHOT_FLAG, 0);
    ON_STREAM(1, .kind = OP_GRAPH, .graph = 1, .has_flag = 1);
    add_graph(3, 0, 2);
    fake_trace_end_snapshot(1);
    ADD(flag_set, .snapshot = 1, .flag = 1, .size = 8, .evidence = FLAG_JULIA,
        .fields = WORDS(1, 0));
    assert_int_equal(fake_trace_only_finding("kernel-exception")->culprits->len, 3);
}

static void a_dump_picks_the_launch_by_name_shape_and_parameters(void **state)
{
    (void)state;
    leave_dump("load");
    g_autofree char *error = NULL;
    struct dump *dump = dump_create(dump_path("load"), &error);
    assert_non_null(dump);
    struct bytes same = {dump->parameters, 16}, different = {(uint8_t[16]){1}, 16};
    begin(SNAPSHOT_ABORT, 0);
    ON_STREAM(1, .kernel = 2, GRID(8));
    ON_STREAM(2, .kernel = 1, GRID(9), .args = same);
    ON_STREAM(3, .kernel = 1, GRID(8), .args = different);
    ON_STREAM(4, .kernel = 1, GRID(8), .args = same);
    dump_destroy(dump);
    const struct finding *finding = finish();
    assert_int_equal(finding->certainty, CERTAINTY_PROVEN);
    assert_int_equal(finding->code, 700);
    assert_int_equal(first_of(finding)->op->launch, 4);
    assert_contains(fake_trace_text(),
                    "fault: illegal address in wild_load at faults.cu:14, block (");
    assert_contains(fake_trace_text(), "one of the 32 threads from (");
    assert_contains(fake_trace_json(), "\"suspect_threads\": 32");
    assert_null(finding->sanitizer_command);
}

static void a_dump_that_fits_no_suspect_proves_none(void **state)
{
    (void)state;
    for (int recorded = 0; recorded < 2; recorded++) {
        fake_trace_restart();
        leave_dump("load");
        if (recorded) {
            begin(SNAPSHOT_ABORT, 0);
            ON_STREAM(1, .kernel = 2);
            fake_trace_end_snapshot(1);
        }
        const struct finding *finding = fake_trace_only_finding("kernel-fault");
        assert_int_not_equal(finding->certainty, CERTAINTY_PROVEN);
        assert_string_equal(finding->title,
                            "wild_load(float*, long) made an illegal memory access (700)");
    }
}

static void an_abort_without_a_dump_needs_work_in_flight(void **state)
{
    (void)state;
    begin(SNAPSHOT_ABORT, 0);
    fake_trace_end_snapshot(1);
    assert_int_equal(fake_trace_report()->findings->len, 0);

    fake_trace_restart();
    assert_true(g_file_set_contents(dump_path("short"), "cut", -1, NULL));
    begin(SNAPSHOT_ABORT, 0);
    leave_dump("short");
    ON_STREAM(1, .kernel = 2);
    assert_int_equal(finish()->certainty, CERTAINTY_LIKELY);
    assert_contains(fake_trace_text(), "other probably faulted\n");
    assert_contains(fake_trace_text(), "is cut short");
}

static void the_sanitizer_is_narrowed_as_far_as_is_safe(void **state)
{
    (void)state;
    enum { PLAIN, SIMILAR_NAME, GRAPHS, THREADS, TWO_STREAMS, TORCH, CHILD, FORK, CASES };
    static const char *const wanted[] = {
        "compute-sanitizer --kernel-name kns=wild_load --launch-skip 0 --launch-count 1 app 'a b'",
        "compute-sanitizer --kernel-name kne=_Z9wild_loadPfl --launch-skip 0 --launch-count 1 app",
        "compute-sanitizer --kernel-name kns=wild_load app",
        "compute-sanitizer --kernel-name kns=wild_load app",
        "compute-sanitizer --kernel-name kns=wild_load --kernel-name kns=other app",
        "PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --kernel-name",
        "--launch-count 1 child $'it\\'s\\n'",
        "compute-sanitizer --target-processes all --kernel-name kns=wild_load app",
    };
    for (int how = 0; how < CASES; how++) {
        fake_trace_restart();
        g_ptr_array_add(fake_trace.trace->command, "app");
        g_ptr_array_add(fake_trace.trace->command, "a b");
        ADD(process, .pid = 100, .command = {(const uint8_t *)"app\0a b", 8});
        if (how >= CHILD)
            ADD(process, .pid = 101, .parent = how == FORK,
                .command = {(const uint8_t *)"child\0it's\n", 12});
        begin(SNAPSHOT_EXIT, 700);
        ON_STREAM(1, .kernel = 1);
        if (how == SIMILAR_NAME)
            ADD(kernel, .id = 3, .name = "wild_load_2");
        ((struct event_snapshot *)process_snapshot(fake_trace.process, 1)->event)->has_graphs =
            how == GRAPHS;
        if (how == TWO_STREAMS)
            ON_STREAM(2, .kernel = 2, .time = 1);
        if (how == TORCH)
            ADD(object, .path = "/lib/libc10_cuda.so");
        fake_trace.process->progress.threads = how == THREADS ? 2 : 1;
        assert_contains(finish()->sanitizer_command, wanted[how]);
        assert_contains(fake_trace_text(), wanted[how]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TRACE_TEST(a_node_is_proven_only_if_no_other_could_have_run),
        FAKE_TRACE_TEST(a_graph_can_set_an_exception_flag),
        FAKE_TRACE_TEST(a_dump_picks_the_launch_by_name_shape_and_parameters),
        FAKE_TRACE_TEST(a_dump_that_fits_no_suspect_proves_none),
        FAKE_TRACE_TEST(an_abort_without_a_dump_needs_work_in_flight),
        FAKE_TRACE_TEST(the_sanitizer_is_narrowed_as_far_as_is_safe),
    };
    return cmocka_run_group_tests(tests, unpack, clean_up);
}
