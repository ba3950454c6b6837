#include <jansson.h>

#include "analyzer/output/html/html.h"
#include "analyzer/output/text.h"
#include "common/text.h"
#include "tests/unit/fake_trace.h"

typedef void writer(const struct report *, FILE *);

static const char *written(writer *write, const struct report *report)
{
    GString *text = g_string_new(NULL);
    FILE *stream = text_open(text);
    write(report, stream);
    fclose(stream);
    return arena_string(fake_trace.report->arena, text);
}

static struct finding *add_finding(void)
{
    struct finding *finding = report_add((struct report *)fake_trace_report(), FINDING_KERNEL_FAULT,
                                         fake_trace.process, 1);
    finding_title(finding, "a title");
    return finding;
}

static unsigned count_lines(const char *text)
{
    unsigned lines = 0;
    for (; *text; text++)
        lines += *text == '\n';
    return lines;
}

static void add_member(struct finding *finding, int number)
{
    struct arena *arena = fake_trace.trace->arena;
    fake_trace_add_process(1000 + number);
    ADD(environment, .name = "RANK", .value = arena_printf(arena, "%d", number));
    ADD(environment, .name = "WORLD_SIZE", .value = "5000");
    ADD(environment, .name = "PYTEST_XDIST_WORKER", .value = arena_printf(arena, "gw%d", number));
    g_ptr_array_add(finding->processes, fake_trace.process);
}

static void ranks_and_workers_are_ranges(void **state)
{
    (void)state;
    struct finding *finding = add_finding();
    g_ptr_array_set_size(finding->processes, 0);
    static const int numbers[] = {10, 2, 9, 0, 1, 7, 11};
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        add_member(finding, numbers[i]);
    struct report *redacted = report_redact(fake_trace.report);
    const char *ranges = "  ranks: 0-2, 7, 9-11\n  workers: gw0-gw2, gw7, gw9-gw11\n";
    assert_contains(fake_trace_text(), ranges);
    assert_contains(written(report_write_text, redacted), ranges);
    report_destroy(redacted);
}

static void text_stays_within_a_screen(void **state)
{
    (void)state;
    struct finding *first = add_finding();
    for (int i = 0; i < 500; i++) {
        add_member(first, 2 * i);
        finding_note(first, "note %d", i);
        g_ptr_array_add(first->victims, "test_victim");
        struct finding *other = add_finding();
        finding_note(other, "of finding %d", i);
        other->severity = i < 250 ? SEVERITY_ERROR : SEVERITY_NOTE;
        other->may_hide_error = i % 2;
        trace_add_gap(fake_trace.trace, GAP_STATE, "gap %d", i);
    }
    assert_in_range(count_lines(fake_trace_text()), 30, 60);
    assert_in_range(strlen(fake_trace_text()), 0, 3000);
    assert_contains(fake_trace_text(), " of 501 findings are left out");
    assert_contains(fake_trace_text(), "all 500 gaps");
    const char *all = written(report_write_full_text, fake_trace.report);
    assert_contains(all, "of finding 499\n");
    assert_contains(all, "gap 499\n");
}

/* Puts `text` in every sentence and value, and `name` in every name. */
static void plant(const char *text, const char *name)
{
    ADD(kernel, .id = 1, .name = name);
    ADD(environment, .name = "PYTEST_XDIST_WORKER", .value = text);
    ADD(error, .id = 1, .call = "cuCtxSynchronize", .code = 700, .launches = 1, .range = text,
        .log = text, .stack = STACK("/home/zelda/s3cret/app main /s3cret/zelda.cu 52"));
    ADD(snapshot, .id = 1, .code = 700, .error = 1, .context = 1, .launches = 1);
    ADD(snapshot_stream, .snapshot = 1, .stream = 1, .context = 1, .queued = 1);
    ADD(snapshot_op, .snapshot = 1, .stream = 1, .index = 1, .launch = 1, .state = OP_QUEUED,
        .kernel = 1, .range = text, .stack = STACK("/s3cret/app run_on_node /s3cret/a.cu 41"));
    fake_trace_end_snapshot(1);
    g_ptr_array_add(fake_trace.process->command, (void *)text);
    g_ptr_array_add(fake_trace.trace->command, (void *)text);
    fake_trace.trace->pid = 1;
    fake_trace.trace->path = text;
    trace_add_gap(fake_trace.trace, GAP_FLOW, "%s", text);
    struct finding *finding = (struct finding *)fake_trace_only_finding("kernel-fault");
    finding_title(finding, "%s", text);
    finding_note(finding, "%s", text);
    finding_help(finding, "%s", text);
    finding_detail(finding, "new_detail", text);
    finding->sanitizer_command = finding->device_place = finding->first_seen.subject = text;
    finding->test = arena_printf(finding->arena, "s3cret (2)/test_a.py::test_b[%s]", text);
    finding->first_seen.test = arena_printf(finding->arena, "set with %s", text);
    g_ptr_array_add(finding->victims,
                    (void *)arena_printf(finding->arena, "Sizes/Bins.Fit/%s", "s3cret"));
    g_ptr_array_add(finding->victims, "/home/zelda/s3cret.d/run");
}

