#include "tests/unit/fake_trace.h"

/* Launch 1 has 32 threads and has finished, launch 2 has 256, and launch 3 cannot have started. */
static void set_flag(uint32_t evidence, struct words fields, const char *call)
{
    ADD(kernel, .id = 1, .name = "update");
    ADD(snapshot, .id = 1, .reason = SNAPSHOT_FLAG, .exiting = !*call);
    ADD(snapshot_stream, .snapshot = 1, .stream = 1, .done = 1);
    for (uint64_t i = 1; i <= 3; i++)
        ADD(snapshot_op, .snapshot = 1, .stream = 1, .index = i, .after = i - 1, .launch = i,
            .kernel = 1, .has_flag = 1, .grid_x = 1, .grid_y = 1, .grid_z = 1,
            .block_x = i == 1 ? 32 : 256, .block_y = 1, .block_z = 1);
    fake_trace_end_snapshot(1);
    ADD(flag_set, .snapshot = 1, .flag = 1, .size = fields.count == 2 ? 8 : 48,
        .evidence = evidence, .fields = fields, .call = call);
}

static void clear_at_exit(uint64_t times)
{
    uint32_t stack = STACK("app finalize a.c 1", "libc.so.6 exit");
    ADD(flag_cleared, .snapshot = 1, .flag = 1, .times = times, .sync_stack = stack);
}

static void the_throwing_thread_picks_the_launch(void **state)
{
    (void)state;
    set_flag(0, WORDS(1, 2, 200, 1, 1, 1, 1, 1), "cuStreamSynchronize");
    const struct finding *finding = fake_trace_only_finding("kernel-exception");
    assert_int_equal(finding->certainty, CERTAINTY_PROVEN);
    assert_int_equal(finding->when, WHEN_RUNNING);
    assert_contains(fake_trace_text(), "launch 2 of");
    assert_contains(fake_trace_json(), "\"error\": null");
}

static void a_flag_seen_early_and_cleared_at_exit_is_a_finalizer(void **state)
{
    (void)state;
    set_flag(0, WORDS(1, 0), "cuLaunchKernel");
    clear_at_exit(1);
    const struct finding *finding = fake_trace_only_finding("kernel-exception");
    assert_int_equal(finding->when, WHEN_FINALIZER);
    assert_int_equal(finding->culprits->len, 2);
}

static void a_release_alone_does_not_show_a_finalizer(void **state)
{
    (void)state;
    set_flag(FLAG_JULIA, WORDS(1, 0), "cuCtxSynchronize");
    ADD(flag_cleared, .snapshot = 1, .flag = 1, .times = 1, .next_call = "cuMemFree_v2");
    assert_int_equal(fake_trace_only_finding("kernel-exception")->when, WHEN_RUNNING);
}

static void a_flag_that_nobody_cleared_is_unreported(void **state)
{
    (void)state;
    static const char *const calls[] = {"", "cuLaunchKernel"};
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++) {
        fake_trace_restart();
        set_flag(FLAG_JULIA, WORDS(1, 0), calls[i]);
        assert_int_equal(fake_trace_only_finding("kernel-exception")->when, WHEN_UNREPORTED);
    }
}

static void other_uses_of_a_flag_are_silent(void **state)
{
    (void)state;
    for (int use = 0; use < 6; use++) {
        fake_trace_restart();
        if (use == 0)
            set_flag(FLAG_JULIA, WORDS(2, 0), "cuCtxSynchronize");
        else if (use == 1)
            set_flag(FLAG_EVERY_LAUNCH, WORDS(1, 1, 257, 1, 1, 1, 1, 1), "cuCtxSynchronize");
        else
            set_flag(use == 2 ? 0 : FLAG_EVERY_LAUNCH, WORDS(1, 0), "cuCtxSynchronize");
        if (use == 2 || use >= 4)
            ADD(flag_cleared, .snapshot = 1, .flag = 1, .times = 1,
                .next_call = use != 4 ? "cuMemFree_v2" : "cuLaunchKernel");
        else
            clear_at_exit(use == 3 ? 2 : 1);
        assert_int_equal(fake_trace_report()->findings->len, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TRACE_TEST(the_throwing_thread_picks_the_launch),
        FAKE_TRACE_TEST(a_flag_seen_early_and_cleared_at_exit_is_a_finalizer),
        FAKE_TRACE_TEST(a_release_alone_does_not_show_a_finalizer),
        FAKE_TRACE_TEST(a_flag_that_nobody_cleared_is_unreported),
        FAKE_TRACE_TEST(other_uses_of_a_flag_are_silent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
