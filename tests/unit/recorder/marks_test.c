/* When a mark is queued, and when it is put off or left out. */
#include "tests/unit/recorder/harness.h"

enum { STREAM = 0x10, CONNECTIONS = 8, DRIVER_QUEUE = 1021 };

static void create_streams(unsigned count)
{
    while (count--)
        create_stream(STREAM + count);
}

static void a_mark_goes_ahead_of_each_launch_and_never_last(void **state)
{
    (void)state;
    launch_many(10, STREAM);
    assert_int_equal(marks_queued, 9);
    CALL(CUDA_SUCCESS, cuMemsetD8Async, 0x100000, 0, 64, STREAM);
    CALL(CUDA_SUCCESS, cuStreamDestroy_v2, STREAM);
    assert_int_equal(marks_queued, 9);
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

static void a_backlog_leaves_room_for_960_launches_in_every_mode(void **state)
{
    (void)state;
    for (int mode = MODE_LIGHT; mode <= MODE_DEEP; mode++) {
        unsigned before = marks_queued;
        fake_preload.settings.mode = mode;
        launch_many(3 * DRIVER_QUEUE, STREAM + mode);
        assert_in_range(marks_queued - before, 1, DRIVER_QUEUE - 960 - 1);
    }
}

static void marks_thin_out_evenly_and_come_back_when_the_backlog_goes(void **state)
{
    (void)state;
    launch_many(33, STREAM);
    assert_int_equal(marks_queued, 32);
    launch_many(960, STREAM);
    assert_int_equal(marks_queued, MARKS_MAX);
    land_marks(MARKS_MAX);
    assert_in_range(unconfirmed_ops(STREAM), 1, 80);
    launch_many(10, STREAM);
    assert_int_equal(marks_queued, MARKS_MAX + 10);
}

static void streams_that_share_a_connection_share_its_marks(void **state)
{
    (void)state;
    create_streams(2 * CONNECTIONS);
    launch_many(DRIVER_QUEUE, STREAM);
    assert_in_range(marks_queued, 1, MARKS_MAX / 3);
}

static void a_destroyed_stream_frees_its_connection(void **state)
{
    (void)state;
    create_streams(CONNECTIONS);
    assert_int_equal(streams_per_connection(), 2);
    CALL(CUDA_SUCCESS, cuStreamDestroy_v2, STREAM);
    assert_int_equal(streams_per_connection(), 1);
}

static void a_context_that_is_reset_frees_its_streams_connections(void **state)
{
    (void)state;
    create_streams(CONNECTIONS);
    CALL(CUDA_SUCCESS, cuDevicePrimaryCtxReset_v2, 0);
    assert_int_equal(streams_per_connection(), 1);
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
    launch_many(1, STREAM);
    land_marks(1);
    assert_int_equal(unconfirmed_ops(STREAM), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RECORDER_TEST(a_mark_goes_ahead_of_each_launch_and_never_last),
        RECORDER_TEST(light_mode_marks_every_sixteenth_launch),
        RECORDER_TEST(a_backlog_leaves_room_for_960_launches_in_every_mode),
        RECORDER_TEST(marks_thin_out_evenly_and_come_back_when_the_backlog_goes),
        RECORDER_TEST(streams_that_share_a_connection_share_its_marks),
        RECORDER_TEST(a_destroyed_stream_frees_its_connection),
        RECORDER_TEST(a_context_that_is_reset_frees_its_streams_connections),
        RECORDER_TEST(a_launch_that_blocks_lets_others_pass_unmarked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
