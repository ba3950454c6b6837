#include <glib/gstdio.h>
#include <unistd.h>

#include "analyzer/findings/suppressions.h"
#include "tests/unit/fake_trace.h"

static struct suppressions *load(const char *bytes, size_t size, char **error)
{
    g_autofree char *path = NULL;
    close(g_file_open_tmp(NULL, &path, NULL));
    assert_true(g_file_set_contents_full(path, bytes, (gssize)size, 0, 0600, NULL));
    struct suppressions *suppressions = suppressions_create((const char *[]){path, NULL}, error);
    g_unlink(path);
    return suppressions;
}

static void add_culprit(struct finding *finding, const char *name, const char *symbol)
{
    struct culprit culprit = {.name = name, .symbol = symbol};
    g_ptr_array_add(finding->culprits, arena_copy(finding->arena, &culprit, sizeof culprit));
}

static struct finding *add_fault(void)
{
    struct finding *fault = report_add((struct report *)fake_trace_report(), FINDING_KERNEL_FAULT,
                                       fake_trace.process, 1);
    fault->code = 700;
    fault->fingerprint = "0123456789abcdef";
    fault->test = "gpu/test_bins.py::Bins::test_size[a b #1, n=2]";
    g_ptr_array_add(fault->tests, (void *)fault->test);
    add_culprit(fault, "ns::scatter<int>(float*, long)", "_ZN2ns7scatterIiEEvPfl");
    return fault;
}

/* Leaves the report as it was, but for the notes. */
static bool bytes_suppress(const char *bytes, size_t size)
{
    g_autofree char *error = NULL;
    struct suppressions *suppressions = load(bytes, size, &error);
    if (!suppressions)
        fail_msg("%s", error);
    struct report report = *fake_trace.report;
    report.suppressions = suppressions;
    report.suppressed = arena_list(report.arena);
    suppressions_apply(&report);
    suppressions_destroy(suppressions);
    assert_int_equal(report.findings->len + report.suppressed->len, 1);
    return report.suppressed->len;
}

static bool suppresses(const char *text)
{
    return bytes_suppress(text, strlen(text));
}

static void each_spelling_matches(void **state)
{
    (void)state;
    static const char *const lines[] = {
        "id=kernel-fault",
        "ID = Kernel-*",
        "id: kernel-fault, code: 700",
        "id=kernel-fault,code=7??",
        "code=CUDA_ERROR_ILLEGAL_ADDRESS",
        "code=cudaErrorIllegalAddress",
        "kernel=ns::scatter",
        "kernel=ns::scatter<int>",
        "kernel:ns::scatter<int>(float*, long)  code=700 # why",
        "kernel=_ZN2ns7scatterIiEEvPfl",
        "test=test_size",
        "test=Bins::test_size",
        "test=test_bins.py::*",
        "test=gpu/test_bins.py::Bins::test_size[a b #1, n=2]",
        "test='*b #1*' id=\"kernel-fault\"",
        "fingerprint=0123456789ABCDEF",
        "\ufeff# caf\xe9\r\n\r\n \t id=kernel-fault\u00a0 \r\n",
        "id=hang\rid=kernel-fault\r",
    };
    add_fault();
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++)
        if (!suppresses(lines[i]))
            fail_msg("no match: %s", lines[i]);
    static const char little[] = "\xff\xfei\0d\0=\0*\0\r\0\n\0", big[] = "\xfe\xff\0i\0d\0=\0*";
    assert_true(bytes_suppress(little, sizeof little - 1));
    assert_true(bytes_suppress(big, sizeof big - 1));
}

static void near_misses_do_not_match(void **state)
{
    (void)state;
    static const char *const lines[] = {
        "",
        "# id=kernel-fault",
        "id=hang",
        "code=70",
        "code=cudaErrorAssert",
        "kernel=ns::scat",
        "kernel=ns::scatter<long>",
        "test=size",
        "test=test_size[c]",
        "id=kernel-fault test=test_other",
        "fingerprint=0123",
    };
    add_fault();
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++)
        if (suppresses(lines[i]))
            fail_msg("a match: %s", lines[i]);
}

static void a_bad_line_is_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"kernel-fault", ":1: expected id="},
        {"\r\n\r\nkernel=a tset=b", ":3: expected id=, code=, kernel=, test= or fingerprint= at"},
        {"id=", ":1: id has no value"},
        {"test= id=hang", ":1: test has no value"},
        {"test= # later", ":1: test has no value"},
        {"id=hang id=api-error", ":1: id is given twice"},
        {"code=7OO", ":1: \"7oo\" is no CUDA error"},
        {"code=700, 701", "is no CUDA error"},
        {"test=\"a", ":1: a quote is never closed"},
        {"test=a[1 id=hang", ":1: a bracket is never closed"},
        {"test=caf\xe9", ":1: the test is not UTF-8"},
        {"\033[2J", "\\x1b[2J"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *error = NULL;
        assert_null(load(cases[i][0], strlen(cases[i][0]), &error));
        assert_contains(error, cases[i][1]);
    }
}

static const char *last_note(const struct finding *finding)
{
    assert_true(finding->notes->len);
    return finding->notes->pdata[finding->notes->len - 1];
}

static void every_test_needs_a_line(void **state)
{
    (void)state;
    struct finding *fault = add_fault();
    g_ptr_array_add(fault->tests, "test_other");
    assert_false(suppresses("test=test_size"));
    assert_contains(last_note(fault), ":1 does not suppress this: it also concerns test_other");
    assert_false(suppresses("test=test_other"));
    assert_true(suppresses("test=test_size\ntest=test_other"));
    fault->test = NULL;
    g_ptr_array_set_size(fault->tests, 0);
    assert_false(suppresses("test=*"));
}

static void a_fault_that_fails_other_tests_stays(void **state)
{
    (void)state;
    struct finding *fault = add_fault();
    g_ptr_array_add(fault->victims, "test_next");
    fault->victim_count = 1;
    assert_false(suppresses("test=test_size"));
    assert_contains(last_note(fault), "went on to reach test_next");
    assert_false(suppresses("test=test_next"));
    assert_true(suppresses("test=test_size\ntest=test_next"));
    fault->victim_count = 200;
    assert_false(suppresses("test=test_size\ntest=test_next"));
    assert_true(suppresses("kernel=ns::scatter"));
}

static void every_candidate_must_match(void **state)
{
    (void)state;
    struct finding *fault = add_fault();
    add_culprit(fault, "other()", "_Z5otherv");
    assert_false(suppresses("kernel=ns::scatter"));
    assert_contains(last_note(fault), "other work could be to blame");
    assert_true(suppresses("kernel=*t*er"));
}

static void doubt_is_never_suppressed(void **state)
{
    (void)state;
    struct finding *finding = add_fault();
    finding->severity = SEVERITY_NOTE;
    finding->may_hide_error = true;
    assert_false(suppresses("id=*"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TRACE_TEST(each_spelling_matches),
        FAKE_TRACE_TEST(near_misses_do_not_match),
        FAKE_TRACE_TEST(a_bad_line_is_named),
        FAKE_TRACE_TEST(every_test_needs_a_line),
        FAKE_TRACE_TEST(a_fault_that_fails_other_tests_stays),
        FAKE_TRACE_TEST(every_candidate_must_match),
        FAKE_TRACE_TEST(doubt_is_never_suppressed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
