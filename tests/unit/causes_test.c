/* The rules for causes that are not faults. */
#include "tests/unit/fake_trace.h"

#define GIB (UINT64_C(1) << 30)

static uint32_t fail_with(const char *call, int code, uint32_t stack)
{
    uint32_t id = fake_trace.process->errors->len + 1;
    ADD(error, .id = id, .call = call, .code = code, .stack = stack);
    return id;
}

static void a_rejection_names_the_limit(void **state)
{
    (void)state;
    static const struct {
        uint32_t grid_x, block_x, block_z, shared;
        int code, max_threads, registers;
        const char *title, *help;
    } cases[] = {
        {1, 64, 32, 0, 1, 256, 32, "2048 threads per block; the GPU allows 1024", "at most 256"},
        {1, 2048, 1, 0, 1, 384, 136, "the GPU allows 1024", "136 registers"},
        {1, 1024, 1, 0, 701, 384, 136, "its registers allow 384", "136 registers"},
        {1, 512, 1, 0, 1, 256, 32, "its launch bounds allow 256", "__launch_bounds__(512)"},
        {1, 1, 65, 0, 1, 1024, 32, "block.z = 65; the GPU allows 64", "in block.x"},
        {1, 0, 1, 0, 1, 1024, 32, "block.x = 0", "skip the launch"},
        {UINT32_MAX, 1, 1, 0, 1, 1024, 32, "grid.x = 4294967295", "that is -1"},
        {1, 1, 1, 100000, 1, 1024, 32, "its limit is 49152", "SharedMemorySize, 100000)"},
        {1, 1, 1, 300000, 1, 1024, 32, "the GPU allows 232448", "use less shared"},
        {9999, 1, 1, 0, 720, 1024, 32, "COOPERATIVE_LAUNCH_TOO_LARGE", "must run at once"},
        {3, 1, 1, 0, 912, 1024, 32, "INVALID_CLUSTER_SIZE", "the driver says: why"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        fake_trace_restart();
        ADD(device, .ordinal = 1, .max_threads = 1024, .max_block_x = 1024, .max_block_z = 64,
            .max_grid_x = INT32_MAX, .max_shared_opt_in = 232448, .max_registers = 65536);
        ADD(error, .id = 1, .call = "cuLaunchKernel", .code = cases[i].code, .device = 1,
            .log = "why");
        ADD(error_launch, .error = 1, .grid_x = cases[i].grid_x, .grid_y = 1, .grid_z = 1,
            .block_x = cases[i].block_x, .block_y = 1, .block_z = cases[i].block_z,
            .shared = cases[i].shared, .max_threads = cases[i].max_threads,
            .registers = cases[i].registers, .max_dynamic_shared = 49152);
        assert_contains(fake_trace_only_finding("launch-rejected")->title, cases[i].title);
        assert_contains(fake_trace_text(), cases[i].help);
    }
}

static void memory_is_accounted_for_once(void **state)
{
    (void)state;
    fake_trace.trace->exit_code = 1;
    fail_with("cuMemAlloc_v2", 2, STACK("app fill a.c 3"));
    ADD(error_memory, .error = 1, .asked = 4 * GIB, .free = GIB, .total = 80 * GIB,
        .held = 9 * GIB);
    fail_with("cuMemAlloc_v2", 2, STACK("app create a.c 9"));
    fail_with("cuStreamCreate", 999, 0);
    assert_int_equal(fake_trace_only_finding("out-of-memory")->follow_on, 2);
    assert_contains(fake_trace_text(), "4 GiB of GPU memory");
    assert_contains(fake_trace_text(), "1 GiB of 80 GiB free");
    assert_contains(fake_trace_text(), "this process held 9 GiB");
    assert_contains(fake_trace_text(), "the other 70 GiB");
    assert_contains(fake_trace_text(), "a.c:9");
}

static void each_kind_of_shortage_has_its_own_fix(void **state)
{
    (void)state;
    static const struct {
        uint64_t asked, free, held;
        const char *help;
    } cases[] = {
        {4, 1, 9, "CUDA_VISIBLE_DEVICES"},
        {0, 0, 9, "CUDA_VISIBLE_DEVICES"},
        {4, 1, 50, "what holds the other 29 GiB"},
        {4, 1, 78, "smaller batch"},
        {4, 8, 9, "that much was free"},
        {90, 1, 9, "more than the whole GPU has"},
        {78, 69, 10, "this one request is larger"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        fake_trace_restart();
        fake_trace.trace->exit_code = 1;
        fail_with("cuMemAlloc_v2", 2, STACK("app fill a.c 3"));
        ADD(error_memory, .error = 1, .asked = cases[i].asked * GIB, .free = cases[i].free * GIB,
            .total = 80 * GIB, .held = cases[i].held * GIB);
        assert_contains(fake_trace_text(), cases[i].help);
    }
}

static void a_gpu_with_two_megabytes_left_is_full(void **state)
{
    (void)state;
    fake_trace.trace->exit_code = 1;
    fail_with("cuMemAlloc_v2", 2, STACK("app fill a.c 3"));
    ADD(error_memory, .error = 1, .asked = 1 << 20, .free = 2300000, .total = 80 * GIB,
        .held = 79 * GIB);
    assert_contains(fake_trace_text(), "smaller batch");
}

static void pytorchs_two_tries_are_one_failure(void **state)
{
    (void)state;
    fake_trace.trace->exit_code = 1;
    for (uint32_t id = 1; id <= 2; id++) {
        fail_with("cuMemAlloc_v2", 2, STACK("/lib/libc10_cuda.so malloc", "app main a.c 3"));
        ADD(error_memory, .error = id, .asked = GIB, .total = 80 * GIB, .held = 79 * GIB);
    }
    ADD(memory_usage, .error = 2, .asked = GIB, .total = 80 * GIB, .by_torch = true);
    assert_int_equal(fake_trace_only_finding("out-of-memory")->follow_on, 0);
    assert_contains(fake_trace_text(), "PyTorch could not get 1 GiB");
}

static void a_starved_librarys_clean_up_is_no_recovery(void **state)
{
    (void)state;
    fake_trace.trace->exit_code = 1;
    uint32_t inside = STACK("libcudnn.so.9 cudnnCreate", "app main a.c 3");
    fail_with("cuStreamCreate", 2, inside);
    ADD(math_error, .id = 2, .call = "cudnnCreate", .code = 4000, .path = "/lib/libcudnn.so.9",
        .stack = STACK("app main a.c 3"));
    ADD(retry, .error = 1, .count = 1, .stack = STACK("app main a.c 3"));
    ADD(error_passed, .error = 2, .count = 1, .call = "cuStreamCreate");
    assert_int_equal(fake_trace_only_finding("out-of-memory")->severity, SEVERITY_ERROR);
}

static void pinned_memory_is_not_the_gpus(void **state)
{
    (void)state;
    fail_with("cuMemHostAlloc", 2, 0);
    ADD(error_memory, .error = 1, .asked = GIB, .free = GIB, .total = 80 * GIB);
    assert_contains(fake_trace_text(), "1 GiB of pinned host memory");
    assert_null(strstr(fake_trace_text(), "80 GiB"));
}

static void an_unrelated_allocation_is_no_recovery(void **state)
{
    (void)state;
    static const struct {
        const char *retry;
        int exit_code;
        unsigned launches;
        enum severity severity;
    } cases[] = {
        {"app log a.c 50", 0, 0, SEVERITY_WARNING}, {"app log a.c 50", 1, 9, SEVERITY_ERROR},
        {"app grow a.c 3", 1, 0, SEVERITY_WARNING}, {"app grow a.c 5", 1, 9, SEVERITY_WARNING},
        {"app grow a.c 5", 1, 0, SEVERITY_ERROR},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        fake_trace_restart();
        fake_trace.trace->exit_code = cases[i].exit_code;
        fail_with("cuMemAlloc_v2", 2, STACK("app grow a.c 3"));
        uint32_t later = STACK(cases[i].retry);
        ADD(retry, .error = 1, .count = 1, .stack = later);
        ADD(exit, .launches = cases[i].launches);
        assert_int_equal(fake_trace_only_finding("out-of-memory")->severity, cases[i].severity);
    }
}

static void only_a_launch_on_the_same_buffers_makes_up_for_a_rejected_one(void **state)
{
    (void)state;
    static const struct {
        bool compared, same_target, same_kernel;
        const char *site;
        unsigned launches;
        enum severity severity;
    } cases[] = {
        {false, false, true, "app run a.c 9", 50, SEVERITY_WARNING},
        {true, true, true, "app run a.c 9", 50, SEVERITY_WARNING},
        {true, false, true, "app run a.c 3", 5, SEVERITY_ERROR},
        {true, true, false, "app run a.c 3", 5, SEVERITY_WARNING},
        {true, true, false, "app run a.c 3", 6, SEVERITY_ERROR},
        {true, true, false, "app run a.c 4", 5, SEVERITY_ERROR},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        fake_trace_restart();
        uint32_t failed = STACK("app run a.c 3"), later = STACK(cases[i].site);
        ADD(error, .id = 1, .call = "cuLaunchKernel", .code = 1, .stack = failed, .launches = 4);
        ADD(retry, .error = 1, .count = 1, .stack = later, .compared = cases[i].compared,
            .same_target = cases[i].same_target, .same_kernel = cases[i].same_kernel,
            .launches = cases[i].launches);
        assert_int_equal(fake_trace_only_finding("launch-rejected")->severity, cases[i].severity);
    }
}

static void memory_that_was_not_missed_is_a_warning(void **state)
{
    (void)state;
    for (unsigned launches = 0; launches < 2; launches++) {
        fake_trace_restart();
        fail_with("cuMemAlloc_v2", 2, 0);
        ADD(exit, .launches = launches);
        assert_int_equal(fake_trace_only_finding("out-of-memory")->severity,
                         launches ? SEVERITY_WARNING : SEVERITY_ERROR);
    }
}

static void an_error_with_effects_is_not_called_recovered(void **state)
{
    (void)state;
    for (int code = 1; code <= 2; code++) {
        fake_trace_restart();
        fail_with("cuMemAlloc_v2", code, 0);
        ADD(error, .id = 2, .call = "cuMemsetD8_v2", .code = 1, .args = WORDS(0, 0, 64));
        ADD(retry, .error = 1, .count = 1);
        assert_contains(fake_trace_text(), "on a null address");
        assert_lacks(fake_trace_text(), "succeeded");
    }
}

static void a_destroyed_context_is_named(void **state)
{
    (void)state;
    ADD(context_end, .id = 1);
    fail_with("cuMemAlloc_v2", 709, 0);
    assert_contains(fake_trace_only_finding("no-context")->title,
                    "after its context was destroyed");
    assert_contains(fake_trace_text(), "destroyed it before this call");
}

static void start_bare_process(uint64_t parent)
{
    fake_trace.process = trace_process(fake_trace.trace, 101);
    fake_trace.process->progress = (struct progress){.present = true, .exited = true};
    ADD(process, .pid = 101, .host = "node", .parent = parent);
}

static void a_process_may_never_have_made_a_context(void **state)
{
    (void)state;
    start_bare_process(0);
    fail_with("cuMemAlloc_v2", 201, 0);
    fake_trace_only_finding("no-context");
    assert_contains(fake_trace_text(), "never made a context");
}

static void a_forked_child_is_judged_by_what_it_wanted(void **state)
{
    (void)state;
    enum { SILENT = -1 };
    static const struct {
        const char *call, *caller;
        int exit_code, severity;
    } cases[] = {
        {"cuMemFree_v2", "app drop", 0, SILENT},
        {"cuCtxGetDevice", "app cudaGetDevice", 0, SILENT},
        {"cuCtxGetDevice", "app cudaGetDevice", 1, SEVERITY_WARNING},
        {"cuCtxGetDevice", "app cudaMalloc", 0, SEVERITY_ERROR},
        {"cuInit", "app probe", 0, SEVERITY_WARNING},
        {"cuInit", "app probe", 1, SEVERITY_ERROR},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        fake_trace_restart();
        fake_trace.trace->exit_code = cases[i].exit_code;
        uint32_t init = STACK("/bin/python3 start a.c 7");
        ADD(init, .stack = init);
        start_bare_process(100);
        fail_with(cases[i].call, 3, STACK(cases[i].caller, "app work a.c 9"));
        assert_int_equal(fake_trace_report()->findings->len
                             ? (int)fake_trace_only_finding("fork-after-init")->severity
                             : SILENT,
                         cases[i].severity);
        if (cases[i].severity != SILENT) {
            assert_contains(fake_trace_json(), "a.c:7");
            assert_contains(fake_trace_json(), "spawn");
        }
    }
}

static void a_capture_is_broken_by_a_call_and_not_by_a_question(void **state)
{
    (void)state;
    for (int retried = 0; retried < 2; retried++) {
        fake_trace_restart();
        fail_with("cuStreamGetId", 900, 0);
        fail_with("cuMemAlloc_v2", 900, 0);
        fail_with("cuLaunchKernel", 901, 0);
        fail_with("cuStreamEndCapture", 901, 0);
        for (uint32_t id = 1; id <= 4; id++)
            ADD(error_capture, .error = id, .capture = 1, .begun_by = 100);
        if (retried)
            ADD(retry, .error = 4, .count = 1);
        const struct finding *finding = fake_trace_report()->findings->pdata[0];
        assert_contains(finding->title, "cuMemAlloc in thread 100 (the main thread) broke");
        assert_int_equal(finding->follow_on, 2);
        assert_int_equal(report_verdict(fake_trace.report),
                         retried ? VERDICT_HEALTHY : VERDICT_FAILED);
    }
}

static void a_question_in_another_capture_is_not_blamed(void **state)
{
    (void)state;
    fail_with("cuStreamIsCapturing", 906, 0);
    fail_with("cuStreamEndCapture", 903, 0);
    fail_with("cuStreamEndCapture", 901, 0);
    ADD(error_count, .error = 1, .count = 2);
    for (uint32_t id = 1; id <= 3; id++)
        ADD(error_capture, .error = id, .capture = id == 1 ? 1 : 3, .begun_by = 100);
    const struct finding *finding = fake_trace_report()->findings->pdata[0];
    assert_int_equal(finding->code, 903);
    assert_int_equal(finding->follow_on, 1);
    assert_int_equal(finding->certainty, CERTAINTY_PROVEN);
    assert_lacks(fake_trace_json(), "cuStreamIsCapturing in thread");
}

static void effects_join_their_cause(void **state)
{
    (void)state;
    static const struct {
        const char *cause, *effect;
        int cause_code, effect_code;
    } cases[] = {
        {"cuMemAlloc_v2", "cuMemsetD8_v2", 2, 1},
        {"cuModuleLoad", "cuModuleGetFunction", 301, 400},
        {"cuModuleGetFunction", "cuLaunchKernel", 500, 400},
        {"cuInit", "cuMemAlloc_v2", 999, 3},
        {"cuCtxCreate_v2", "cuMemAlloc_v2", 2, 201},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        fake_trace_restart();
        fail_with(cases[i].cause, cases[i].cause_code, 0);
        ADD(error, .id = 2, .call = cases[i].effect, .code = cases[i].effect_code,
            .args = WORDS(0, 0, 64));
        assert_int_equal(fake_trace_report()->findings->len, 1);
        const struct finding *finding = fake_trace.report->findings->pdata[0];
        assert_int_equal(finding->code, cases[i].cause_code);
        assert_int_equal(finding->severity, SEVERITY_ERROR);
        assert_int_equal(finding->follow_on, 1);
    }
}

static void a_copy_to_a_real_address_stands_alone(void **state)
{
    (void)state;
    fail_with("cuMemAlloc_v2", 2, 0);
    ADD(error, .id = 2, .call = "cuMemsetD8_v2", .code = 1, .args = WORDS(0x7f0000000000, 0, 64));
    assert_int_equal(fake_trace_report()->findings->len, 2);
    assert_contains(fake_trace_text(), "cutrace explain 1");
}

static void a_rejection_before_a_fault_is_only_mentioned(void **state)
{
    (void)state;
    fail_with("cuLaunchKernel", 1, 0);
    ADD(snapshot, .id = 1, .reason = SNAPSHOT_EXIT, .code = 700, .context = 1, .time = UINT32_MAX);
    ADD(snapshot_stream, .snapshot = 1, .stream = 1, .context = 1, .queued = 1);
    ADD(snapshot_op, .snapshot = 1, .stream = 1, .index = 1, .state = OP_QUEUED, .launch = 1,
        .call = "cuLaunchKernel", .time = UINT32_MAX);
    fake_trace_end_snapshot(1);
    assert_string_equal(((struct finding *)fake_trace_report()->findings->pdata[0])->id,
                        "kernel-fault");
    assert_contains(fake_trace_text(), "shortly before, a launch");
    assert_contains(fake_trace_text(), "warning[launch-rejected]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TRACE_TEST(a_rejection_names_the_limit),
        FAKE_TRACE_TEST(memory_is_accounted_for_once),
        FAKE_TRACE_TEST(each_kind_of_shortage_has_its_own_fix),
        FAKE_TRACE_TEST(a_gpu_with_two_megabytes_left_is_full),
        FAKE_TRACE_TEST(pytorchs_two_tries_are_one_failure),
        FAKE_TRACE_TEST(a_starved_librarys_clean_up_is_no_recovery),
        FAKE_TRACE_TEST(pinned_memory_is_not_the_gpus),
        FAKE_TRACE_TEST(an_unrelated_allocation_is_no_recovery),
        FAKE_TRACE_TEST(only_a_launch_on_the_same_buffers_makes_up_for_a_rejected_one),
        FAKE_TRACE_TEST(memory_that_was_not_missed_is_a_warning),
        FAKE_TRACE_TEST(an_error_with_effects_is_not_called_recovered),
        FAKE_TRACE_TEST(a_destroyed_context_is_named),
        FAKE_TRACE_TEST(a_process_may_never_have_made_a_context),
        FAKE_TRACE_TEST(a_forked_child_is_judged_by_what_it_wanted),
        FAKE_TRACE_TEST(a_capture_is_broken_by_a_call_and_not_by_a_question),
        FAKE_TRACE_TEST(a_question_in_another_capture_is_not_blamed),
        FAKE_TRACE_TEST(effects_join_their_cause),
        FAKE_TRACE_TEST(a_copy_to_a_real_address_stands_alone),
        FAKE_TRACE_TEST(a_rejection_before_a_fault_is_only_mentioned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
