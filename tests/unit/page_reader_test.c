/* What page_to_snapshot() lists, on pages that the test writes. */
#include "tests/unit/fake_trace.h"

#include "analyzer/read/page_model.h"
#include "analyzer/read/upgrade/upgrade.h"

enum { CHUNKS = 80 };

static struct whole_page whole;
static struct page_stream *slot;
static uint32_t last_chunk;

static int begin(void **state)
{
    whole =
        (struct whole_page){g_malloc0(sizeof(struct page) + (size_t)CHUNKS * CHUNK_SIZE), CHUNKS};
    slot = &whole.page->streams[0];
    *slot = (struct page_stream){.number = 1, .first_chunk = 1};
    last_chunk = 1;
    return fake_trace_init(state);
}

static int end(void **state)
{
    g_free(whole.page);
    return fake_trace_deinit(state);
}

static struct page_op *queue(unsigned count, bool marked)
{
    struct page_op *op = NULL;
    for (; count; count--) {
        struct page_chunk *chunk = &whole.page->chunks[last_chunk - 1];
        if (chunk->used + sizeof *op > sizeof chunk->ops) {
            chunk->next = ++last_chunk;
            chunk++;
        }
        op = (struct page_op *)(chunk->ops + chunk->used);
        chunk->used += sizeof *op;
        slot->last_faultable = ++slot->queued;
        *op = (struct page_op){.index = slot->queued, .after = slot->marked, .state = OP_QUEUED};
        slot->marked = marked ? slot->queued : slot->marked;
    }
    return op;
}

static const struct snapshot *list(void)
{
    static const struct event_snapshot event;
    struct snapshot *snapshot = snapshot_create(fake_trace.process, &event, 0);
    page_list_work(whole, (struct entry_names){0}, snapshot);
    return snapshot;
}

static uint64_t index_at(const struct snapshot *snapshot, guint position)
{
    return ((const struct event_snapshot_op *)snapshot->ops->pdata[position])->index;
}

static void finished_ops_are_left_out_and_held_ones_counted(void **state G_GNUC_UNUSED)
{
    queue(100, true);
    whole.page->marks[0][0] = 30;
    const struct snapshot *snapshot = list();
    const struct event_snapshot_stream *stream = snapshot_stream(snapshot, 1);
    assert_true(stream->marked && stream->done == 30 && stream->behind == 69 && !stream->unlisted);
    assert_int_equal(snapshot->ops->len, 9);
    assert_int_equal(index_at(snapshot, 0), 31);
    whole.page->marks[0][0] = 100;
    assert_int_equal(list()->streams->len, 0);
}

static void the_op_of_a_call_in_progress_is_listed_however_far_back(void **state G_GNUC_UNUSED)
{
    queue(500, true)->state = OP_ISSUING;
    const struct snapshot *snapshot = list();
    assert_int_equal(index_at(snapshot, snapshot->ops->len - 1), 500);
}

static void of_a_long_run_without_marks_the_newest_are_listed(void **state G_GNUC_UNUSED)
{
    queue(5000, false);
    const struct snapshot *snapshot = list();
    assert_int_equal(index_at(snapshot, snapshot->ops->len - 1), 5000);
    assert_int_equal(snapshot->ops->len + snapshot_stream(snapshot, 1)->unlisted, 5000);
}

static void a_dropped_op_is_unlisted_unless_a_mark_holds_it_back(void **state G_GNUC_UNUSED)
{
    queue(1, false);
    slot->dropped = ++slot->queued;
    queue(3, true);
    assert_int_equal(snapshot_stream(list(), 1)->unlisted, 1);
    slot->confirmed = 2;
    slot->dropped = slot->last_faultable = ++slot->queued;
    assert_int_equal(snapshot_stream(list(), 1)->unlisted, 0);
}

static void ops_in_a_chunk_that_is_missing_are_unlisted(void **state G_GNUC_UNUSED)
{
    queue(200, false);
    whole.chunk_count = 1;
    assert_int_not_equal(snapshot_stream(list(), 1)->unlisted, 0);
}

static void a_spoilt_page_lists_only_unfinished_ops_in_order(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    queue(300, false);
    size_t size = sizeof(struct page) + (size_t)CHUNKS * CHUNK_SIZE;
    g_autofree void *original = g_memdup2(whole.page, size);
    for (int round = 0; round < 500; round++) {
        memcpy(whole.page, original, size);
        for (int i = 0; i < 20; i++) {
            uint8_t *part = i ? (uint8_t *)whole.page->chunks : (uint8_t *)slot;
            part[g_rand_int_range(random, 0, i ? 4 * CHUNK_SIZE : (int)sizeof *slot)] =
                (uint8_t)g_rand_int(random);
        }
        const struct snapshot *snapshot = list();
        uint64_t last = 0;
        FOR_EACH (const struct event_snapshot_op, op, snapshot->ops) {
            const struct event_snapshot_stream *stream = snapshot_stream(snapshot, op->stream);
            assert_true(op->index > MAX(last, stream->done) && op->index <= stream->queued);
            last = op->index;
        }
    }
}

static void keep_launch(const struct event *event, void *launch)
{
    assert_string_equal(event->as.launch.call, "cuLaunchKernel");
    *(uint64_t *)launch = event->as.launch.launch;
}

static void only_a_page_of_format_1_has_whole_events_in_its_batches(void **state G_GNUC_UNUSED)
{
    struct page_chunk batch = {.used = 256};
    memcpy(batch.ops, &(struct event_launch){.launch = 7}, sizeof(struct event_launch));
    g_strlcpy((char *)batch.ops + 96, "cuLaunchKernel", 32);
    uint64_t launch = 0;
    assert_true(upgrade_batch(whole.page, &batch, (struct event){0}, keep_launch, &launch));
    assert_int_equal(launch, 7);
    for (whole.page->header.format = 1; whole.page->header.format <= 3; whole.page->header.format++)
        assert_false(upgrade_batch(whole.page, &batch, (struct event){0}, keep_launch, &launch));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(finished_ops_are_left_out_and_held_ones_counted),
        TEST(the_op_of_a_call_in_progress_is_listed_however_far_back),
        TEST(of_a_long_run_without_marks_the_newest_are_listed),
        TEST(a_dropped_op_is_unlisted_unless_a_mark_holds_it_back),
        TEST(ops_in_a_chunk_that_is_missing_are_unlisted),
        TEST(a_spoilt_page_lists_only_unfinished_ops_in_order),
        TEST(only_a_page_of_format_1_has_whole_events_in_its_batches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
