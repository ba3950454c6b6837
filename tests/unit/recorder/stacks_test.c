/* Recalling a stack without unwinding it. This file is built without frame pointers. */
#include "tests/unit/recorder/harness.h"

#include "preload/recorder/stacks/unwind.h"

#define OWN_FRAME static __attribute__((noinline))

enum { ROUNDS = 4 };

static uint64_t recalled, unwound;
static volatile int after_call; /* so that no call becomes a jump */
static volatile enum answer in_handler;

OWN_FRAME void wrapper(void)
{
    uint64_t args[1] = {0}, frames[FRAMES_MAX];
    uint32_t count;
    struct record record = {.args = args, .caller = __builtin_return_address(0)};
    recalled = unwind_recall(&record);
    unwound = unwind(&record, frames, &count);
    assert_true(count > 3);
}

OWN_FRAME void library(void)
{
    wrapper();
    after_call = 0;
}

OWN_FRAME void one_caller(void)
{
    library();
    after_call = 1;
}

OWN_FRAME void another_caller(void)
{
    library();
    after_call = 2;
}

static void stacks_that_differ_only_further_out_are_recalled_apart(void **state)
{
    (void)state;
    static void (*const callers[])(void) = {one_caller, another_caller};
    uint64_t hashes[2] = {0};
    create_stream(1);
    fake_preload.link()->stack_end = UINTPTR_MAX;
    for (volatile int i = 0; i < 2 * ROUNDS; i++) {
        callers[i % 2]();
        assert_int_equal(recalled, i < 4 ? 0 : unwound);
        hashes[i % 2] = unwound;
    }
    assert_int_not_equal(hashes[0], hashes[1]);
}

static void look_for_handler(int signal)
{
    (void)signal;
    in_handler = stack_has_signal_frame();
}

static void a_signal_handler_is_told_from_other_code(void **state)
{
    (void)state;
    assert_int_equal(stack_has_signal_frame(), NO);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = look_for_handler}, NULL);
    raise(SIGUSR1);
    assert_int_equal(in_handler, YES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RECORDER_TEST(stacks_that_differ_only_further_out_are_recalled_apart),
        RECORDER_TEST(a_signal_handler_is_told_from_other_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
