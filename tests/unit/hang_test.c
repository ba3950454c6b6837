/* Which stalls are hangs. */
#include "tests/unit/fake_trace.h"

#include <signal.h>

#include "analyzer/dump/dump.h"
#include "analyzer/rules/faults/hang_live.h"

enum { STREAM = 2, KERNEL = 1 };

static struct stall *stall_in_sync(enum trigger trigger, uint64_t length)
{
    ADD(kernel, .id = KERNEL, .name = "spin");
    struct stall *stall = fake_trace_add_stall(trigger, length);
    fake_trace_queue_kernel(stall->work, STREAM, KERNEL);
    fake_trace_add_waiter(stall, "cuStreamSynchronize", STREAM);
    fake_trace_queue_kernel(fake_trace_cut_off(), STREAM, KERNEL);
    fake_trace.trace->exit_signal = SIGABRT;
    return stall;
}

static void driver_dumps_and_aborts(void)
{
    struct arena *arena = fake_trace.trace->arena;
    struct dump dump = {.exception = "illegal address",
                        .result = 700,
                        .kernel = "spin",
                        .frames = arena_list(arena)};
    fake_trace.process->dump = arena_copy(arena, &dump, sizeof dump);
    fake_trace.process->progress.failed = true;
    ADD(snapshot, .id = 1, .reason = SNAPSHOT_ABORT, .context = 1);
    ADD(snapshot_stream, .snapshot = 1, .stream = STREAM, .context = 1, .queued = 1);
    ADD(snapshot_op, .snapshot = 1, .stream = STREAM, .index = 1, .state = OP_QUEUED,
        .kernel = KERNEL, .launch = 1);
    fake_trace_end_snapshot(1);
}

static bool finds(enum finding_kind kind)
{
    FOR_EACH (const struct finding, finding, fake_trace_report()->findings)
        if (finding_is(finding, kind))
            return true;
    return false;
}

static void work_that_stands_still_under_a_waiter_is_a_hang(void **state G_GNUC_UNUSED)
{
    stall_in_sync(TRIGGER_END, 12 * SECOND);
    assert_string_equal(fake_trace_only_finding("hang")->title, "spin made no progress for 12 s");
}

static void the_time_that_a_faults_dump_takes_is_no_hang(void **state G_GNUC_UNUSED)
{
    for (enum trigger trigger = TRIGGER_TIMEOUT; trigger <= TRIGGER_END; trigger++) {
        fake_trace_restart();
        stall_in_sync(trigger, 12 * SECOND);
        driver_dumps_and_aborts();
        fake_trace_only_finding("kernel-fault");
    }
}

static void a_hang_long_before_the_dump_stays_one(void **state G_GNUC_UNUSED)
{
    stall_in_sync(TRIGGER_TIMEOUT, 12 * SECOND);
    fake_trace_pass_time(600 * SECOND);
    driver_dumps_and_aborts();
    assert_true(finds(FINDING_HANG) && finds(FINDING_KERNEL_FAULT));
}

static void
a_process_killed_during_its_dump_has_no_hang_and_is_not_healthy(void **state G_GNUC_UNUSED)
{
    stall_in_sync(TRIGGER_END, 12 * SECOND);
    fake_trace.process->dump_problem = "it is cut short";
    assert_false(finds(FINDING_HANG));
    assert_int_not_equal(report_verdict(fake_trace_report()), VERDICT_HEALTHY);
}

static void only_a_fault_during_the_stall_explains_it(void **state G_GNUC_UNUSED)
{
    for (int earlier = 0; earlier < 2; earlier++) {
        fake_trace_restart();
        fake_trace_pass_time(100 * SECOND);
        const struct stall *stall = stall_in_sync(TRIGGER_SIGNAL, 5 * SECOND);
        fake_trace.process->progress.faulted = stall->time - (earlier ? 50 : 5) * SECOND;
        assert_int_equal(finds(FINDING_HANG), earlier);
        assert_true(finds(FINDING_KERNEL_FAULT));
    }
}

static void the_live_view_leaves_the_report_as_it_was(void **state G_GNUC_UNUSED)
{
    stall_in_sync(TRIGGER_TIMEOUT, 12 * SECOND);
    trace_add_gap(fake_trace.trace, GAP_STATE, "the run is still going");
    g_autoptr(GArray) keys = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    assert_null(report_of_hangs(fake_trace_report(), keys, "named"));
    g_array_append_val(keys, fake_trace.process->key);
    const struct report *view = report_of_hangs(fake_trace_report(), keys, "named");
    assert_int_equal(view->findings->len, 1);
    assert_true(report_is_complete(view));
    assert_false(report_is_complete(fake_trace_report()));
    assert_string_equal(fake_trace.trace->path, "trace");
}

static void a_call_with_no_work_to_wait_for_is_a_hang(void **state G_GNUC_UNUSED)
{
    fake_trace_add_waiter(fake_trace_add_stall(TRIGGER_SIGNAL, 12 * SECOND), "cuMemAlloc_v2", 0);
    assert_string_equal(fake_trace_only_finding("hang")->title,
                        "cuMemAlloc did not return for 12 s, with no GPU work to wait for");
}

static void only_a_launch_on_another_stream_waits_for_lazy_loading(void **state G_GNUC_UNUSED)
{
    for (uint32_t stream = STREAM; stream <= STREAM + 1; stream++) {
        fake_trace_restart();
        struct stall *stall = stall_in_sync(TRIGGER_SIGNAL, 12 * SECOND);
        fake_trace_add_waiter(stall, "cuLaunchKernel", stream);
        const struct finding *finding = fake_trace_only_finding("hang");
        assert_int_equal(finding_has_detail(finding, "cause"), stream != STREAM);
        assert_string_equal(finding->kernel, "spin");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TRACE_TEST(work_that_stands_still_under_a_waiter_is_a_hang),
        FAKE_TRACE_TEST(the_time_that_a_faults_dump_takes_is_no_hang),
        FAKE_TRACE_TEST(a_hang_long_before_the_dump_stays_one),
        FAKE_TRACE_TEST(a_process_killed_during_its_dump_has_no_hang_and_is_not_healthy),
        FAKE_TRACE_TEST(only_a_fault_during_the_stall_explains_it),
        FAKE_TRACE_TEST(a_call_with_no_work_to_wait_for_is_a_hang),
        FAKE_TRACE_TEST(only_a_launch_on_another_stream_waits_for_lazy_loading),
        FAKE_TRACE_TEST(the_live_view_leaves_the_report_as_it_was),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
