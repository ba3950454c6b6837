/* Harms each file of a real trace in turn. Its program exited with 0, unaware of a fault. */
#include "tests/unit/fake_trace.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/read/checksums.h"
#include "analyzer/read/ctf/packet_index.h"
#include "analyzer/read/load.h"
#include "common/text.h"
#include "format/trace_layout.h"

enum { FAULTY_LAUNCH = 128, SEED = 11 };
enum { BABELTRACE_BATCH = 15 }; /* it aborts at some cuts, with the events in hand */

enum harm { REMOVE, EMPTY, PIPE, FOLDER, LOOP, CUT, FLIP, SCRAMBLE, EXTEND, HARM_COUNT };

static struct arena *arena;
static const char *root, *folder;
static GRand *dice;

static void run(const char *const *command)
{
    int status;
    assert_true(g_spawn_sync(NULL, (char **)command, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL,
                             NULL, &status, NULL));
    assert_int_equal(status, 0);
}

static int trace_init(void **state)
{
    const char *name = *state;
    arena = arena_create();
    dice = g_rand_new_with_seed(SEED);
    root = arena_adopt(arena, g_dir_make_tmp("cutrace-test-XXXXXX", NULL), g_free);
    folder = arena_printf(arena, "%s/%s", root, name);
    run((const char *[]){"tar", "-C", root, "-xf", "tests/fixtures/traces-1.tar.xz", name, NULL});
    return 0;
}

static int trace_deinit(void **state)
{
    (void)state;
    run((const char *[]){"rm", "-r", root, NULL});
    g_rand_free(dice);
    arena_destroy(arena);
    return 0;
}

static const char *path_of(const char *name)
{
    return arena_printf(arena, "%s/%s", folder, name);
}

