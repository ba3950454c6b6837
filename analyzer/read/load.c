#include "analyzer/read/load.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/libraries/load_results.h"
#include "analyzer/read/checksums.h"
#include "analyzer/read/ctf/channel.h"
#include "analyzer/read/dumps.h"
#include "analyzer/read/stalls.h"
#include "analyzer/read/upgrade/upgrade.h"
#include "analyzer/symbols/symbols.h"
#include "common/spinner.h"
#include "format/process_event.h"
#include "format/trace_layout.h"

enum { READERS_MAX = 4 }; /* more would wait for the one process that builds the models */

/* Other tools have folders of those names too, so it takes one of our files. */
static bool has_recording(const char *path)
{
    struct arena *arena = arena_create();
    GPtrArray *pages = list_folder(arena, arena_printf(arena, "%s/" TRACE_PAGES, path));
    bool found = channel_has_events(path, STATE_CHANNEL);
    FOR_EACH (const char, page, pages)
        found |= g_str_has_suffix(page, PAGE_SUFFIX) ||
                 g_str_has_suffix(page, "/" PROCESS_LOG_FILE) || upgrade_knows_file(page);
    arena_destroy(arena);
    return found;
}

bool is_trace_folder(const char *path)
{
    g_autofree char *manifest = g_build_filename(path, TRACE_MANIFEST, NULL);
    return access(manifest, F_OK) == 0 || has_recording(path);
}

static const char *text_of(struct trace *trace, const json_t *value)
{
    return arena_text(trace->arena, json_is_string(value) ? json_string_value(value) : "");
}

static void release_json(void *json)
{
    json_decref(json);
}

/* Words that are not UTF-8 are stored a second time, exactly. */
static void read_command(struct trace *trace, const json_t *manifest)
{
    gsize size;
    g_autofree char *exact =
        (char *)g_base64_decode(text_of(trace, json_object_get(manifest, "command_base64")), &size);
    for (const char *word = exact; word < exact + size && !exact[size - 1];
         word += strlen(word) + 1)
        g_ptr_array_add(trace->command, (void *)arena_text(trace->arena, word));
    if (trace->command->len)
        return;
    size_t i;
    const json_t *value;
    json_array_foreach (json_object_get(manifest, "command"), i, value)
        g_ptr_array_add(trace->command, (void *)text_of(trace, value));
}

static void apply_manifest(struct trace *trace, json_t *manifest)
{
    trace->manifest = manifest;
    trace->host = text_of(trace, json_object_get(manifest, "host"));
    trace->mode = text_of(trace, json_object_get(manifest, "mode"));
    trace->pid = (uint32_t)json_integer_value(json_object_get(manifest, "pid"));
    const json_t *exit = json_object_get(manifest, "exit");
    if (json_is_integer(json_object_get(exit, "code")))
        trace->exit_code = (int)json_integer_value(json_object_get(exit, "code"));
    trace->exit_signal = (int)json_integer_value(json_object_get(exit, "signal"));

    size_t i;
    const json_t *value, *gaps = json_object_get(manifest, "gaps");
    read_command(trace, manifest);
    json_array_foreach (gaps, i, value)
        trace_add_gap(trace, GAP_HOOKING, "%s", text_of(trace, value));
    trace->finished = json_is_true(json_object_get(manifest, "finished"));
    if (!trace->finished)
        trace_add_gap(trace, GAP_STATE, "the run is still going, or cutrace was killed during it");
    else if (json_object_get(manifest, "files") &&
             (!json_is_array(gaps) || (trace->exit_code < 0 && !trace->exit_signal)))
        trace_add_gap(trace, GAP_HOOKING, TRACE_MANIFEST " is damaged");
    checksums_check(trace, json_object_get(manifest, "files"));
    json_object_del(manifest, "files"); /* a large job would hold thousands */
}

static char *check_folder(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || (S_ISDIR(status.st_mode) && access(path, R_OK | X_OK) != 0))
        return g_strdup_printf("cannot read %s: %s", path, g_strerror(errno));
    if (!S_ISDIR(status.st_mode))
        return g_strdup_printf("%s is not a cutrace trace, which is a folder", path);
    return NULL;
}

