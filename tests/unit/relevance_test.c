/* Which errors bear on a command's failure, and which the program went past. */
#include "format/time_units.h"
#include "tests/unit/fake_trace.h"

enum { MAIN = 100, HELPER = 101 };

static void fail_command(void)
{
    fake_trace_restart();
    fake_trace.trace->exit_code = 1;
}

static void add_at(uint64_t time, uint32_t thread, struct event event)
{
    event.process = fake_trace.process->key;
    event.thread = thread;
    event.time = time;
    trace_add_event(fake_trace.trace, &event);
}

#define AT(time, thread, name, ...)                                                                \
    add_at(time, thread, (struct event){.type = EVENT_##name, .as.name = {__VA_ARGS__}})

static void go_past(uint32_t error)
{
    ADD(error_passed, .error = error, .count = 1, .call = "cuLaunchKernel", .launches = 1);
}

static void assert_silent(void)
{
    if (report_should_print(fake_trace_report()) || strchr(fake_trace_text(), '['))
        fail_msg("not silent:\n%s", fake_trace_text());
}

static void assert_failed_with(const char *id)
{
    assert_int_equal(fake_trace_only_finding(id)->severity, SEVERITY_ERROR);
}

static void a_refused_call_is_an_error_only_if_the_program_stopped_there(void **state)
{
    (void)state;
    static const struct {
        const char *call;
        int code;
    } calls[] = {
        {"cuTensorMapEncodeTiled", 1},  {"cuEventElapsedTime", 400},  {"cuMemGetInfo_v2", 1},
        {"cuDeviceGetAttribute", 1},    {"cuModuleGetFunction", 500}, {"cuPointerGetAttribute", 1},
        {"cuMulticastCreate", 801},     {"cuMemCreate", 800},         {"cuGetProcAddress_v2", 1},
        {"cuCtxEnablePeerAccess", 704},
    };
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(calls); i++) {
        fail_command();
        uint32_t stack = STACK("app main a.c 3");
        ADD(error, .id = 1, .call = calls[i / 2].call, .code = calls[i / 2].code, .stack = stack);
        if (i % 2) {
            go_past(1);
            assert_silent();
        } else {
            assert_failed_with("api-error");
        }
    }
}

static void what_the_runtime_swallows_is_not_the_programs_error(void **state)
{
    (void)state;
    for (int passed_on = 0; passed_on < 2; passed_on++) {
        fail_command();
        uint32_t stack = STACK("libcudart.so.13 cudaGetSymbolAddress", "app main a.c 3");
        ADD(error, .id = 1, .call = "cuLibraryGetGlobal", .code = 500, .stack = stack);
        if (passed_on) {
            ADD(runtime_error, .id = 2, .call = "cudaGetSymbolAddress", .code = 500, .cause = 1);
            assert_failed_with("api-error");
        } else {
            assert_silent();
        }
    }
    fail_command();
    uint32_t stripped = STACK("app ?", "app ?");
    ADD(error, .id = 1, .call = "cuCtxGetDevice", .code = 201, .stack = stripped);
    assert_silent();
}

static void the_last_of_many_probes_is_routine(void **state)
{
    (void)state;
    fail_command();
    ADD(error, .id = 1, .call = "cuModuleGetGlobal_v2", .code = 500);
    go_past(1);
    ADD(error, .id = 2, .call = "cuModuleGetGlobal_v2", .code = 500);
    assert_silent();
}

static void other_threads_work_speaks_only_for_a_helper_or_a_long_life(void **state)
{
    (void)state;
    static const struct {
        uint32_t thread, exiting_thread, seconds;
        bool silent;
    } cases[] = {
        {MAIN, MAIN, 1, false},
        {HELPER, HELPER, 1, false},
        {HELPER, MAIN, 1, true},
        {MAIN, MAIN, 600, true},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        fail_command();
        ADD(init, .stack = 0);
        AT(SECOND, cases[i].thread, error, .id = 1, .call = "cuMemSetAccess", .code = 1);
        AT((1 + cases[i].seconds) * SECOND, cases[i].exiting_thread, exit, .launches = 50);
        if (cases[i].silent)
            assert_silent();
        else
            assert_failed_with("api-error");
    }
}

static void lost_memory_is_survived_only_by_launching_more(void **state)
{
    (void)state;
    for (unsigned launches = 0; launches < 2; launches++) {
        fail_command();
        ADD(error, .id = 1, .call = "cuMemAlloc_v2", .code = 2);
        ADD(error_passed, .error = 1, .count = 1, .call = "cuMemcpyDtoH_v2");
        ADD(exit, .launches = launches);
        if (launches)
            assert_silent();
        else
            assert_failed_with("out-of-memory");
    }
}

static void refuse_kernel(uint32_t id, const char *file, const char *caller)
{
    uint32_t stack = STACK(caller, "app main a.c 3");
    ADD(image, .id = id, .path = file, .code = "sm_100f", .stack = stack);
    ADD(error, .id = id, .call = "cuLibraryGetKernel", .code = 209, .image = id, .stack = stack,
        .name = "_Z5scalePf");
}

static void a_librarys_probe_stays_off_the_screen_beside_a_lost_launch(void **state)
{
    (void)state;
    for (int launched = 0; launched < 2; launched++) {
        fail_command();
        refuse_kernel(1, "/lib/collectives.so", "app cudaFuncGetAttributes");
        ADD(retry, .error = 1, .count = 1, .same_stack = 1);
        go_past(1);
        if (!launched) {
            assert_silent();
            assert_contains(fake_trace_json(), "\"incidental\": true");
            assert_contains(fake_trace_json(), "\"kernel\": \"scale(float*)\"");
            continue;
        }
        refuse_kernel(2, "/lib/solver.so", "app cudaLaunchKernel");
        go_past(2);
        ADD(exit, .launches = 900);
        assert_contains(fake_trace_text(), "error[arch-mismatch]: solver.so");
        assert_lacks(fake_trace_text(), "collectives.so");
    }
}

static void a_child_may_try_a_driver_that_its_parent_does_without(void **state)
{
    (void)state;
    for (int parent_starts = 0; parent_starts < 2; parent_starts++) {
        fail_command();
        struct process *parent = fake_trace.process;
        fake_trace.process = trace_process(fake_trace.trace, HELPER);
        fake_trace.process->progress = parent->progress;
        ADD(process, .pid = HELPER, .ppid = MAIN, .host = "node");
        ADD(error, .id = 1, .call = "cuInit", .code = 804);
        ADD(exit, .launches = 0);
        fake_trace.process = parent;
        if (parent_starts) {
            ADD(init, .stack = 0);
            assert_silent();
        } else {
            assert_failed_with("driver-mismatch");
        }
    }
}

static void a_missing_gpu_that_the_runtime_repeats_at_the_end_is_the_cause(void **state)
{
    (void)state;
    for (int repeated = 0; repeated < 2; repeated++) {
        fail_command();
        AT(SECOND, MAIN, error, .id = 1, .call = "cuInit", .code = 100);
        if (repeated)
            AT(599 * SECOND, MAIN, runtime_error, .id = 2, .call = "cudaSetDevice", .code = 100);
        AT(600 * SECOND, MAIN, exit, .launches = 0);
        if (repeated)
            assert_failed_with("no-device");
        else
            assert_silent();
    }
}

static void add_test(uint32_t id, const char *name, uint32_t error, const char *call, int code)
{
    uint64_t began = id * SECOND;
    AT(began, MAIN, test, .id = id, .number = id, .name = name, .began = began,
       .ended = began + SECOND);
    AT(began + 1, MAIN, test_error, .error = error, .test = id);
    AT(began + 2, MAIN, error, .id = error, .call = call, .code = code, .runtime_call = "cudaCall");
}

static void only_a_known_pass_excuses_a_test(void **state)
{
    (void)state;
    enum { FAILED, PASSED, UNKNOWN };
    for (int outcome = FAILED; outcome <= UNKNOWN; outcome++) {
        fail_command();
        add_test(1, "setting", 1, "cuMemSetAccess", 1);
        /* This is the next test's work. */
        AT(3 * SECOND, MAIN, error_passed, .error = 1, .count = 1, .call = "cuLaunchKernel");
        if (outcome != UNKNOWN)
            ADD(test_outcome, .number = 1, .passed = outcome);
        if (outcome == PASSED)
            assert_silent();
        else
            assert_failed_with("api-error");
    }
}

static void a_pass_does_not_excuse_what_the_runtime_remembers(void **state)
{
    (void)state;
    fail_command();
    add_test(1, "probe", 1, "cuLibraryGetKernel", 209);
    ADD(test_outcome, .number = 1, .passed = true);
    assert_failed_with("arch-mismatch");
}

static void an_ignored_refusal_is_shown_with_the_fault_that_follows(void **state)
{
    (void)state;
    for (uint64_t launch = 1; launch < 1000; launch *= 100) {
        fail_command();
        ADD(error, .id = 1, .call = "cuTensorMapEncodeTiled", .code = 1);
        go_past(1);
        ADD(snapshot, .id = 1, .reason = SNAPSHOT_EXIT, .code = 715, .context = 1);
        ADD(snapshot_stream, .snapshot = 1, .stream = 1, .context = 1, .queued = 1);
        ADD(snapshot_op, .snapshot = 1, .stream = 1, .index = 1, .state = OP_QUEUED,
            .launch = launch, .call = "cuLaunchKernel", .time = UINT32_MAX);
        fake_trace_end_snapshot(1);
        assert_int_equal(strstr(fake_trace_text(), "[api-error]") != NULL, launch == 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TRACE_TEST(a_refused_call_is_an_error_only_if_the_program_stopped_there),
        FAKE_TRACE_TEST(what_the_runtime_swallows_is_not_the_programs_error),
        FAKE_TRACE_TEST(the_last_of_many_probes_is_routine),
        FAKE_TRACE_TEST(other_threads_work_speaks_only_for_a_helper_or_a_long_life),
        FAKE_TRACE_TEST(lost_memory_is_survived_only_by_launching_more),
        FAKE_TRACE_TEST(a_librarys_probe_stays_off_the_screen_beside_a_lost_launch),
        FAKE_TRACE_TEST(a_child_may_try_a_driver_that_its_parent_does_without),
        FAKE_TRACE_TEST(a_missing_gpu_that_the_runtime_repeats_at_the_end_is_the_cause),
        FAKE_TRACE_TEST(only_a_known_pass_excuses_a_test),
        FAKE_TRACE_TEST(a_pass_does_not_excuse_what_the_runtime_remembers),
        FAKE_TRACE_TEST(an_ignored_refusal_is_shown_with_the_fault_that_follows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
