#include "tests/unit/fake_trace.h"

/* Snapshot 1, caused by a sync, with ops 1 to 6 of stream 1 finished. */
static void begin_fault(int code)
{
    ADD(kernel, .id = 1, .name = "_Z7scatterPfli");
    ADD(kernel, .id = 2, .name = "_Z5otherv");
    ADD(error, .id = 1, .call = "cuStreamSynchronize_ptsz", .code = code, .launches = 210,
        .stack = STACK("app cudaStreamSynchronize_ptsz", "app main bins.cu 52"));
    ADD(snapshot, .id = 1, .code = code, .error = 1, .context = 1, .launches = 210, .time = 1000);
    ADD(snapshot_stream, .snapshot = 1, .stream = 1, .context = 1, .done = 6, .queued = 20);
}

#define OP(...) ADD(snapshot_op, .snapshot = 1, __VA_ARGS__)

static void add_launch(uint32_t stream, uint64_t index, uint64_t after, uint64_t launch)
{
    OP(.stream = stream, .index = index, .after = after, .launch = launch, .time = launch,
       .state = OP_QUEUED, .kernel = 1, .grid_x = 8, .grid_y = 1, .grid_z = 1, .block_x = 128,
       .block_y = 1, .block_z = 1, .stack = STACK("app main bins.cu 41"));
}

static void add_copy(uint64_t size)
{
    OP(.stream = 1, .index = 8, .after = 6, .kind = OP_COPY, .state = OP_QUEUED,
       .call = "cuMemcpyDtoD_v2", .destination = 0x1000, .source = 0x1800, .size = size);
}

static const struct finding *finish(void)
{
    fake_trace_end_snapshot(1);
    return fake_trace_only_finding("kernel-fault");
}

static uint64_t launch_of(const struct finding *finding, guint rank)
{
    assert_true(rank < finding->culprits->len);
    return ((const struct culprit *)finding->culprits->pdata[rank])->op->launch;
}

static void one_started_launch_is_proven(void **state)
{
    (void)state;
    begin_fault(700);
    add_launch(1, 6, 5, 106);
    add_launch(1, 7, 6, 107);
    add_launch(1, 8, 7, 108);
    assert_int_equal(finish()->certainty, CERTAINTY_PROVEN);
    assert_contains(fake_trace_text(),
                    "error[kernel-fault]: scatter(float*, long, int) made an illegal memory access "
                    "(700)\n  --> launch 107 of 210, stream 1, <<<8, 128>>>, from main at "
                    "bins.cu:41\n  note: first reported 103 launches later by "
                    "cudaStreamSynchronize at bins.cu:52\n");
    assert_contains(fake_trace_json(), "\"call\": \"cuStreamSynchronize\"");
    assert_int_equal(report_verdict(fake_trace.report), VERDICT_FAILED);
}

static void each_doubt_prevents_proof(void **state)
{
    (void)state;
    for (int doubt = 0; doubt < 8; doubt++) {
        fake_trace_restart();
        begin_fault(doubt == 0 ? 702 : 700);
        if (doubt == 1)
            OP(.stream = 1, .index = 7, .after = 6, .kind = OP_UNKNOWN, .call = "cuLaunchNew");
        else
            add_launch(1, 7, 6, 107);
        if (doubt == 2)
            ADD(snapshot_stream, .snapshot = 1, .stream = 2, .unlisted = 1);
        if (doubt == 3)
            ADD(environment, .name = "CUDA_MPS_PIPE_DIRECTORY", .value = "/tmp");
        if (doubt == 4)
            ADD(device, .ordinal = 1, .mps = 1);
        if (doubt == 5)
            trace_add_gap(fake_trace.trace, GAP_HOOKING, "unhooked");
        if (doubt == 6)
            fake_trace.process->progress.state_events = 1000;
        if (doubt != 7)
            fake_trace_end_snapshot(1);
        assert_int_equal(fake_trace_only_finding("kernel-fault")->certainty, CERTAINTY_LIKELY);
        assert_int_equal(report_is_complete(fake_trace.report), doubt < 5);
    }
}

