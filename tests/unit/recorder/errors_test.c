/* The table of failed calls: telling them apart, their retries, and whether the thread went on. */
#include "tests/unit/recorder/harness.h"

#include "preload/recorder/faults/sticky_error.h"

enum { STREAM = 0x10, DETAILED_ERRORS = 32768 };
#define BUFFER 0x7f0000000000
#define OTHER_BUFFER 0x7f1000000000
#define REFUSED CUDA_ERROR_INVALID_VALUE

static void refuse_kernels(uint64_t first, unsigned count)
{
    for (uint64_t kernel = first; kernel < first + count; kernel++)
        launch_giving(REFUSED, kernel, STREAM, BUFFER);
}

static void allocate(CUresult result, uint64_t size)
{
    static uint64_t address;
    address += size;
    CALL(result, cuMemAlloc_v2, (uint64_t)&address, size);
}

static void a_repeated_error_is_written_once_and_counted(void **state)
{
    (void)state;
    for (int i = 0; i < 5; i++)
        refuse_kernels(1, 1);
    assert_int_equal(emitted.error.count, 1);
    assert_int_equal(page->error_counts[emitted.error.last.id], 5);
    errors_emit_totals();
    assert_int_equal(emitted.error_count.last.count, 5);
    assert_true(emitted.error_count.last.last_time > 0);
}

static void errors_are_told_apart_until_the_trace_says_otherwise(void **state)
{
    (void)state;
    refuse_kernels(1, DETAILED_ERRORS + 1);
    assert_int_equal(emitted.error.count, DETAILED_ERRORS + 1);
    assert_int_equal(emitted.table_full.count, 0);
    refuse_kernels(DETAILED_ERRORS + 2, 2);
    assert_int_equal(emitted.error.count, DETAILED_ERRORS + 1);
    assert_int_equal(emitted.table_full.count, 1);
    CALL(CUDA_ERROR_ILLEGAL_ADDRESS, cuStreamSynchronize, STREAM);
    assert_int_equal(emitted.error.last.code, CUDA_ERROR_ILLEGAL_ADDRESS);
}

static void ids_leave_out_those_of_other_libraries(void **state)
{
    (void)state;
    refuse_kernels(1, TEST_LIBRARY_ERRORS);
    assert_int_equal(emitted.error.last.id, 2 * TEST_LIBRARY_ERRORS);
}

static void a_retry_is_written_when_it_is_the_closest_so_far(void **state)
{
    (void)state;
    refuse_kernels(1, 1);
    launch_giving(CUDA_SUCCESS, 2, STREAM, OTHER_BUFFER);
    assert_int_equal(emitted.retry.count, 1);
    assert_true(emitted.retry.last.same_stack && emitted.retry.last.compared);
    assert_false(emitted.retry.last.same_kernel || emitted.retry.last.same_target);
    launch_giving(CUDA_SUCCESS, 3, STREAM, OTHER_BUFFER);
    assert_int_equal(emitted.retry.count, 1);
    launch_giving(CUDA_SUCCESS, 1, STREAM, BUFFER);
    assert_int_equal(emitted.retry.count, 2);
    assert_true(emitted.retry.last.same_kernel && emitted.retry.last.same_target);
    launch_giving(CUDA_SUCCESS, 1, STREAM, OTHER_BUFFER);
    assert_int_equal(emitted.retry.count, 2);
}

static void a_launch_is_retried_only_in_its_own_test(void **state)
{
    (void)state;
    page->tests.count = 1;
    refuse_kernels(1, 1);
    page->tests.count = 2;
    launch_giving(CUDA_SUCCESS, 1, STREAM, BUFFER);
    assert_false(emitted.retry.last.same_kernel || emitted.retry.last.same_stack ||
                 emitted.retry.last.compared);
    refuse_kernels(2, 1);
    launch_giving(CUDA_SUCCESS, 2, STREAM, BUFFER);
    assert_true(emitted.retry.last.same_kernel && emitted.retry.last.same_target);
}

static void an_error_that_comes_again_awaits_another_retry(void **state)
{
    (void)state;
    for (int i = 0; i < 100; i++) {
        refuse_kernels(1, 1);
        launch_giving(CUDA_SUCCESS, 1, STREAM, BUFFER);
    }
    assert_int_equal(emitted.retry.count, 16);
    assert_int_equal(emitted.error_passed.count, PROMPT_PASSES);
    errors_emit_totals();
    assert_int_equal(emitted.retry.last.count, 100);
    assert_int_equal(emitted.error_passed.last.count, 100);
}