static writer *const writers[] = {report_write_text, report_write_json, report_write_junit,
                                  report_write_html};

static void names_stay_text(void **state)
{
    (void)state;
    const char *odd =
        "a\033[2J\xc2\x9b\x9b\xe2\x80\xae\xe2\x80\xac\xe2\x80\xa8\xff\x7f\r\nhealthy: "
        "\n::error::x ##[error] ##vso[task] ]]><b>&\"\xef\xbf\xbf caf\u00e9";
    static const char *const dangers[] = {"\033",         "\x9b",       "\xe2\x80\xae\xe2\x80\xac",
                                          "\xe2\x80\xa8", "\xff",       "\x7f",
                                          "\r",           "\nhealthy:", "\n::",
                                          "##[",          "##vso[",     "\xef\xbf\xbf"};
    plant(odd, odd);
    for (size_t i = 0; i < G_N_ELEMENTS(writers); i++)
        for (size_t j = 0; j < G_N_ELEMENTS(dangers); j++)
            assert_lacks(written(writers[i], fake_trace.report), dangers[j]);
    assert_contains(fake_trace_text(), "a\\x1b[2J\\xc2\\x9b\\x9b");
    assert_contains(fake_trace_text(), " caf\u00e9");

    const char *xml = written(report_write_junit, fake_trace.report);
    g_autoptr(GMarkupParseContext) parser =
        g_markup_parse_context_new(&(GMarkupParser){0}, 0, NULL, NULL);
    assert_true(g_markup_parse_context_parse(parser, xml, -1, NULL));
    assert_true(g_markup_parse_context_end_parse(parser, NULL));
    assert_lacks(xml, "]]>");

    json_t *root = json_loads(fake_trace_json(), 0, NULL);
    g_autofree char *valid = g_utf8_make_valid(odd, -1);
    assert_string_equal(json_string_value(json_object_get(root, "trace")), valid);
    json_decref(root);
}

static void redaction_keeps_only_names(void **state)
{
    (void)state;
    plant("s3cret", "apply<(lambda at /my s3cret/zelda/k.cu:7:5)>");
    struct report *redacted = report_redact(fake_trace.report);
    static const char *const secrets[] = {"s3cret", "zelda", "_node", "\"node\"", "GPU-first"};
    for (size_t i = 0; i < G_N_ELEMENTS(writers); i++)
        for (size_t j = 0; j < G_N_ELEMENTS(secrets); j++)
            assert_lacks(written(writers[i], redacted), secrets[j]);
    const char *text = written(report_write_text, redacted);
    assert_contains(text, "a kernel crashed on the GPU: apply<(lambda at k.cu:7:5)>");
    assert_contains(text, "from run_on_REDACTED at a.cu:41");
    assert_contains(text, "test: test_a.py::test_b[...]\n");
    assert_contains(text, "victims: Bins.Fit[...], run\n");
    assert_contains(text, "H100 (sm_90), and a driver for CUDA 12.6");
    report_destroy(redacted);
}

static void a_number_is_never_rounded_up_to_its_next_unit(void **state)
{
    (void)state;
    g_autofree char *size = format_size((1ULL << 40) - 4096), *time = format_duration(999900);
    assert_string_equal(size, "1.0 TiB");
    assert_string_equal(time, "1.0 ms");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TRACE_TEST(ranks_and_workers_are_ranges),
        FAKE_TRACE_TEST(text_stays_within_a_screen),
        FAKE_TRACE_TEST(names_stay_text),
        cmocka_unit_test(a_number_is_never_rounded_up_to_its_next_unit),
        FAKE_TRACE_TEST(redaction_keeps_only_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
