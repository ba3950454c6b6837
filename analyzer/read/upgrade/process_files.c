/* Before the process log, the pages folder had a file for each gap, each process's library loads
 * and each program that did not start, and a list of deaths with the launcher's conclusions. */
#include <string.h>

#include "analyzer/model/process_exits.h"
#include "analyzer/read/upgrade/upgrade.h"
#include "common/json.h"
#include "common/process_log.h"
#include "common/read_file.h"
#include "common/text.h"
#include "format/trace_layout.h"

#define DEATHS_FILE "processes.json"
#define LATEST_START_FILE "0.latest"
#define GAP_SUFFIX ".gap"
#define LOADS_SUFFIX ".libraries"
#define START_SUFFIX ".start"

enum { FILE_MAX = 1 << 20 };

/* A file of loads is a row of records, each these NUL-terminated texts. */
enum { KIND, TIME, NAME, PATH, REQUESTER, CWD, TEXT, RECORD_TEXTS };

bool upgrade_knows_file(const char *path)
{
    return g_str_has_suffix(path, GAP_SUFFIX) || g_str_has_suffix(path, LOADS_SUFFIX);
}

static void read_gap(struct trace *trace, const char *path)
{
    size_t size;
    g_autofree char *text = read_bounded(path, FILE_MAX, &size);
    g_auto(GStrv) lines = g_strsplit(text ? g_strstrip(text) : "", "\n", -1);
    if (!*lines)
        trace_add_gap(trace, GAP_HOOKING, "a process went unrecorded (%s)", file_name(path));
    for (char **line = lines; *line; line++)
        if (**line)
            trace_add_gap(trace, GAP_HOOKING, "%s", *line);
}

static struct process_event *add_event(struct trace *trace, const struct process_event *event)
{
    struct process_event *copy = arena_adopt(trace->arena, process_event_copy(event), g_free);
    g_ptr_array_add(trace->process_events, copy);
    return copy;
}

static void set_variable(struct process_event *program, const char *name, const char *value)
{
    if (strcmp(name, "LD_LIBRARY_PATH") == 0)
        program->library_path = value;
    else if (strcmp(name, "LD_PRELOAD") == 0)
        program->preload = value;
    else if (strcmp(name, "PATH") == 0)
        program->search_path = value;
}

/* Of kind 0 if the record stands for no event. */
static struct process_event convert(const char *const texts[RECORD_TEXTS], int pid)
{
    static const char letters[] = "POFLSE";
    static const enum process_event_kind kinds[] = {PROC_PROGRAM,
                                                    PROC_DLOPEN,
                                                    PROC_DLOPEN_FAILED,
                                                    PROC_LIBRARY_LOADED,
                                                    PROC_DLSYM_FAILED,
                                                    PROC_EXITING,
                                                    0};
    struct process_event event = {.kind = kinds[strchrnul(letters, *texts[KIND]) - letters],
                                  .pid = pid,
                                  .time = g_ascii_strtoull(texts[TIME], NULL, 10),
                                  .name = texts[NAME],
                                  .path = texts[PATH],
                                  .requester = texts[REQUESTER],
                                  .message = texts[TEXT],
                                  .cwd = texts[CWD]};
    if (event.kind == PROC_DLOPEN || event.kind == PROC_DLOPEN_FAILED) {
        event.dlopen.bind_now = strcmp(texts[TEXT], "now") == 0;
        event.dlopen.while_starting = strcmp(texts[PATH], "starting") == 0;
        event.path = NULL;
    } else if (event.kind == PROC_EXITING) {
        event.exiting.last_load = g_ascii_strtoull(texts[NAME], NULL, 10);
        event.exiting.code =
            *texts[TEXT] ? (int)g_ascii_strtoll(texts[TEXT], NULL, 10) : EXIT_BY_EXEC;
    }
    return event;
}

static bool read_record(const char **at, const char *end, const char *texts[RECORD_TEXTS])
{
    for (size_t i = 0; i < RECORD_TEXTS; i++) {
        const char *stop = memchr(*at, 0, (size_t)(end - *at));
        if (!stop)
            return false;
        texts[i] = *at;
        *at = stop + 1;
    }
    return true;
}

