/* What is read from the driver's progress counters, on streams that the test plays. */
#include "tests/unit/fake_trace.h"

#include "format/counters.h"

enum { SLOTS = 8, OPS_MAX = 64, TRIALS = 2000 };

static struct whole_page whole;
static struct page_stream *stream;
static _Alignas(COUNTER_LINE) uint32_t words[COUNTER_LINE / sizeof(uint32_t)];
static struct page_counter counters[OPS_MAX + 1]; /* by index */
static uint32_t launches;

/* Each word stands just short of its wrap. */
static void restart(void)
{
    memset(whole.page, 0, sizeof(struct page) + CHUNK_SIZE);
    memset(counters, 0, sizeof counters);
    stream = &whole.page->streams[0];
    *stream = (struct page_stream){.number = 1, .first_chunk = 1};
    launches = 0;
    for (size_t i = 0; i < SLOTS; i++)
        words[i] = -10U;
}

static int begin(void **state G_GNUC_UNUSED)
{
    whole = (struct whole_page){g_malloc(sizeof(struct page) + CHUNK_SIZE), 1};
    restart();
    return 0;
}

static int end(void **state G_GNUC_UNUSED)
{
    g_free(whole.page);
    return 0;
}

static void queue(enum op_kind kind, uint8_t flags)
{
    struct page_chunk *chunk = whole.page->chunks;
    struct page_op *op = (struct page_op *)(chunk->ops + chunk->used);
    *op = (struct page_op){.index = ++stream->queued,
                           .after = stream->marked,
                           .kind = kind,
                           .flags = flags,
                           .state = OP_QUEUED,
                           .has_counter = kind == OP_KERNEL};
    chunk->used += page_op_size(op);
    if (!op->has_counter)
        return;
    counters[op->index] =
        (struct page_counter){(uint64_t)&words[launches % SLOTS], launches / SLOTS * 4 - 7};
    launches++;
    memcpy(op + 1, &counters[op->index], sizeof *counters);
}

static void queue_kernels(unsigned count, uint8_t flags)
{
    while (count--)
        queue(OP_KERNEL, flags);
}

static void raise_counter(uint64_t index, bool ended)
{
    if (counters[index].address)
        *(uint32_t *)counters[index].address = counters[index].started + ended;
}

static void run_up_to(uint64_t running)
{
    for (uint64_t index = 1; index <= running; index++)
        raise_counter(index, index < running);
}

static bool read_line(const void *readable, uint64_t address, uint32_t *line)
{
    memcpy(line, (const void *)address, COUNTER_LINE);
    return readable;
}

static struct counter_reading reading(void)
{
    return counters_read(whole, 0, &(struct counter_source){read_line, words, true});
}

static void the_running_op_is_never_confirmed_or_held(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int trial = 0; trial < TRIALS; trial++) {
        restart();
        int count = g_rand_int_range(random, 1, OPS_MAX);
        for (int i = 0; i < count; i++)
            queue(g_rand_int_range(random, 0, 4) ? OP_KERNEL : g_rand_int_range(random, 1, 4), 0);
        uint64_t running = g_rand_int_range(random, 1, count + 1);
        run_up_to(running);
        struct counter_reading seen = reading();
        assert_true(seen.done < running && running < seen.held && !seen.contradicted);
        if (counters[running].address)
            assert_true(seen.done + 1 == running && seen.held == running + 1 && seen.running);
    }
}

static void a_stream_that_went_idle_is_clear(void **state G_GNUC_UNUSED)
{
    queue_kernels(20, 0);
    run_up_to(21);
    assert_true(reading().done == 20 && !reading().unfinished);
}

static void overlapping_launches_give_their_chain(void **state G_GNUC_UNUSED)
{
    queue_kernels(20, LAUNCH_OVERLAPS);
    run_up_to(5);
    raise_counter(6, true);
    raise_counter(7, false);
    struct counter_reading seen = reading();
    assert_true(seen.done == 4 && seen.held == 8 && !seen.contradicted);
}

static void counters_agree_with_what_is_known_to_have_finished(void **state G_GNUC_UNUSED)
{
    queue_kernels(6, 0);
    run_up_to(6);
    stream->confirmed = 5;
    assert_true(reading().agreed == 5 && !reading().contradicted);
}

static void a_counter_behind_a_sync_is_a_lie(void **state G_GNUC_UNUSED)
{
    queue_kernels(6, 0);
    run_up_to(3);
    stream->confirmed = 5;
    assert_true(reading().contradicted);
}

static void a_counter_ahead_of_a_mark_is_a_lie(void **state G_GNUC_UNUSED)
{
    queue_kernels(3, 0);
    stream->marked = 3;
    queue_kernels(1, 0);
    run_up_to(4);
    assert_true(reading().contradicted);
}

static void a_start_ahead_of_the_launch_before_is_a_lie(void **state G_GNUC_UNUSED)
{
    queue_kernels(6, 0);
    run_up_to(2);
    raise_counter(5, false);
    assert_true(reading().contradicted);
}

static void counters_that_cannot_be_read_say_nothing(void **state G_GNUC_UNUSED)
{
    queue_kernels(6, 0);
    run_up_to(3);
    struct counter_reading seen =
        counters_read(whole, 0, &(struct counter_source){read_line, NULL, true});
    assert_true(!seen.done && seen.held == 7 && !seen.unfinished && !seen.contradicted);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_running_op_is_never_confirmed_or_held),
        TEST(a_stream_that_went_idle_is_clear),
        TEST(overlapping_launches_give_their_chain),
        TEST(counters_agree_with_what_is_known_to_have_finished),
        TEST(a_counter_behind_a_sync_is_a_lie),
        TEST(a_counter_ahead_of_a_mark_is_a_lie),
        TEST(a_start_ahead_of_the_launch_before_is_a_lie),
        TEST(counters_that_cannot_be_read_say_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
