/* What counts as a stall, on a page and a clock that the test controls. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cli/hangs/stall_timer.h"

#define STEP (SECOND / 4)

static struct page page;
static struct stall_timer *stall;
static uint64_t now;

static int begin(void **state G_GNUC_UNUSED)
{
    page = (struct page){0};
    stall = stall_timer_create();
    now = 1000 * SECOND;
    return 0;
}

static int end(void **state G_GNUC_UNUSED)
{
    stall_timer_destroy(stall);
    return 0;
}

static void queue(unsigned slot, uint64_t ops, bool marked)
{
    page.streams[slot].number = slot + 1;
    page.streams[slot].queued += ops;
    if (marked)
        page.streams[slot].marked = page.streams[slot].queued;
}

static void land(unsigned slot)
{
    page.marks[0][slot]++;
}

static void enter(const char *call, uint32_t stream)
{
    page.threads[0] = (struct page_thread){.thread = 7, .stream = stream, .since = now};
    g_strlcpy(page.threads[0].call, call, sizeof page.threads[0].call);
}

static void look(unsigned times)
{
    for (; times; times--)
        stall_timer_look(stall, &page, now += STEP);
}

static void only_a_mark_or_a_waiter_is_evidence(void **state G_GNUC_UNUSED)
{
    queue(0, 5, false);
    look(100);
    assert_true(stall->pending);
    assert_int_equal(stall->length, 0);
    queue(0, 11, true);
    look(5);
    assert_int_equal(stall->length, SECOND);
    assert_false(stall->awaited);
}

static void a_call_that_does_not_return_is_a_stall_on_the_host(void **state G_GNUC_UNUSED)
{
    look(1);
    enter("cuMemAlloc_v2", 0);
    look(8);
    assert_true(stall->on_host);
    assert_int_equal(stall->length, 2 * SECOND);
    assert_int_equal(stall_timer_patience(stall, false), 10 * SECOND);
    assert_int_equal(stall_timer_limit(stall, SECOND), 10 * SECOND);
    queue(0, 1, false);
    look(1);
    assert_int_equal(stall->length, 0);
    assert_int_equal(stall->usual, 0);
}

static void no_timeout_ends_a_compilation(void **state G_GNUC_UNUSED)
{
    enter("cuModuleLoadData", 0);
    look(100);
    assert_true(stall->on_host);
    assert_int_equal(stall_timer_limit(stall, SECOND), UINT64_MAX);
}

static void a_wait_is_as_long_as_the_work_before_it_stands_still(void **state G_GNUC_UNUSED)
{
    queue(0, 1, false);
    queue(1, 40, true);
    look(1);
    enter("cuStreamSynchronize", 1);
    for (int i = 0; i < 40; i++) {
        land(1);
        look(1);
        assert_int_equal(stall->length, 0);
    }
    look(4);
    assert_int_equal(stall->length, SECOND);
    assert_true(stall->awaited);
}

static void newer_work_excuses_a_kernel_only_while_nobody_waits(void **state G_GNUC_UNUSED)
{
    queue(0, 1, true);
    for (int i = 0; i < 40; i++) {
        if (i == 20) {
            assert_int_equal(stall->length, 0);
            enter("cuCtxSynchronize", 0);
        }
        queue(1, 1, true);
        land(1);
        look(1);
    }
    assert_in_range(stall->length, 4 * SECOND, 5 * SECOND);
}

static void stopped_time_does_not_count(void **state G_GNUC_UNUSED)
{
    queue(0, 1, true);
    enter("cuStreamSynchronize", 1);
    look(3);
    uint64_t before = stall->length;
    stall_timer_skip_to(stall, now += 3600 * SECOND);
    look(1);
    assert_int_equal(stall->length, before + STEP);
}

static void work_first_seen_after_a_stop_is_older_than_its_waiter(void **state G_GNUC_UNUSED)
{
    look(1);
    queue(0, 1, false);
    queue(1, 40, true);
    enter("cuStreamSynchronize", 1);
    stall_timer_skip_to(stall, now += 10 * SECOND);
    for (int i = 0; i < 40; i++) {
        land(1);
        look(1);
        assert_int_equal(stall->length, 0);
    }
}

static void a_poll_counts_while_it_is_repeated_for_the_same_work(void **state G_GNUC_UNUSED)
{
    for (uint64_t i = 1; i <= 20; i++) {
        queue(0, i <= 10, false);
        page.header.poll =
            (struct page_poll){.time = now, .index = MIN(i, 10), .stream = 1, .thread = 7};
        look(1);
        assert_int_equal(stall->length, i <= 10 ? 0 : (i - 10) * STEP);
    }
    look(20);
    assert_int_equal(stall->length, 0);
}

static void patience_grows_with_the_programs_own_long_kernels(void **state G_GNUC_UNUSED)
{
    queue(0, 2, true);
    look(13);
    assert_int_equal(stall_timer_patience(stall, false), SECOND);
    assert_int_equal(stall_timer_patience(stall, true), 10 * SECOND);
    land(0);
    look(1);
    assert_int_equal(stall_timer_patience(stall, false), 6 * SECOND);
}

static void ops_without_marks_extend_the_limit(void **state G_GNUC_UNUSED)
{
    queue(0, 80, false);
    queue(1, 1, false);
    enter("cuStreamSynchronize", 2);
    look(1);
    assert_int_equal(stall_timer_limit(stall, SECOND), 10 * SECOND);
    assert_int_equal(stall_timer_limit(stall, 60 * SECOND), 60 * SECOND);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_a_mark_or_a_waiter_is_evidence),
        TEST(a_call_that_does_not_return_is_a_stall_on_the_host),
        TEST(no_timeout_ends_a_compilation),
        TEST(a_wait_is_as_long_as_the_work_before_it_stands_still),
        TEST(newer_work_excuses_a_kernel_only_while_nobody_waits),
        TEST(stopped_time_does_not_count),
        TEST(work_first_seen_after_a_stop_is_older_than_its_waiter),
        TEST(a_poll_counts_while_it_is_repeated_for_the_same_work),
        TEST(patience_grows_with_the_programs_own_long_kernels),
        TEST(ops_without_marks_extend_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