static void read_loads(struct trace *trace, const char *path)
{
    size_t size;
    g_autofree char *bytes = read_bounded(path, FILE_MAX, &size);
    int pid = (int)g_ascii_strtoll(file_name(path), NULL, 10);
    struct process_event *program = NULL;
    const char *texts[RECORD_TEXTS];
    for (const char *at = bytes; bytes && read_record(&at, bytes + size, texts);) {
        struct process_event event = convert(texts, pid);
        if (!program && event.kind == PROC_PROGRAM)
            program = add_event(trace, &event);
        else if (program && *texts[KIND] == 'V')
            set_variable(program, texts[NAME], arena_text(trace->arena, texts[TEXT]));
        else if (program && event.kind && event.kind != PROC_PROGRAM)
            add_event(trace, &event);
    }
    if (program && g_str_has_suffix(path, START_SUFFIX))
        program->kind = PROC_NOT_STARTED;
}

static void read_latest_start(struct trace *trace, const char *path)
{
    struct process_event event = {.kind = PROC_STARTED};
    size_t size;
    g_autofree char *bytes = read_bounded(path, FILE_MAX, &size);
    if (bytes && size >= sizeof event.time) {
        memcpy(&event.time, bytes, sizeof event.time);
        add_event(trace, &event);
    }
}

static void read_death(struct trace *trace, const json_t *object)
{
#define NUMBER(key) json_integer_value(json_object_get(object, key))
#define FLAG(key) json_is_true(json_object_get(object, key))
#define WORDS(key) arena_text(trace->arena, json_text_at(object, key))
    process_exits_add(trace, &(struct process_exit){.pid = (int)NUMBER("pid"),
                                                    .parent = (int)NUMBER("parent"),
                                                    .began = (uint64_t)NUMBER("began"),
                                                    .ended = (uint64_t)NUMBER("ended"),
                                                    .signal = (int)NUMBER("signal"),
                                                    .code = (int)NUMBER("code"),
                                                    .exit_code = (int)NUMBER("exit_code"),
                                                    .sender = (enum sender)NUMBER("sender"),
                                                    .sender_pid = (int)NUMBER("sender_pid"),
                                                    .oom_scope = (enum oom_scope)NUMBER("shortage"),
                                                    .size = (uint64_t)NUMBER("size"),
                                                    .limit = (uint64_t)NUMBER("limit"),
                                                    .available = (uint64_t)NUMBER("available"),
                                                    .total = (uint64_t)NUMBER("total"),
                                                    .forked = FLAG("forked"),
                                                    .death_test = FLAG("death_test"),
                                                    .replaced = FLAG("replaced"),
                                                    .parent_uses_cuda = FLAG("parent_joined"),
                                                    .parent_ended = FLAG("with_parent"),
                                                    .has_pdeathsig = FLAG("tied"),
                                                    .told_to_end = FLAG("told_to_end"),
                                                    .unseen_senders = FLAG("unseen_senders"),
                                                    .name = WORDS("name"),
                                                    .parent_name = WORDS("parent_name"),
                                                    .sender_name = WORDS("sender_name")});
}

static int compare_ends(const void *left, const void *right)
{
    const struct process_exit *a = *(void *const *)left, *b = *(void *const *)right;
    return (a->ended > b->ended) - (a->ended < b->ended);
}

static void read_deaths(struct trace *trace, const char *path)
{
    json_auto_t *root = read_json(path, NULL);
    if (!json_is_array(json_object_get(root, "deaths"))) {
        trace_add_gap(trace, GAP_STATE, DEATHS_FILE " is damaged, so a death may have been missed");
        return;
    }
    size_t i;
    const json_t *item;
    json_array_foreach (json_object_get(root, "deaths"), i, item)
        read_death(trace, item);
    g_ptr_array_sort(trace->process_exits->deaths, compare_ends);
    g_ptr_array_sort(trace->process_exits->exits, compare_ends);
    json_array_foreach (json_object_get(root, "gaps"), i, item)
        trace_add_gap(trace, json_is_true(json_object_get(item, "cuda")) ? GAP_STATE : GAP_FLOW,
                      "%s", json_text_at(item, "text"));
    trace->process_exits->ended = (uint64_t)json_integer_value(json_object_get(root, "ended"));
}

void upgrade_process_files(struct trace *trace)
{
    GPtrArray *paths =
        list_folder(trace->arena, arena_printf(trace->arena, "%s/" TRACE_PAGES, trace->path));
    FOR_EACH (const char, path, paths) {
        if (g_str_has_suffix(path, GAP_SUFFIX))
            read_gap(trace, path);
        else if (g_str_has_suffix(path, LOADS_SUFFIX) || g_str_has_suffix(path, START_SUFFIX))
            read_loads(trace, path);
        else if (strcmp(file_name(path), LATEST_START_FILE) == 0)
            read_latest_start(trace, path);
        else if (strcmp(file_name(path), DEATHS_FILE) == 0)
            read_deaths(trace, path);
    }
}