static void candidates_are_ranked_and_folded(void **state)
{
    (void)state;
    begin_fault(700);
    ADD(context, .id = 1, .marks = MARKS_OFF);
    ADD(snapshot_stream, .snapshot = 1, .stream = 2, .context = 1);
    add_copy(0);
    add_launch(1, 7, 6, 107);
    uint32_t stack = STACK("app loop bins.cu 9");
    for (uint64_t i = 1; i <= 30; i++)
        OP(.stream = 2, .index = i, .launch = 10 + i, .time = 10 + i, .kernel = 2, .stack = stack);
    const struct finding *finding = finish();
    assert_int_equal(finding->certainty, CERTAINTY_CANDIDATES);
    assert_int_equal(finding->culprits->len, 32);
    assert_int_equal(launch_of(finding, 0), 11);
    assert_int_equal(launch_of(finding, 1), 107);
    assert_int_equal(launch_of(finding, 31), 0);
    assert_contains(fake_trace_text(), "other(), 30 launches from 11 to 40, stream 2");
    assert_contains(fake_trace_text(), "marks were off");
}

static void unlisted_work_stays_a_suspect(void **state)
{
    (void)state;
    g_ptr_array_add(fake_trace.trace->command, "app");
    begin_fault(700);
    add_launch(1, 7, 6, 107);
    add_launch(2, 1, 0, 108);
    ADD(snapshot_stream, .snapshot = 1, .stream = 2, .unlisted = 5);
    const struct finding *finding = finish();
    assert_contains(finding->title, "one of over 2 operations");
    assert_contains(fake_trace_text(), "the culprit may not be listed");
    assert_string_equal(finding->sanitizer_command, "compute-sanitizer --target-processes all app");
}

static void a_copy_is_a_suspect_only_if_it_could_fault(void **state)
{
    (void)state;
    static const struct {
        int code;
        guint culprits;
        uint64_t size, freed;
    } cases[] = {{700, 1, 0x800, 0}, {700, 2, 0x801, 0}, {700, 2, 0x800, 5},
                 {700, 2, 0, 0},     {710, 1, 0, 0},     {719, 2, UINT64_MAX, 0}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        fake_trace_restart();
        begin_fault(cases[i].code);
        add_launch(1, 7, 6, 107);
        add_copy(cases[i].size);
        ADD(snapshot_buffer, .snapshot = 1, .address = 0x1000, .size = 0x1000,
            .freed = cases[i].freed);
        assert_int_equal(finish()->culprits->len, cases[i].culprits);
    }
}

static void a_failed_launch_is_proven_only_if_launches_block(void **state)
{
    (void)state;
    for (int blocking = 0; blocking < 2; blocking++) {
        fake_trace_restart();
        ADD(environment, .name = "CUDA_LAUNCH_BLOCKING", .value = blocking ? "1" : "0");
        begin_fault(700);
        OP(.stream = 1, .index = 7, .after = 6, .state = OP_FAILED, .kernel = 1);
        assert_int_equal(finish()->certainty, blocking ? CERTAINTY_PROVEN : CERTAINTY_LIKELY);
    }
}

static void waits_and_refused_launches_are_not_blamed(void **state)
{
    (void)state;
    begin_fault(700);
    OP(.stream = 1, .index = 7, .after = 6, .state = OP_REFUSED, .kernel = 1);
    OP(.stream = 1, .index = 8, .after = 6, .state = OP_QUEUED, .kind = OP_WAIT);
    assert_int_equal(finish()->culprits->len, 0);
    assert_contains(fake_trace_text(), "no launch can be named");
}

static void later_errors_and_snapshots_follow_on(void **state)
{
    (void)state;
    begin_fault(700);
    add_launch(1, 7, 6, 107);
    ADD(error, .id = 2, .call = "cuLaunchKernel", .code = 700, .after_snapshot = 1);
    ADD(error_count, .error = 2, .count = 900);
    ADD(error, .id = 3, .call = "cuLibraryUnload", .code = 4, .after_snapshot = 1);
    ADD(error, .id = 4, .call = "cuCtxSynchronize", .code = 700, .after_snapshot = 1);
    ADD(snapshot, .id = 2, .code = 700, .error = 4, .context = 2);
    fake_trace_end_snapshot(2);
    ADD(error, .id = 5, .call = "cuMemAlloc_v2", .code = 201, .after_snapshot = 2);
    assert_int_equal(finish()->follow_on, 902);
}

