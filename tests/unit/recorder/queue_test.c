/* Which ops a stream's queue holds, and what confirms them. */
#include "tests/unit/recorder/harness.h"

enum { STREAM = 0x10, OTHER = 0x20, EVENT = 0x30 };

static void a_mark_confirms_only_the_ops_before_it(void **state)
{
    (void)state;
    launch_many(5, STREAM);
    assert_int_equal(unconfirmed_ops(STREAM), 5);
    land_marks(3);
    assert_int_equal(unconfirmed_ops(STREAM), 2);
    assert_int_equal(listed_ops(STREAM), 2);
}

static void marks_are_read_rightly_where_their_32_bits_wrap(void **state)
{
    (void)state;
    launch_many(10, STREAM);
    for (int i = 0; i < 300; i++) {
        launch_many(1, STREAM);
        land_marks(1);
        assert_int_equal(unconfirmed_ops(STREAM), 10);
    }
    assert_true(stream_of(STREAM)->slot->queued > UINT32_MAX);
}

static void only_a_successful_sync_confirms_and_only_its_stream(void **state)
{
    (void)state;
    launch_many(2, STREAM);
    launch_many(3, OTHER);
    CALL(CUDA_ERROR_NOT_READY, cuStreamQuery, STREAM);
    assert_int_equal(unconfirmed_ops(STREAM), 2);
    CALL(CUDA_SUCCESS, cuStreamSynchronize, STREAM);
    assert_int_equal(unconfirmed_ops(STREAM), 0);
    assert_int_equal(unconfirmed_ops(OTHER), 3);
}

static void an_event_confirms_the_ops_before_it(void **state)
{
    (void)state;
    launch_many(2, STREAM);
    CALL(CUDA_SUCCESS, cuEventRecord, EVENT, STREAM);
    launch_many(3, STREAM);
    CALL(CUDA_SUCCESS, cuEventSynchronize, EVENT);
    assert_int_equal(unconfirmed_ops(STREAM), 3);
}

static void a_wait_that_has_passed_confirms_the_other_stream(void **state)
{
    (void)state;
    launch_many(2, STREAM);
    CALL(CUDA_SUCCESS, cuEventRecord, EVENT, STREAM);
    CALL(CUDA_SUCCESS, cuStreamWaitEvent, OTHER, EVENT);
    assert_int_equal(unconfirmed_ops(STREAM), 2);
    CALL(CUDA_SUCCESS, cuStreamSynchronize, OTHER);
    assert_int_equal(unconfirmed_ops(STREAM), 0);
}

static void *launch_once(void *unused)
{
    launch_many(1, STREAM);
    return unused;
}

static void a_context_sync_leaves_out_work_given_while_it_waited(void **state)
{
    (void)state;
    pthread_t thread;
    launch_many(1, OTHER);
    BEGIN(cuCtxSynchronize, 0);
    pthread_create(&thread, NULL, launch_once, NULL);
    pthread_join(thread, NULL);
    end_call(CUDA_SUCCESS);
    assert_int_equal(unconfirmed_ops(OTHER), 0);
    assert_int_equal(unconfirmed_ops(STREAM), 1);
}

static void the_page_does_not_grow_while_the_gpu_keeps_up(void **state)
{
    (void)state;
    launch_many(1, STREAM);
    uint64_t used = page->used;
    for (int round = 0; round < 500; round++) {
        launch_many(20, STREAM);
        land_marks(20);
    }
    assert_int_equal(page->used, used);
}

static void an_op_that_finds_no_room_is_still_unconfirmed(void **state)
{
    (void)state;
    unsigned count = PAGE_CHUNKS * (CHUNK_SIZE / sizeof(struct page_op));
    launch_many(count, STREAM);
    const struct page_stream *slot = stream_of(STREAM)->slot;
    assert_in_range(listed_ops(STREAM), count / 2, count - 1);
    assert_int_equal(slot->dropped, slot->queued);
    assert_int_equal(unconfirmed_ops(STREAM), count);
}

static void more_busy_streams_than_slots_are_a_gap(void **state)
{
    (void)state;
    for (uint64_t i = 0; i < PAGE_STREAMS; i++)
        launch_many(1, STREAM + i);
    assert_int_equal(emitted.gaps, 0);
    launch_many(1, STREAM + PAGE_STREAMS);
    assert_int_equal(emitted.gaps, 1);
    CALL(CUDA_SUCCESS, cuStreamSynchronize, STREAM);
    launch_many(1, STREAM + PAGE_STREAMS);
    assert_int_equal(emitted.gaps, 1);
    assert_int_equal(unconfirmed_ops(STREAM + PAGE_STREAMS), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RECORDER_TEST(a_mark_confirms_only_the_ops_before_it),
        RECORDER_TEST(marks_are_read_rightly_where_their_32_bits_wrap),
        RECORDER_TEST(only_a_successful_sync_confirms_and_only_its_stream),
        RECORDER_TEST(an_event_confirms_the_ops_before_it),
        RECORDER_TEST(a_wait_that_has_passed_confirms_the_other_stream),
        RECORDER_TEST(a_context_sync_leaves_out_work_given_while_it_waited),
        RECORDER_TEST(the_page_does_not_grow_while_the_gpu_keeps_up),
        RECORDER_TEST(an_op_that_finds_no_room_is_still_unconfirmed),
        RECORDER_TEST(more_busy_streams_than_slots_are_a_gap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
