#include "analyzer/trace/load.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/libraries/account.h"
#include "analyzer/symbols/symbols.h"
#include "format/run.h"

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

GPtrArray *list_folder(struct arena *arena, const char *folder)
{
    GPtrArray *paths = arena_list(arena);
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));)
        g_ptr_array_add(paths, (void *)arena_printf(arena, "%s/%s", folder, name));
    g_ptr_array_sort(paths, compare_paths);
    return paths;
}

int open_regular(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return -1;
    errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
    return S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
}

static json_t *load_manifest(const char *folder, char **error)
{
    struct stat status;
    if (stat(folder, &status) != 0) {
        *error = g_strdup_printf("cannot read %s: %s", folder, g_strerror(errno));
        return NULL;
    }
    g_autofree char *path = g_build_filename(folder, TRACE_MANIFEST, NULL);
    int file = open_regular(path);
    if (file < 0) {
        if (errno == ENOTDIR)
            *error = g_strdup_printf("%s is not a cutrace trace, which is a folder", folder);
        else if (errno == ENOENT)
            *error =
                g_strdup_printf("%s is not a cutrace trace: it has no " TRACE_MANIFEST, folder);
        else
            *error = g_strdup_printf("cannot read %s: %s", path, g_strerror(errno));
        return NULL;
    }
    json_error_t problem;
    json_t *manifest = json_loadfd(file, 0, &problem);
    close(file);
    json_int_t format = json_integer_value(json_object_get(manifest, "format"));
    if (!manifest)
        *error = g_strdup_printf("cannot read %s: line %d: %s", path, problem.line, problem.text);
    else if (format < 1 || !json_object_get(manifest, "cutrace"))
        *error = g_strdup_printf(
            "%s is not a cutrace trace: its " TRACE_MANIFEST " belongs to something else", folder);
    else if (format > TRACE_FORMAT_VERSION)
        *error = g_strdup_printf("%s has trace format %lld, and this cutrace reads formats up to "
                                 "%d; use a newer cutrace",
                                 folder, format, TRACE_FORMAT_VERSION);
    else
        return manifest;
    json_decref(manifest);
    return NULL;
}

static const char *text_of(struct trace *trace, const json_t *value)
{
    return arena_text(trace->arena, json_is_string(value) ? json_string_value(value) : "");
}

static void apply_manifest(struct trace *trace, const json_t *manifest)
{
    trace->host = text_of(trace, json_object_get(manifest, "host"));
    trace->mode = text_of(trace, json_object_get(manifest, "mode"));
    trace->pid = (uint32_t)json_integer_value(json_object_get(manifest, "pid"));
    const json_t *exit = json_object_get(manifest, "exit");
    if (json_is_integer(json_object_get(exit, "code")))
        trace->exit_code = (int)json_integer_value(json_object_get(exit, "code"));
    trace->exit_signal = (int)json_integer_value(json_object_get(exit, "signal"));

    size_t i;
    const json_t *value;
    json_array_foreach (json_object_get(manifest, "command"), i, value)
        g_ptr_array_add(trace->command, (void *)text_of(trace, value));
    json_array_foreach (json_object_get(manifest, "gaps"), i, value)
        trace_add_gap(trace, GAP_HOOKING, "%s", text_of(trace, value));
    trace->finished = json_is_true(json_object_get(manifest, "finished"));
    if (!trace->finished)
        trace_add_gap(trace, GAP_STATE, "the run is still going, or cutrace was killed during it");
}

static void release_json(void *json)
{
    json_decref(json);
}

static void add_event(const struct event *event, void *trace)
{
    trace_add_event(trace, event);
}

struct trace *trace_load(const char *path, char **error)
{
    json_t *manifest = load_manifest(path, error);
    if (!manifest)
        return NULL;
    struct trace *trace = trace_create(path);
    apply_manifest(trace, manifest);
    trace->manifest = arena_adopt(trace->arena, manifest, release_json);
    if (!trace_read_channel(trace, STATE_CHANNEL, add_event, trace, error)) {
        trace_destroy(trace);
        return NULL;
    }
    trace_check_channel(trace, STATE_CHANNEL);
    trace_check_channel(trace, FLOW_CHANNEL);
    trace_read_pages(trace);
    trace_finish(trace);
    trace_read_libraries(trace);
    symbols_load(trace->symbols, arena_printf(trace->arena, "%s/" TRACE_SYMBOLS, path));
    return trace;
}