static void the_exit_check_is_unreported_until_the_program_is_told(void **state)
{
    (void)state;
    for (int caller = 0; caller < 3; caller++) {
        fake_trace_restart();
        ADD(snapshot, .id = 1, .reason = SNAPSHOT_EXIT, .code = 700, .exiting = 1);
        uint32_t stack = caller == 1 ? STACK("libcudart.so.13 ?", "libc.so.6 exit")
                                     : STACK("libcudart.so.13 cudaFree", "app drop a.cu 1");
        ADD(error, .id = 1, .call = "cuMemFree_v2", .code = caller ? 700 : 4, .after_snapshot = 1,
            .stack = stack);
        assert_int_equal(finish()->when, caller == 2 ? WHEN_FINALIZER : WHEN_UNREPORTED);
    }
}

static void hardware_errors_blame_the_gpu(void **state)
{
    (void)state;
    begin_fault(214);
    add_launch(1, 7, 6, 107);
    fake_trace_end_snapshot(1);
    assert_int_equal(fake_trace_only_finding("hardware-fault")->culprits->len, 0);
    assert_contains(fake_trace_text(), "GPU-first");
}

static void a_fault_whose_snapshot_was_lost_is_still_one_finding(void **state)
{
    (void)state;
    ADD(error, .id = 1, .call = "cuCtxSynchronize", .code = 700);
    ADD(error, .id = 2, .call = "cuMemFree_v2", .code = 700, .after_snapshot = 1);
    assert_int_equal(fake_trace_only_finding("kernel-fault")->follow_on, 1);
}

static void workers_with_one_cause_are_merged(void **state)
{
    (void)state;
    for (uint32_t pid = 101; pid <= 103; pid++) {
        fake_trace_add_process(pid);
        begin_fault(700);
        add_launch(1, 7, 6, pid);
        fake_trace_end_snapshot(1);
    }
    assert_int_equal(fake_trace_only_finding("kernel-fault")->processes->len, 3);
    assert_contains(fake_trace_text(), "processes: 101, 102, 103");
}

static void unconfirmed_work_is_doubtful_only_if_the_command_failed(void **state)
{
    (void)state;
    for (int killed = 0; killed < 2; killed++) {
        fake_trace_restart();
        fake_trace.trace->exit_signal = killed * 9;
        fake_trace.process->progress = (struct progress){.present = true, .busy_streams = 1};
        assert_int_equal(fake_trace_only_finding("unfinished-work")->severity, SEVERITY_NOTE);
        assert_int_equal(report_verdict(fake_trace.report),
                         killed ? VERDICT_UNKNOWN : VERDICT_HEALTHY);
        assert_int_equal(report_should_print(fake_trace.report), killed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TRACE_TEST(one_started_launch_is_proven),
        FAKE_TRACE_TEST(each_doubt_prevents_proof),
        FAKE_TRACE_TEST(candidates_are_ranked_and_folded),
        FAKE_TRACE_TEST(unlisted_work_stays_a_suspect),
        FAKE_TRACE_TEST(a_copy_is_a_suspect_only_if_it_could_fault),
        FAKE_TRACE_TEST(a_failed_launch_is_proven_only_if_launches_block),
        FAKE_TRACE_TEST(waits_and_refused_launches_are_not_blamed),
        FAKE_TRACE_TEST(later_errors_and_snapshots_follow_on),
        FAKE_TRACE_TEST(the_exit_check_is_unreported_until_the_program_is_told),
        FAKE_TRACE_TEST(hardware_errors_blame_the_gpu),
        FAKE_TRACE_TEST(a_fault_whose_snapshot_was_lost_is_still_one_finding),
        FAKE_TRACE_TEST(workers_with_one_cause_are_merged),
        FAKE_TRACE_TEST(unconfirmed_work_is_doubtful_only_if_the_command_failed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