static void a_success_finds_its_own_error_among_thousands(void **state)
{
    (void)state;
    refuse_kernels(1, 3000);
    launch_giving(CUDA_SUCCESS, 5000, STREAM, BUFFER);
    assert_int_equal(emitted.retry.count, 3000);
    launch_giving(CUDA_SUCCESS, 1234, STREAM, BUFFER);
    assert_int_equal(emitted.retry.count, 3001);
    assert_int_equal(emitted.retry.last.error, 1234);
}

static void an_error_that_the_page_does_not_count_is_counted_at_once_after_a_retry(void **state)
{
    (void)state;
    refuse_kernels(1, PAGE_ERRORS);
    launch_giving(CUDA_SUCCESS, PAGE_ERRORS, STREAM, BUFFER);
    refuse_kernels(PAGE_ERRORS, 1);
    assert_int_equal(emitted.error_count.last.error, PAGE_ERRORS);
    assert_int_equal(emitted.error_count.last.count, 2);
}

static void a_quarter_of_a_failed_allocation_is_of_like_size(void **state)
{
    (void)state;
    allocate(CUDA_ERROR_OUT_OF_MEMORY, 4096);
    allocate(CUDA_SUCCESS, 1023);
    assert_int_equal(emitted.retry.count, 1);
    assert_false(emitted.retry.last.like_size);
    allocate(CUDA_SUCCESS, 1024);
    assert_true(emitted.retry.last.like_size);
}

static void a_refused_query_has_its_arguments_and_site_in_light_mode_too(void **state)
{
    (void)state;
    fake_preload.settings.mode = MODE_LIGHT;
    CALL(REFUSED, cuTensorMapEncodeTiled, 0, 7, 2);
    assert_string_equal(emitted.error.last.call, "cuTensorMapEncodeTiled");
    assert_int_equal(emitted.error.last.args.count, 12);
    assert_int_equal(emitted.error.last.args.data[1], 7);
    assert_int_not_equal(emitted.error.last.stack, 0);
}

static void cleaning_up_is_not_going_on(void **state)
{
    (void)state;
    CALL(REFUSED, cuTensorMapEncodeTiled, 0);
    CALL(CUDA_SUCCESS, cuStreamSynchronize, STREAM);
    CALL(CUDA_SUCCESS, cuMemFree_v2, BUFFER);
    threads_set_exiting();
    launch_many(1, STREAM);
    errors_emit_totals();
    assert_int_equal(emitted.error_passed.count, 0);
}

static void *launch_once(void *unused)
{
    launch_many(1, STREAM);
    return unused;
}

static void only_the_failing_thread_can_go_on(void **state)
{
    (void)state;
    pthread_t thread;
    CALL(REFUSED, cuTensorMapEncodeTiled, 0);
    pthread_create(&thread, NULL, launch_once, NULL);
    pthread_join(thread, NULL);
    assert_int_equal(emitted.error_passed.count, 0);
    launch_many(2, STREAM);
    assert_int_equal(emitted.error_passed.count, 1);
    assert_string_equal(emitted.error_passed.last.call, "cuLaunchKernel");
}

static void a_query_that_succeeds_later_has_been_passed(void **state)
{
    (void)state;
    CALL(REFUSED, cuTensorMapEncodeTiled, 0);
    fake_preload.link()->counts[API_cuTensorMapEncodeTiled]++;
    errors_emit_totals();
    assert_string_equal(emitted.error_passed.last.call, "cuTensorMapEncodeTiled");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RECORDER_TEST(a_repeated_error_is_written_once_and_counted),
        RECORDER_TEST(errors_are_told_apart_until_the_trace_says_otherwise),
        RECORDER_TEST(ids_leave_out_those_of_other_libraries),
        RECORDER_TEST(a_retry_is_written_when_it_is_the_closest_so_far),
        RECORDER_TEST(a_launch_is_retried_only_in_its_own_test),
        RECORDER_TEST(an_error_that_comes_again_awaits_another_retry),
        RECORDER_TEST(a_success_finds_its_own_error_among_thousands),
        RECORDER_TEST(an_error_that_the_page_does_not_count_is_counted_at_once_after_a_retry),
        RECORDER_TEST(a_quarter_of_a_failed_allocation_is_of_like_size),
        RECORDER_TEST(a_refused_query_has_its_arguments_and_site_in_light_mode_too),
        RECORDER_TEST(cleaning_up_is_not_going_on),
        RECORDER_TEST(only_the_failing_thread_can_go_on),
        RECORDER_TEST(a_query_that_succeeds_later_has_been_passed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
