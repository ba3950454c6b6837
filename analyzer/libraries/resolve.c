#include "analyzer/libraries/resolve.h"

#include <stdlib.h>

#include "analyzer/libraries/record.h"
#include "common/json.h"
#include "common/read_file.h"
#include "common/text.h"
#include "format/trace_layout.h"

json_t *copy_json(const struct library_copy *copy)
{
    json_t *names = json_array();
    FOR_EACH (const char, name, copy->names)
        json_array_append_new(names, json_text(name));
    g_autofree char *file = copy->names->len ? realpath(copy->path, NULL) : NULL;
    return json_pack("{sososo ssso sbso}", "path", json_text(copy->path), "file",
                     json_text(file ? file : copy->path), "version", json_text(copy->version),
                     "origin", copy->origin, "soname", json_text(copy->soname), "stub", copy->stub,
                     "names", names);
}

const char *resolver_path(const struct resolver *resolver, const struct record *record,
                          const char *path)
{
    if (!*path)
        return path;
    const char *whole =
        *path == '/' ? path : arena_printf(resolver->arena, "%s/%s", record->cwd, path);
    const char *tidy = arena_adopt(resolver->arena, g_canonicalize_filename(whole, "/"), g_free);
    return resolver->machine && is_same_file(tidy, whole) ? tidy : whole;
}

static const char *find_program(const struct resolver *resolver, const struct load_log *load_log)
{
    const struct record *program = load_log->program;
    if (*program->path || strchr(program->name, '/'))
        return resolver_path(resolver, program, *program->path ? program->path : program->name);
    const char *list = load_log_variable(load_log, "PATH");
    g_auto(GStrv) folders = g_strsplit(*list ? list : "/bin:/usr/bin", ":", -1);
    for (char **folder = folders; resolver->machine && *folder; folder++) {
        const char *path = resolver_path(
            resolver, program,
            arena_printf(resolver->arena, "%s/%s", **folder ? *folder : ".", program->name));
        if (g_file_test(path, G_FILE_TEST_IS_REGULAR) &&
            g_file_test(path, G_FILE_TEST_IS_EXECUTABLE))
            return path;
    }
    return program->name;
}

struct search resolver_search(const struct resolver *resolver, const struct load_log *load_log,
                              const struct record *record)
{
    const char *program = find_program(resolver, load_log);
    /* $ORIGIN is where the program really lies. */
    char *real = resolver->machine ? realpath(program, NULL) : NULL;
    program = real ? arena_adopt(resolver->arena, real, free) : program;
    return (struct search){resolver->machine,
                           program,
                           *record->requester ? resolver_path(resolver, record, record->requester)
                                              : program,
                           record->cwd,
                           load_log_variable(load_log, "LD_LIBRARY_PATH"),
                           load_log_variable(load_log, "LD_PRELOAD")};
}

void resolver_want_family(struct resolver *resolver, const char *library)
{
    json_object_set_new(resolver->copies, library_family(resolver->arena, library), json_array());
}

json_t *resolver_load(struct resolver *resolver, const struct search *search, const char *name,
                      const char *path)
{
    struct library_copy bare = {
        path, "", "other", "", strstr(path, "/stubs/"), arena_list(resolver->arena)};
    resolver_want_family(resolver, path);
    return json_pack(
        "{sosososs so}", "family", json_text(library_family(resolver->arena, path)), "name",
        json_text(name), "requester", json_text(search->requester), "reason",
        resolver->machine ? search_reason(search, name, path) : "unknown", "copy",
        copy_json(resolver->machine ? machine_describe(resolver->machine, path) : &bare));
}

static json_t *resolver_loads(struct resolver *resolver, const struct load_log *load_log)
{
    json_t *loads = json_array();
    FOR_EACH (const struct record, record, load_log->records) {
        if (record->kind != RECORD_LOAD)
            continue;
        struct search search = resolver_search(resolver, load_log, record);
        json_t *load = resolver_load(resolver, &search, record->name,
                                     resolver_path(resolver, record, record->path));
        json_object_set_new(load, "time", json_integer((json_int_t)record->time));
        json_array_append_new(loads, load);
    }
    return loads;
}