static bool read_manifest(struct trace *trace, char **error)
{
    const char *folder = trace->path;
    if ((*error = check_folder(folder)))
        return false;
    g_autofree char *path = g_build_filename(folder, TRACE_MANIFEST, NULL), *problem = NULL;
    json_t *manifest = read_json(path, &problem);
    bool absent = !manifest && errno == ENOENT;
    arena_adopt(trace->arena, manifest, release_json);
    json_int_t format = json_integer_value(json_object_get(manifest, "format"));
    const json_t *writer = json_object_get(manifest, "cutrace");
    if (writer && format > TRACE_FORMAT_VERSION)
        *error = g_strdup_printf("%s has trace format %lld, from cutrace %.32s, and this cutrace "
                                 "reads formats up to %d; use a newer cutrace",
                                 folder, format, text_of(trace, writer), TRACE_FORMAT_VERSION);
    else if (writer && format >= 1)
        apply_manifest(trace, manifest);
    else if (has_recording(folder)) /* it may have told of code that went unrecorded */
        trace_add_gap(trace, GAP_HOOKING, "%s",
                      absent    ? TRACE_MANIFEST " is missing"
                      : problem ? problem
                                : TRACE_MANIFEST " is damaged");
    else if (absent)
        *error = g_strdup_printf("%s is not a cutrace trace: it has no " TRACE_MANIFEST, folder);
    else if (problem)
        *error = g_steal_pointer(&problem);
    else
        *error = g_strdup_printf(
            "%s is not a cutrace trace: its " TRACE_MANIFEST " belongs to something else", folder);
    return !*error;
}

static void add_event(const struct event *event, void *trace)
{
    trace_add_event(trace, event);
}

static void read_the_rest(struct trace *trace)
{
    trace_check_channels(trace);
    trace_read_pages(trace);
    trace_read_process_events(trace);
    trace_read_stalls(trace);
    trace_upgrade(trace);
    trace_read_dumps(trace);
    trace_read_device_code(trace);
    trace_finish(trace);
    trace_read_libraries(trace);
    g_autofree char *symbols = g_build_filename(trace->path, TRACE_SYMBOLS, NULL);
    g_autofree char *sources = g_build_filename(trace->path, TRACE_SOURCES, NULL);
    sources_set_path(symbols_sources(trace->symbols), sources);
    if (!symbols_load(trace->symbols, symbols))
        trace_add_gap(trace, GAP_FLOW, TRACE_SYMBOLS " is damaged, so stacks may lack names");
}

static size_t count_readers(size_t traces)
{
    cpu_set_t cpus;
    int count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : READERS_MAX;
    return MIN(traces, (size_t)CLAMP(count, 1, READERS_MAX));
}

/* The readers take turns, and decode the next traces while this process finishes one. */
bool trace_load_all(const char *const *paths, size_t count, GPtrArray *traces, char **error)
{
    struct reader readers[READERS_MAX] = {0};
    size_t reader_count = count_readers(count);
    char *problem = NULL;
    bool ok = true;
    for (size_t i = 0; ok && i < reader_count; i++)
        ok = channel_ask(&readers[i], paths[i], STATE_CHANNEL, &problem);
    const struct trace *first = NULL;
    for (size_t i = 0; ok && i < count; i++) {
        struct reader *reader = &readers[i % reader_count];
        struct trace *trace = trace_create(paths[i]);
        g_ptr_array_add(traces, trace);
        if (first)
            symbols_share(trace->symbols, first->symbols);
        else
            first = trace;
        ok = read_manifest(trace, &problem) &&
             channel_receive(reader, trace, add_event, trace, &problem) &&
             (i + reader_count >= count ||
              channel_ask(reader, paths[i + reader_count], STATE_CHANNEL, &problem));
        if (ok)
            read_the_rest(trace);
        progress_count(i + 1, count);
    }
    for (size_t i = 0; i < reader_count; i++)
        reader_deinit(&readers[i]);
    if (!ok)
        *error = problem;
    return ok;
}

struct trace *trace_load(const char *path, char **error)
{
    g_autoptr(GPtrArray) traces = g_ptr_array_new();
    if (trace_load_all(&path, 1, traces, error))
        return traces->pdata[0];
    FOR_EACH (struct trace, trace, traces)
        trace_destroy(trace);
    return NULL;
}
