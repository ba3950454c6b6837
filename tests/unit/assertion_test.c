/* Which of two kernels in flight the text of a failed assertion points to. */
#include "tests/unit/fake_trace.h"

#define SELECT "_ZN2at6native12_GLOBAL__N_111indexSelectIfEEvPT_"

static const struct finding *fault_with(const char *text)
{
    fake_trace_restart();
    ADD(kernel, .id = 1, .name = "_Z5indexPf");
    ADD(kernel, .id = 2, .name = SELECT);
    ADD(snapshot, .id = 1, .reason = SNAPSHOT_EXIT, .code = 710, .context = 1);
    ADD(snapshot_assertion, .snapshot = 1, .line = text, .count = 1);
    for (uint32_t i = 1; i <= 2; i++) {
        ADD(snapshot_stream, .snapshot = 1, .stream = i, .context = 1, .queued = 1);
        ADD(snapshot_op, .snapshot = 1, .stream = i, .index = 1, .state = OP_QUEUED, .kernel = i,
            .launch = i, .time = i, .grid_x = 4, .grid_y = i, .grid_z = 1, .block_x = 32 * i,
            .block_y = 1, .block_z = 1);
    }
    fake_trace_end_snapshot(1);
    return fake_trace_only_finding("kernel-fault");
}

static void assert_leads(const char *text, uint64_t launch)
{
    const struct finding *finding = fault_with(text);
    assert_int_equal(finding->certainty, CERTAINTY_LIKELY);
    assert_int_equal(finding->culprits->len, 2);
    assert_int_equal(((struct culprit *)finding->culprits->pdata[0])->op->launch, launch);
}

static void the_function_names_its_kernel(void **state G_GNUC_UNUSED)
{
    assert_leads("a.cu:9: indexSelect: block: [0,0,0], thread: [0,0,0] Assertion `i < n", 2);
    assert_leads("a.cu:9: void at::native::<unnamed>::indexSelect(T *) [with T = float]: "
                 "block: [0,0,0], thread: [0,0,0] Assertion `i < n",
                 2);
    assert_leads("a.cu:9: void index(float *): block: [0,0,0], thread: [0,0,0] Assertion `i", 1);
}

static void a_launch_must_have_that_block_and_thread(void **state G_GNUC_UNUSED)
{
    assert_leads("a.cu:9: operator(): block: [0,1,0], thread: [0,0,0] Assertion `i < n", 2);
    assert_leads("a.cu:9: operator(): block: [3,0,0], thread: [32,0,0] Assertion `i < n", 2);
}

static void a_text_that_fits_both_picks_neither(void **state G_GNUC_UNUSED)
{
    const struct finding *finding =
        fault_with("a.cu:9: operator(): block: [3,0,0], thread: [31,0,0] Assertion `i < n");
    assert_int_equal(finding->certainty, CERTAINTY_CANDIDATES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TRACE_TEST(the_function_names_its_kernel),
        FAKE_TRACE_TEST(a_launch_must_have_that_block_and_thread),
        FAKE_TRACE_TEST(a_text_that_fits_both_picks_neither),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
