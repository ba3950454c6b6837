/* Reads the results of library loads into the model. */
#include "analyzer/libraries/load_results.h"

#include "analyzer/libraries/resolve.h"
#include "common/json.h"
#include "common/read_file.h"
#include "common/text.h"
#include "format/trace_layout.h"

#define LOAD_RESULTS "libraries"

struct reader {
    struct arena *arena;
    const json_t *root;
    struct load_results *load_results;
};

static uint64_t number_at(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static struct library_copy *read_copy(struct arena *arena, const json_t *object)
{
    struct library_copy copy = {json_text_at(object, "path"),
                                json_text_at(object, "version"),
                                json_text_at(object, "origin"),
                                json_text_at(object, "soname"),
                                json_is_true(json_object_get(object, "stub")),
                                arena_list(arena)};
    size_t i;
    const json_t *name;
    json_array_foreach (json_object_get(object, "names"), i, name)
        if (json_is_string(name))
            g_ptr_array_add(copy.names, (void *)json_string_value(name));
    return arena_copy(arena, &copy, sizeof copy);
}

/* All but the file that `except` describes. */
static GPtrArray *read_copies(const struct reader *reader, const char *family, const json_t *except)
{
    GPtrArray *copies = arena_list(reader->arena);
    size_t i;
    const json_t *copy;
    json_array_foreach (json_object_get(json_object_get(reader->root, "copies"), family), i, copy)
        if (!except || strcmp(json_text_at(copy, "file"), json_text_at(except, "file")) != 0)
            g_ptr_array_add(copies, read_copy(reader->arena, copy));
    return copies;
}

static int newest_first(const void *left, const void *right)
{
    const struct library_copy *a = *(void *const *)left, *b = *(void *const *)right;
    return library_version_compare(b->version, a->version);
}

static struct library_choice *read_choice(const struct reader *reader, const json_t *load)
{
    const json_t *copy = json_object_get(load, "copy");
    const char *library_path = reader->load_results->library_path;
    struct library_choice choice = {json_text_at(load, "family"),
                                    json_text_at(load, "name"),
                                    json_text_at(load, "requester"),
                                    json_text_at(load, "reason"),
                                    read_copy(reader->arena, copy),
                                    read_copies(reader, json_text_at(load, "family"), copy),
                                    *library_path ? library_path : NULL,
                                    number_at(load, "time")};
    g_ptr_array_sort(choice.others, newest_first);
    return arena_copy(reader->arena, &choice, sizeof choice);
}

/* The last one stands for any other. */
static unsigned index_of(const char *text, const char *const *texts)
{
    unsigned i = 0;
    while (texts[i + 1] && strcmp(texts[i], text) != 0)
        i++;
    return i;
}

static struct library_failure *read_failure(const struct reader *reader, const json_t *object)
{
    static const char *const stages[] = {"start", "dlopen", "dlsym", "call", NULL};
    static const char *const kinds[] = {"absent", "symbol", "version", "other", NULL};
    struct arena *arena = reader->arena;
    const json_t *winner = json_object_get(object, "winner"), *item;
    struct library_failure failure = {
        .time = number_at(object, "time"),
        .stage = index_of(json_text_at(object, "stage"), stages),
        .problem = {index_of(json_text_at(object, "kind"), kinds), json_text_at(object, "library"),
                    json_text_at(object, "symbol"), json_text_at(object, "requester"),
                    json_text_at(object, "message")},
        .family = json_text_at(object, "family"),
        .dependency = json_is_true(json_object_get(object, "dependency")),
        .answered_later = json_is_true(json_object_get(object, "answered_later")),
        .while_starting = json_is_true(json_object_get(object, "while_starting")),
        .sought = arena_list(arena),
        .choice = winner ? read_choice(reader, winner) : NULL,
        .copies = read_copies(reader, json_text_at(object, "family"), NULL),
        .providers = arena_list(arena)};
    size_t i;
    json_array_foreach (json_object_get(object, "sought"), i, item) {
        struct place place = {json_text_at(item, "reason"), json_text_at(item, "folder")};
        g_ptr_array_add(failure.sought, arena_copy(arena, &place, sizeof place));
    }
    json_array_foreach (json_object_get(object, "providers"), i, item)
        FOR_EACH (struct library_copy, copy, failure.copies)
            if (g_strcmp0(copy->path, json_string_value(item)) == 0)
                g_ptr_array_add(failure.providers, copy);
    return arena_copy(arena, &failure, sizeof failure);
}

static struct load_results *read_load_results(struct arena *arena, const json_t *root,
                                              const json_t *object)
{
    const json_t *status = json_object_get(object, "status"), *item;
    struct reader reader = {arena, root, ARENA_NEW(arena, struct load_results)};
    *reader.load_results =
        (struct load_results){json_text_at(object, "program"),
                              json_text_at(object, "library_path"),
                              json_text_at(root, "library_path"),
                              json_is_integer(status) ? (int)json_integer_value(status) : -1,
                              arena_list(arena),
                              arena_list(arena),
                              number_at(object, "ended"),
                              number_at(object, "last_load"),
                              number_at(root, "latest_start")};
    size_t i;
    json_array_foreach (json_object_get(object, "loads"), i, item)
        g_ptr_array_add(reader.load_results->choices, read_choice(&reader, item));
    json_array_foreach (json_object_get(object, "failures"), i, item)
        g_ptr_array_add(reader.load_results->failures, read_failure(&reader, item));
    return reader.load_results;
}

static void forget_load_results(void *process)
{
    g_dataset_destroy(process);
}

static void attach(struct process *process, struct load_results *load_results)
{
    g_dataset_set_data(process, LOAD_RESULTS, load_results);
    arena_adopt(process->trace->arena, process, forget_load_results);
}

/* An id is kept through exec and is used again, so it takes the last load log begun in its life. */
static const json_t *find_load_log(GHashTable *by_pid, const struct process *process)
{
    const GPtrArray *load_logs = g_hash_table_lookup(by_pid, GUINT_TO_POINTER(process->pid));
    if (!load_logs)
        return NULL;
    const json_t *best = NULL;
    FOR_EACH (const json_t, load_log, load_logs)
        if (number_at(load_log, "time") <= process->last_time &&
            number_at(load_log, "time") >= number_at(best, "time"))
            best = load_log;
    return best;
}

static GHashTable *index_by_pid(struct arena *arena, const json_t *load_logs)
{
    GHashTable *by_pid = arena_table(arena, NULL, NULL);
    size_t i;
    json_t *load_log;
    json_array_foreach (load_logs, i, load_log) {
        void *pid = GUINT_TO_POINTER(number_at(load_log, "pid"));
        if (!g_hash_table_contains(by_pid, pid))
            g_hash_table_insert(by_pid, pid, arena_list(arena));
        g_ptr_array_add(g_hash_table_lookup(by_pid, pid), load_log);
    }
    return by_pid;
}

static struct process *add_process(struct trace *trace, const json_t *load_log)
{
    uint64_t key = number_at(load_log, "time");
    while (g_hash_table_contains(trace->process_keys, &key))
        key++;
    struct process *process = trace_process(trace, key);
    process->pid = (uint32_t)number_at(load_log, "pid");
    process->last_time = number_at(load_log, "time");
    g_ptr_array_add(process->command, (void *)json_text_at(load_log, "program"));
    return process;
}

static json_t *load_stored(struct trace *trace)
{
    g_autofree char *path = g_build_filename(trace->path, TRACE_LIBRARIES, NULL);
    json_t *root = read_json(path, NULL);
    if (!root && errno != ENOENT)
        trace_add_gap(trace, GAP_STATE, TRACE_LIBRARIES " is damaged");
    return root;
}

static void release(void *root)
{
    json_decref(root);
}

void trace_read_libraries(struct trace *trace)
{
    json_t *root = load_stored(trace);
    root =
        arena_adopt(trace->arena, root ? root : resolver_offline(trace->process_events), release);
    if (number_at(root, "unexamined"))
        trace_add_gap(
            trace, GAP_STATE,
            "so many programs may have failed to load a library that some were not examined");
    const json_t *load_logs = json_object_get(root, "processes"), *load_log;
    GHashTable *by_pid = index_by_pid(trace->arena, load_logs);
    g_autoptr(GHashTable) taken = g_hash_table_new(NULL, NULL);
    FOR_EACH (struct process, process, trace->processes)
        if ((load_log = find_load_log(by_pid, process)) &&
            g_hash_table_add(taken, (void *)load_log))
            attach(process, read_load_results(trace->arena, root, load_log));
    size_t i;
    json_array_foreach (load_logs, i, load_log)
        if (!g_hash_table_contains(taken, load_log) &&
            json_array_size(json_object_get(load_log, "failures")))
            attach(add_process(trace, load_log), read_load_results(trace->arena, root, load_log));
}

const struct load_results *process_load_results(const struct process *process)
{
    return g_dataset_get_data(process, LOAD_RESULTS);
}

static bool is_at(const struct library_copy *copy, const char *path)
{
    g_autofree char *tidy = g_canonicalize_filename(path, "/");
    return strcmp(copy->path, path) == 0 || strcmp(copy->path, tidy) == 0 ||
           (*path != '/' && strcmp(file_name(copy->path), file_name(path)) == 0);
}

const struct library_choice *libraries_choice(const struct process *process, const char *family,
                                              const char *path)
{
    const struct trace *trace = process->trace;
    /* A forked child has its parent's libraries. The bound is for a damaged trace. */
    for (guint depth = 0; process && depth < trace->processes->len; depth++) {
        const struct load_results *load_results = process_load_results(process);
        for (guint i = 0; load_results && i < load_results->choices->len; i++) {
            const struct library_choice *choice = load_results->choices->pdata[i];
            if (strcmp(choice->family, family) == 0 && (!path || is_at(choice->winner, path)))
                return choice;
        }
        process = process->event ? g_hash_table_lookup(trace->process_keys, &process->event->parent)
                                 : NULL;
    }
    return NULL;
}
