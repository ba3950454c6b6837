/* Each way that NVIDIA's static runtimes begin a function, and ways that must be left alone. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "preload/cpu/detour.h"

#define PAGE ((size_t)getpagesize())
#define CODE(bytes) bytes, sizeof(bytes) - 1

typedef int sum(int, int);

static sum *original;

static int negated(int a, int b)
{
    return -original(a, b);
}

/* Branches into such a page must land where the code expects them. */
static int guard_if_marked(const char *code)
{
#ifdef __aarch64__
    bool marked = memcmp(code + 2, "\x03\xd5", 2) == 0;
    return marked && getauxval(AT_HWCAP2) & HWCAP2_BTI ? PROT_BTI : 0;
#else
    (void)code;
    return 0;
#endif
}

/* What the function gives for 3 and 4 once it is diverted, or 0 if it cannot be. */
static int diverted(const char *code, size_t size)
{
    uint8_t *page =
        mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct detour *detour = (void *)(page + PAGE);
    memcpy(page, code, size);
    bool can = detour_init(detour, page, size, (void *)negated);
    assert_memory_equal(page, code, size);
    if (can)
        detour_open(detour);
#ifdef __x86_64__
    assert_int_equal(page[0], (uint8_t)code[0]);
#endif
    assert_int_equal(mprotect(page, PAGE, PROT_READ | PROT_EXEC | guard_if_marked(code)), 0);
    assert_int_equal(mprotect(detour, PAGE, PROT_READ | PROT_EXEC), 0);
    original = (sum *)detour->original;
    int result = can ? ((sum *)page)(3, 4) : 0;
    munmap(page, 2 * PAGE);
    return result;
}

#ifdef __x86_64__
#define GIVE_SUM "\x8d\x04\x37" /* lea (%rdi,%rsi), %eax */

static void a_frame_pointer_with_or_without_a_landing_mark(void **state)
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
#else
#define GIVE_SUM "\0\0\1\x0b"
#define RETURN "\xc0\x03\x5f\xd6"
#define BTI "\x5f\x24\x03\xd5"
#define SKIP_BREAKPOINT "\2\0\0\x14" BREAKPOINT
#define BREAKPOINT "\0\0\x20\xd4"
/* stp x29, x30, [sp, -16]!; mov x29, sp; ...; ldp x29, x30, [sp], 16 */
#define FRAMED "\xfd\x7b\xbf\xa9\xfd\x03\0\x91" GIVE_SUM "\xfd\x7b\xc1\xa8"

static void a_frame_pointer_with_or_without_a_landing_mark(void **state)
{
    (void)state;
    assert_int_equal(diverted(CODE(FRAMED RETURN)), -7);
    assert_int_equal(diverted(CODE(BTI FRAMED RETURN)), -7);
    /* paciasp and autiasp, and then the same with the other key */
    assert_int_equal(diverted(CODE("\x3f\x23\x03\xd5" FRAMED "\xbf\x23\x03\xd5" RETURN)), -7);
    assert_int_equal(diverted(CODE("\x7f\x23\x03\xd5" FRAMED "\xff\x23\x03\xd5" RETURN)), -7);
}

static void saved_registers_without_a_frame_pointer(void **state)
{
    (void)state;
    /* sub sp, sp, 16; and str x30, [sp, -16]! */
    assert_int_equal(diverted(CODE("\xff\x43\0\xd1" GIVE_SUM "\xff\x43\0\x91" RETURN)), -7);
    assert_int_equal(diverted(CODE("\xfe\x0f\x1f\xf8" GIVE_SUM "\xfe\x07\x41\xf8" RETURN)), -7);
}

static void a_function_that_passes_the_call_on(void **state)
{
    (void)state;
    assert_int_equal(diverted(CODE(SKIP_BREAKPOINT GIVE_SUM RETURN)), -7);
    assert_int_equal(diverted(CODE(BTI SKIP_BREAKPOINT GIVE_SUM RETURN)), -7);
}

static void a_breakpoint_a_load_or_a_short_function_is_refused(void **state)
{
    (void)state;
    assert_int_equal(diverted(CODE(BREAKPOINT RETURN)), 0);
    assert_int_equal(diverted(CODE("\2\0\0\x90" RETURN)), 0);   /* adrp x2, . */
    assert_int_equal(diverted(CODE("\x42\0\0\x58" RETURN)), 0); /* ldr x2, . + 8 */
    assert_int_equal(diverted(CODE("\x20\0\0\xb4" RETURN)), 0); /* cbz x0, . + 4 */
    assert_int_equal(diverted(CODE(BTI)), 0);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_pointer_with_or_without_a_landing_mark),
        cmocka_unit_test(saved_registers_without_a_frame_pointer),
        cmocka_unit_test(a_function_that_passes_the_call_on),
        cmocka_unit_test(a_breakpoint_a_load_or_a_short_function_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
