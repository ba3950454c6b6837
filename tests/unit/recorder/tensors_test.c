/* The table of tensors, against a plain list of all that there ever were. */
#include "tests/unit/recorder/harness.h"

#include <stdlib.h>

#include "preload/recorder/memory/memory.h"

#define BASE 0x7f0000000000ULL
enum { UNIT = 512, UNITS = 96, STEPS = 30000 };

static void change(uint64_t address, int64_t size, uint64_t launches, uint32_t stack)
{
    tensors_apply(0,
                  &(struct tensor_change){address, size, launches, site_make(stack, SITE_TENSOR)});
}

/* The last answer, with no size if there is none. */
static struct event_snapshot_tensor ask(uint64_t pointer, uint64_t launch)
{
    struct tensor_queries queries = {0};
    emitted.snapshot_tensor.last = (struct event_snapshot_tensor){0};
    tensors_ask(&queries, (struct bytes){(const uint8_t *)&pointer, sizeof pointer},
                (struct event_snapshot_tensor){.launch = launch, .when = launch - 1});
    tensors_describe(1, &queries);
    return emitted.snapshot_tensor.last;
}

static uint64_t bytes_in_tensors(void)
{
    struct event_memory_usage usage = {0};
    usage_read(&usage);
    free((void *)usage.rows.data);
    return usage.tensors;
}

static struct life {
    uint64_t address, size, made, dropped;
} lives[STEPS];

static const struct life *owner_at(size_t count, uint64_t pointer, uint64_t launch)
{
    for (const struct life *life = lives; life < lives + count; life++)
        if (pointer - life->address < life->size && life->made < launch && launch <= life->dropped)
            return life;
    return NULL;
}

static void an_answer_is_right_or_says_that_it_may_not_be(void **state)
{
    (void)state;
    unsigned seed = 1, owners = 0, formers = 0;
    struct life *holder[UNITS + 1] = {0};
    uint64_t launches = 1, held = 0;
    size_t count = 0;
    for (int step = 0; step < STEPS; step++, launches += rand_r(&seed) % 2) {
        unsigned unit = (unsigned)rand_r(&seed) % UNITS, end = unit;
        struct life *life = holder[unit];
        if (life) {
            change(life->address, -(int64_t)life->size, life->dropped = launches, 1);
            held -= life->size;
            for (unsigned i = 0; i < UNITS; i++)
                holder[i] = holder[i] == life ? NULL : holder[i];
            continue;
        }
        life = &lives[count++];
        do
            holder[end++] = life;
        while (end < UNITS && !holder[end] && rand_r(&seed) % 3);
        *life = (struct life){BASE + unit * (uint64_t)UNIT, (end - unit) * (uint64_t)UNIT, launches,
                              UINT64_MAX};
        change(life->address, (int64_t)life->size, launches, (uint32_t)count % 7 + 1);
        held += life->size;
    }
    assert_int_equal(bytes_in_tensors(), held);
    for (int i = 0; i < 400; i++) {
        bool is_recent = i % 2;
        uint64_t pointer = BASE + (uint64_t)rand_r(&seed) % ((uint64_t)UNITS * UNIT);
        uint64_t launch = launches - (uint64_t)rand_r(&seed) % (is_recent ? 1024 : launches);
        const struct life *owner = owner_at(count, pointer, launch);
        struct event_snapshot_tensor answer = ask(pointer, launch);
        if (!is_recent && (!answer.size || answer.is_doubtful))
            continue;
        assert_true(answer.size && !answer.is_doubtful);
        assert_int_equal(answer.is_former, !owner);
        assert_true(!owner || (answer.address == owner->address && answer.made == owner->made));
        owner ? owners++ : formers++;
    }
    assert_true(owners > 20 && formers > 20);
}

static void a_flood_of_small_tensors_leaves_room_for_large_ones(void **state)
{
    (void)state;
    enum { FLOOD = 100000 };
    const uint64_t large = BASE * 2;
    for (uint64_t i = 0; i < FLOOD; i++)
        change(BASE + i * UNIT, UNIT, 1, 1);
    change(large, LARGE_TENSOR, 1, 2);
    assert_int_equal(ask(large, 2).made_stack, 2);
    assert_int_equal(bytes_in_tensors(), (uint64_t)FLOOD * UNIT + LARGE_TENSOR);
    for (uint64_t i = 0; i < FLOOD; i++)
        change(BASE + i * UNIT, -UNIT, 2, 1);
    assert_int_equal(bytes_in_tensors(), LARGE_TENSOR);
}

static void dropped_tensors_make_way_for_new_addresses(void **state)
{
    (void)state;
    change(BASE, UNIT, 1, 5);
    for (uint64_t i = 1; i <= 150000; i++) {
        change(BASE + i * UNIT, UNIT, i, 1);
        change(BASE + i * UNIT, -UNIT, i + 1, 1);
    }
    assert_int_equal(ask(BASE, 150001).made_stack, 5);
    assert_int_equal(ask(BASE + 150000ULL * UNIT, 150001).made, 150000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RECORDER_TEST(an_answer_is_right_or_says_that_it_may_not_be),
        RECORDER_TEST(a_flood_of_small_tensors_leaves_room_for_large_ones),
        RECORDER_TEST(dropped_tensors_make_way_for_new_addresses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