static json_t *resolver_process(struct resolver *resolver, const struct load_log *load_log)
{
    const struct record *end = load_log->end;
    struct search search = resolver_search(resolver, load_log, load_log->program);
    json_t *status = end && *end->text ? json_integer(strtol(end->text, NULL, 10)) : json_null();
    json_int_t ended = end ? (json_int_t)end->time : 0;
    json_int_t last_load = end ? g_ascii_strtoll(end->name, NULL, 10) : 0;
    return json_pack("{sIsIsIsIso sososo so}", "pid", (json_int_t)load_log->pid, "time",
                     (json_int_t)load_log->program->time, "ended", ended, "last_load", last_load,
                     "program", json_text(search.executable), "library_path",
                     json_text(search.library_path), "status", status, "loads",
                     resolver_loads(resolver, load_log), "failures",
                     resolver_failures(resolver, load_log));
}

static void look_near_file(struct resolver *resolver, const struct record *record, const char *path)
{
    if (strchr(path, '/'))
        machine_look_near(resolver->machine,
                          folder_of(resolver->arena, resolver_path(resolver, record, path)));
}

static void look_near_load_log(struct resolver *resolver, const struct load_log *load_log)
{
    FOR_EACH (const struct record, record, load_log->records) {
        look_near_file(resolver, record, record->path);
        look_near_file(resolver, record, record->name);
        look_near_file(resolver, record, record->requester);
    }
    struct search search = resolver_search(resolver, load_log, load_log->program);
    GPtrArray *places = search_places(&search);
    FOR_EACH (const struct place, place, places)
        if (strstr(place->reason, "PATH"))
            machine_look_near(resolver->machine, place->folder);
}

static void list_copies(const struct resolver *resolver)
{
    const char *family;
    json_t *list;
    json_object_foreach(resolver->copies, family, list)
    {
        GPtrArray *copies = machine_copies(resolver->machine, family);
        FOR_EACH (const struct library_copy, copy, copies)
            json_array_append_new(list, copy_json(copy));
    }
}

static json_t *resolver_load_logs(struct resolver *resolver, const char *trace,
                                  const GPtrArray *load_logs)
{
    resolver->copies = json_object();
    resolver->rehearsals = arena_table(resolver->arena, g_str_hash, g_str_equal);
    json_t *processes = json_array();
    FOR_EACH (const struct load_log, load_log, load_logs) {
        json_auto_t *process = resolver_process(resolver, load_log);
        if (!load_log->unstarted || json_array_size(json_object_get(process, "failures")))
            json_array_append(processes, process);
    }
    if (resolver->machine)
        list_copies(resolver);
    const char *ours = resolver->machine ? g_getenv("LD_LIBRARY_PATH") : NULL;
    return json_pack("{sIso soso}", "latest_start",
                     (json_int_t)load_logs_latest_start(resolver->arena, trace), "library_path",
                     json_text(ours ? ours : ""), "processes", processes, "copies",
                     resolver->copies);
}

json_t *resolver_offline(const char *trace)
{
    struct resolver resolver = {.arena = arena_create()};
    json_t *load_results =
        resolver_load_logs(&resolver, trace, load_logs_read(resolver.arena, trace));
    arena_destroy(resolver.arena);
    return load_results;
}

static bool store(const char *trace, const json_t *load_results, char **error)
{
    g_autofree char *path = g_build_filename(trace, TRACE_LIBRARIES, NULL);
    g_autofree char *text = json_dumps(load_results, JSON_INDENT(1));
    g_autoptr(GError) problem = NULL;
    if (text &&
        g_file_set_contents_full(path, text, -1,
                                 G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING,
                                 0600, &problem))
        return true;
    *error = g_strdup_printf("cannot store the survey of libraries: %s",
                             problem ? problem->message : "out of memory");
    return false;
}

bool trace_store_libraries(const char *trace, bool exit_code_nonzero, char **error)
{
    struct resolver resolver = {.arena = arena_create(), .exit_code_nonzero = exit_code_nonzero};
    GPtrArray *load_logs = load_logs_read(resolver.arena, trace);
    bool stored = true;
    if (load_logs->len) {
        resolver.machine = machine_create(resolver.arena);
        FOR_EACH (const struct load_log, load_log, load_logs)
            look_near_load_log(&resolver, load_log);
        machine_look_around(resolver.machine);
        json_auto_t *load_results = resolver_load_logs(&resolver, trace, load_logs);
        stored = store(trace, load_results, error);
    }
    arena_destroy(resolver.arena);
    return stored;
}
