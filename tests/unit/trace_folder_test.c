/* Trace folders that are empty, foreign or damaged. */
#include "tests/unit/fake_trace.h"

#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/read/load.h"
#include "format/page.h"

#define MANIFEST(format)                                                                           \
    "{\"format\": " format ", \"cutrace\": \"1\", \"finished\": true, \"exit\": {\"code\": 0}}"

static char *folder;
static struct arena *arena;

static void put(const char *name, const void *data, gssize size)
{
    const char *path = arena_printf(arena, "%s/%s", folder, name);
    g_autofree char *parent = g_path_get_dirname(path);
    assert_int_equal(g_mkdir_with_parents(parent, 0700), 0);
    unlink(path);
    assert_true(g_file_set_contents_full(path, data, size, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

static void remove_tree(const char *path)
{
    GPtrArray *children = list_folder(arena, path);
    FOR_EACH (const char, child, children)
        remove_tree(child);
    remove(path);
}

static int folder_init(void **state)
{
    (void)state;
    arena = arena_create();
    folder = arena_adopt(arena, g_dir_make_tmp("cutrace-test-XXXXXX", NULL), g_free);
    put("manifest.json", MANIFEST("1"), -1);
    return 0;
}

static int folder_deinit(void **state)
{
    (void)state;
    remove_tree(folder);
    arena_destroy(arena);
    return 0;
}

static void assert_refused(const char *reason)
{
    g_autofree char *error = NULL;
    assert_null(report_create((const char *[]){folder}, 1, &error));
    assert_contains(error, reason);
}

static void assert_report(enum verdict verdict, const char *text)
{
    g_autofree char *error = NULL;
    fake_trace = (struct fake_trace){.report = report_create((const char *[]){folder}, 1, &error)};
    assert_non_null(fake_trace.report);
    fake_trace.trace = fake_trace.report->traces->pdata[0];
    assert_int_equal(report_verdict(fake_trace.report), verdict);
    assert_contains(fake_trace_text(), text);
    report_destroy(fake_trace.report);
}

static void a_run_without_cuda_is_healthy(void **state)
{
    (void)state;
    assert_report(VERDICT_HEALTHY, "healthy: no process used CUDA\n");
}

static void foreign_folders_are_refused(void **state)
{
    (void)state;
    put("manifest.json", MANIFEST("999"), -1);
    assert_refused("newer cutrace");
    put("manifest.json", "[]", -1);
    assert_refused("not a cutrace trace");
    put("manifest.json", "{", -1);
    assert_refused("manifest.json: line 1");
    unlink(arena_printf(arena, "%s/manifest.json", folder));
    assert_refused("it has no manifest.json");
}

static void a_gap_file_makes_the_verdict_unknown(void **state)
{
    (void)state;
    put("pages/7.gap", "process 7 cannot load the recorder\n", -1);
    assert_report(VERDICT_UNKNOWN, "incomplete: process 7 cannot load the recorder\n");
}

static void pages_are_not_trusted(void **state)
{
    (void)state;
    struct page *page = arena_adopt(arena, g_malloc(sizeof *page), g_free);
    memset(page, 0xff, sizeof *page);
    page->header = (struct page_header){.magic = PAGE_MAGIC, .pid = 7, .state_events = 5};
    put("pages/1.page", page, sizeof *page);
    assert_report(VERDICT_UNKNOWN, "holds 0 of the 5 state events of process 7");
    put("pages/1.page", page, 100);
    assert_report(VERDICT_UNKNOWN, "1.page is damaged");
}

static void lost_flow_events_leave_the_verdict_alone(void **state)
{
    (void)state;
    /* A packet that has only its header: magic, the two sizes in bits, and the discards. */
    const uint64_t packet[11] = {0xc1fc1fc1, [6] = 84 * 8, [7] = sizeof packet * 8, [9] = 12};
    put("ctf/ust/flow_0", packet, sizeof packet);
    assert_report(VERDICT_HEALTHY, "incomplete: 12 flow events did not fit");
    put("ctf/ust/state_0", packet, sizeof packet - 1);
    assert_report(VERDICT_UNKNOWN, "state_0 cannot be read past byte 0");
}

/* One `stack` event with a single frame, whose sequence claims to hold `length`. */
static void put_stack(uint32_t length, size_t metadata_cut)
{
    static const char text[] = "/* CTF 1.8 */ typealias integer { size = 8; align = 8; } := u8;"
                               "typealias integer { size = 32; align = 8; } := u32;"
                               "typealias integer { size = 64; align = 8; } := u64;"
                               "trace { major = 1; minor = 8; byte_order = le;"
                               "  packet.header := struct { u32 magic; u8 unused[44]; }; };"
                               "stream { packet.context := struct { u64 content_size; u64 "
                               "packet_size; u8 unused[20]; }; };"
                               "event { name = \"cutrace_state:stack\";"
                               "  fields := struct { u32 length; u64 frames[length]; }; };";
    enum { HEADER = 37, SIZE = HEADER + sizeof text - 1 };
    uint32_t metadata[SIZE / 4 + 1] = {0x75d11d57, [6] = SIZE * 8, [7] = SIZE * 8};
    memcpy((char *)metadata + HEADER - 2, (char[]){1, 8}, 2);
    memcpy((char *)metadata + HEADER, text, sizeof text - 1);
    put("ctf/metadata", metadata, (gssize)(SIZE - metadata_cut));
    const uint32_t packet[24] = {0xc1fc1fc1, [12] = 96 * 8, [14] = 96 * 8, [21] = length};
    put("ctf/state_0", packet, sizeof packet);
}

static void damage_that_defeats_babeltrace_is_a_gap(void **state)
{
    (void)state;
    put_stack(1, 0);
    assert_report(VERDICT_UNKNOWN, "the progress page of process 0 is missing");
    put_stack(0x7fffffff, 0);
    assert_report(VERDICT_UNKNOWN, "the state channel cannot be read to its end");
    put_stack(1, 20);
    assert_report(VERDICT_UNKNOWN, "the CTF metadata cannot be read past byte 0");
}

static void an_event_of_a_later_release_is_only_counted(void **state)
{
    (void)state;
    uint64_t before = fake_trace.process->events_read;
    fake_trace_add((struct event){.type = EVENT_TYPE_COUNT});
    assert_int_equal(fake_trace.process->events_read, before + 1);
    assert_int_equal(report_verdict(fake_trace_report()), VERDICT_HEALTHY);
}

#define FOLDER_TEST(name) cmocka_unit_test_setup_teardown(name, folder_init, folder_deinit)

int main(void)
{
    const struct CMUnitTest tests[] = {
        FOLDER_TEST(a_run_without_cuda_is_healthy),
        FOLDER_TEST(foreign_folders_are_refused),
        FOLDER_TEST(a_gap_file_makes_the_verdict_unknown),
        FOLDER_TEST(damage_that_defeats_babeltrace_is_a_gap),
        FOLDER_TEST(pages_are_not_trusted),
        FOLDER_TEST(lost_flow_events_leave_the_verdict_alone),
        FAKE_TRACE_TEST(an_event_of_a_later_release_is_only_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
