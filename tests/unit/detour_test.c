/* Each way that NVIDIA's static runtimes begin a function, and ways that must be left alone. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "preload/libraries/detour.h"

#define PAGE 4096
#define CODE(bytes) bytes, sizeof(bytes) - 1
#define GIVE_SUM "\x8d\x04\x37" /* lea (%rdi,%rsi), %eax */

typedef int sum(int, int);

static sum *original;

static int negated(int a, int b)
{
    return -original(a, b);
}

/* What the function gives for 3 and 4 once it is diverted, or 0 if it cannot be. */
static int diverted(const char *code, size_t size)
{
    uint8_t *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct detour *detour = (void *)(page + PAGE / 2);
    memcpy(page, code, size);
    bool can = detour_init(detour, page, size, (void *)negated);
    assert_memory_equal(page, code, size);
    if (can)
        detour_open(detour);
    assert_int_equal(page[0], (uint8_t)code[0]);
    assert_int_equal(mprotect(page, PAGE, PROT_READ | PROT_EXEC), 0);
    original = (sum *)detour->original;
    int result = can ? ((sum *)page)(3, 4) : 0;
    munmap(page, PAGE);
    return result;
}

static void a_frame_pointer_with_or_without_endbr64(void **state)
{
    (void)state;
#define FRAMED "\x55\x48\x89\xe5\x53\x48\x83\xec\x08" GIVE_SUM "\x48\x83\xc4\x08\x5b\x5d\xc3"
    assert_int_equal(diverted(CODE(FRAMED)), -7);
    assert_int_equal(diverted(CODE("\xf3\x0f\x1e\xfa" FRAMED)), -7);
    assert_int_equal(diverted(CODE("\x55\x66\x0f\xef\xc0\x48\x89\xe5" GIVE_SUM "\x5d\xc3")), -7);
}

static void saved_registers_without_a_frame_pointer(void **state)
{
    (void)state;
    assert_int_equal(diverted(CODE("\x41\x57\x41\x56\x41\x89\xfe" GIVE_SUM "\x41\x5e\x41\x5f\xc3")),
                     -7);
}

static void a_function_that_passes_the_call_on(void **state)
{
    (void)state;
    assert_int_equal(diverted(CODE("\x55\x48\x89\xe5\x5d\xe9\1\0\0\0\xcc" GIVE_SUM "\xc3")), -7);
    assert_int_equal(diverted(CODE("\xe9\1\0\0\0\xcc" GIVE_SUM "\xc3")), -7);
}

static void a_breakpoint_a_load_or_a_short_function_is_refused(void **state)
{
    (void)state;
    assert_int_equal(diverted(CODE("\xcc\x48\x89\xe5\x41\x57\x41\x56\x41\x55")), 0);
    assert_int_equal(diverted(CODE("\x55\x48\x89\xe5\xcc\x57\x41\x56\x41\x55")), 0);
    assert_int_equal(diverted(CODE("\x55\x48\x8b\x05\0\0\0\0\x5d\xc3")), 0);
    assert_int_equal(diverted(CODE("\x55\x48\x89\x05\0\0\0\0\x5d\xc3")), 0);
    assert_int_equal(diverted(CODE("\x55\x48\x89\xe5")), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_pointer_with_or_without_endbr64),
        cmocka_unit_test(saved_registers_without_a_frame_pointer),
        cmocka_unit_test(a_function_that_passes_the_call_on),
        cmocka_unit_test(a_breakpoint_a_load_or_a_short_function_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
