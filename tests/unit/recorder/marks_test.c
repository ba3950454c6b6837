/* When a mark is queued, and when it is put off or left out. */
#include "tests/unit/recorder/harness.h"

enum { STREAM = 0x10, CONNECTIONS = 8 };

static void create_streams(unsigned count)
{
    while (count--)
        create_stream(STREAM + count);
}

static void a_mark_follows_each_launch(void **state)
{
    (void)state;
    launch_many(10, STREAM);
    assert_int_equal(marks_queued, 10);
}

static void light_mode_marks_every_sixteenth_launch(void **state)
{
    (void)state;
    fake_preload.settings.mode = MODE_LIGHT;
    launch_many(16, STREAM);
    assert_int_equal(marks_queued, 0);
    launch_many(17, STREAM);
    assert_int_equal(marks_queued, 2);
}

static void a_mark_waits_for_the_next_launch_when_streams_share_connections(void **state)
{
    (void)state;
    create_streams(CONNECTIONS - 1);
    launch_many(1, STREAM);
    assert_int_equal(marks_queued, 0);
    launch_many(1, STREAM);
    assert_int_equal(marks_queued, 1);
    land_marks(1);
    assert_int_equal(unconfirmed_ops(STREAM), 1);
}

static void a_destroyed_stream_frees_its_connection(void **state)
{
    (void)state;
    create_streams(CONNECTIONS - 1);
    assert_true(streams_share_connections());
    CALL(CUDA_SUCCESS, cuStreamDestroy_v2, STREAM);
    assert_false(streams_share_connections());
}

static void a_context_that_is_reset_frees_its_streams_connections(void **state)
{
    (void)state;
    create_streams(CONNECTIONS);
    assert_true(streams_share_connections());
    CALL(CUDA_SUCCESS, cuDevicePrimaryCtxReset_v2, 0);
    assert_false(streams_share_connections());
}

static void a_stream_gets_its_last_mark_before_it_is_destroyed(void **state)
{
    (void)state;
    fake_preload.settings.mode = MODE_LIGHT;
    launch_many(3, STREAM);
    CALL(CUDA_SUCCESS, cuStreamDestroy_v2, STREAM);
    land_marks(1);
    assert_int_equal(unconfirmed_ops(STREAM), 0);
}

static void marks_stop_behind_a_wait_that_the_host_releases(void **state)
{
    (void)state;
    CALL(CUDA_SUCCESS, cuStreamWaitValue32_v2, STREAM);
    launch_many(100, STREAM);
    assert_int_equal(marks_queued, 16);
    land_marks(16);
    launch_many(1, STREAM);
    land_marks(2);
    assert_int_equal(unconfirmed_ops(STREAM), 0);
}

static void *launch_three_times(void *unused)
{
    launch_many(3, STREAM);
    return unused;
}

static void a_launch_that_blocks_lets_others_pass_unmarked(void **state)
{
    (void)state;
    pthread_t thread;
    begin_launch(1, STREAM, 0);
    pthread_create(&thread, NULL, launch_three_times, NULL);
    pthread_join(thread, NULL);
    assert_int_equal(marks_queued, 0);
    /* Which is what spares the second and the third their wait. */
    assert_int_equal(stream_of(STREAM)->order_timed_out_at, stream_of(STREAM)->last_issued);
    end_call(CUDA_SUCCESS);
    land_marks(1);
    assert_int_equal(unconfirmed_ops(STREAM), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RECORDER_TEST(a_mark_follows_each_launch),
        RECORDER_TEST(light_mode_marks_every_sixteenth_launch),
        RECORDER_TEST(a_mark_waits_for_the_next_launch_when_streams_share_connections),
        RECORDER_TEST(a_destroyed_stream_frees_its_connection),
        RECORDER_TEST(a_context_that_is_reset_frees_its_streams_connections),
        RECORDER_TEST(a_stream_gets_its_last_mark_before_it_is_destroyed),
        RECORDER_TEST(marks_stop_behind_a_wait_that_the_host_releases),
        RECORDER_TEST(a_launch_that_blocks_lets_others_pass_unmarked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