static void put(const char *path, const char *data, size_t size)
{
    remove(path);
    assert_true(
        g_file_set_contents_full(path, data, (gssize)size, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

static void add_checksums(void)
{
    json_t *manifest = read_json(path_of(TRACE_MANIFEST), NULL);
    json_object_set_new(manifest, "files", checksums_create(folder));
    assert_int_equal(json_dump_file(manifest, path_of(TRACE_MANIFEST), 0), 0);
    json_decref(manifest);
}

/* Padding is most of a file, and harm to it would show nothing. */
static size_t pick_byte(const char *data, size_t size)
{
    size_t at = 0;
    for (int tries = 0; tries < 10000; tries++)
        if (data[at = (size_t)g_rand_int_range(dice, 0, (int32_t)size - 1)])
            break;
    return at;
}

static void do_harm(const char *path, const char *data, size_t size, enum harm harm)
{
    char *copy = g_realloc(g_memdup2(data, size), size + 64);
    size_t at = pick_byte(data, size);
    remove(path);
    if (harm == FLIP)
        copy[at] = (char)(copy[at] ^ 1 << g_rand_int_range(dice, 0, 8));
    for (size_t i = harm == EXTEND ? size : at, n = 0; harm >= SCRAMBLE && n < 64; n++)
        copy[i + n] = (char)g_rand_int_range(dice, 128, 256);
    if (harm == PIPE)
        assert_int_equal(mkfifo(path, 0600), 0);
    else if (harm == FOLDER)
        assert_int_equal(mkdir(path, 0700), 0);
    else if (harm == LOOP)
        assert_int_equal(symlink(file_name(path), path), 0);
    else if (harm != REMOVE)
        put(path, copy, harm == EMPTY ? 0 : harm == CUT ? at : harm == EXTEND ? size + 64 : size);
    g_free(copy);
}

static struct report *analyse(void)
{
    g_autofree char *error = NULL;
    struct report *report = report_create(&folder, 1, &error);
    if (!report)
        fail_msg("refused: %s", error);
    g_assert(report);
    fake_trace = (struct fake_trace){.report = report, .trace = report->traces->pdata[0]};
    fake_trace_text();
    fake_trace_json();
    return report;
}

static bool proves_another(const struct report *report)
{
    FOR_EACH (const struct finding, finding, report->findings)
        FOR_EACH (const struct culprit, culprit, finding->culprits)
            if (finding->certainty == CERTAINTY_PROVEN && culprit->op->launch != FAULTY_LAUNCH)
                return true;
    return false;
}

typedef const char *objection(const struct report *report, const char *path, enum harm harm);

static void harm_each_file(objection *object)
{
    GPtrArray *paths = streams_list_files(arena, folder, NULL);
    g_ptr_array_extend(paths, list_folder(arena, path_of(TRACE_PAGES)), NULL, NULL);
    g_ptr_array_add(paths, (void *)path_of(TRACE_MANIFEST));
    g_ptr_array_add(paths, (void *)path_of(TRACE_SYMBOLS));
    g_ptr_array_add(paths, (void *)path_of(TRACE_LIBRARIES));
    const char *rounds = g_getenv("DAMAGE_ROUNDS");
    unsigned turns = HARM_COUNT * (rounds ? strtoul(rounds, NULL, 10) : 1);
    FOR_EACH (const char, path, paths) {
        size_t size;
        g_autofree char *data = read_bounded(path, 1 << 20, &size);
        assert_non_null(data);
        for (unsigned turn = 0; size > 1 && turn < turns; turn++) {
            do_harm(path, data, size, turn % HARM_COUNT);
            struct report *report = analyse();
            const char *complaint = object(report, path, turn % HARM_COUNT);
            if (complaint)
                fail_msg("%s after harm %u to %s:\n%s", complaint, turn, path, fake_trace_text());
            report_destroy(report);
        }
        put(path, data, size);
    }
}

/* Without checksums, garbage may read as other events. */
static const char *mind_losses(const struct report *report, const char *path, enum harm harm)
{
    (void)path;
    if (harm > CUT)
        return NULL;
    if (report_verdict(report) == VERDICT_HEALTHY)
        return "healthy";
    return proves_another(report) ? "a wrong proof" : NULL;
}

static const char *mind_everything(const struct report *report, const char *path, enum harm harm)
{
    bool is_json = g_str_has_suffix(path, ".json"), is_flow = is_stream_of(path, FLOW_CHANNEL);
    /* No checksum covers these. The two files that are made last can be made again. */
    bool may_pass = (is_flow && (harm == FLIP || harm == SCRAMBLE)) || (is_json && harm == FLIP) ||
                    (is_json && harm == REMOVE && !g_str_has_suffix(path, TRACE_MANIFEST));
    if (report_is_complete(report) && !may_pass)
        return "complete";
    if (report_verdict(report) == VERDICT_HEALTHY)
        return "healthy";
    if ((is_json || is_flow) && report_verdict(report) != VERDICT_FAILED)
        return "no fault";
    return proves_another(report) ? "a wrong proof" : NULL;
}

static void any_harm_shows_and_misleads_nobody(void **state)
{
    (void)state;
    add_checksums();
    struct report *report = analyse();
    assert_true(report_is_complete(report));
    report_destroy(report);
    harm_each_file(mind_everything);
}

static void a_trace_without_checksums_shows_what_it_lost(void **state)
{
    (void)state;
    harm_each_file(mind_losses);
}

static uint64_t events_read(void)
{
    struct report *report = analyse();
    const struct process *process = fake_trace.trace->processes->pdata[0];
    uint64_t count = process->events_read;
    report_destroy(report);
    return count;
}

static void a_cut_costs_only_the_events_behind_it(void **state)
{
    (void)state;
    uint64_t all = events_read();
    unsigned streams = 0;
    GPtrArray *files = streams_scan(arena, streams_list_files(arena, folder, NULL), STATE_CHANNEL);
    FOR_EACH (const struct stream_file, file, files) {
        if (!file->packets->len)
            continue;
        const struct packet *last =
            &g_array_index(file->packets, struct packet, file->packets->len - 1);
        size_t size;
        g_autofree char *data = read_bounded(file->path, 1 << 20, &size);
        put(file->path, data, last->offset + last->header.content_size / 8 - 1);
        assert_in_range(events_read(), all - BABELTRACE_BATCH, all - 1);
        put(file->path, data, size);
        streams++;
    }
    assert_in_range(streams, 2, TRACE_BUFFERS);
}

static void a_name_that_doubles_itself_stays_mangled(void **state)
{
    (void)state;
    g_autoptr(GString) symbol = g_string_new("_Z1f1AIiiE");
    for (int i = 0; i < 35; i++) {
        char before = (G_CSET_DIGITS G_CSET_A_2_Z)[i];
        g_string_append_printf(symbol, "S_IS%c_S%c_E", before, before);
        g_autofree char *name = demangle(symbol->str);
        if (i < 3)
            assert_contains(name, "A<A<int, int>, A<int, int> >");
        assert_in_range(strlen(name), 1, 1 << 20);
    }
}

#define TRACE_TEST(name, trace)                                                                    \
    cmocka_unit_test_prestate_setup_teardown(name, trace_init, trace_deinit, trace)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TRACE_TEST(any_harm_shows_and_misleads_nobody, "A9-never-told"),
        TRACE_TEST(a_trace_without_checksums_shows_what_it_lost, "A9-never-told"),
        TRACE_TEST(a_cut_costs_only_the_events_behind_it, "H2-jax"),
        cmocka_unit_test(a_name_that_doubles_itself_stays_mangled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
