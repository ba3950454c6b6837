#include "analyzer/libraries/resolve.h"

#include <stdlib.h>

#include "analyzer/libraries/record.h"
#include "common/json.h"
#include "common/process_log.h"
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

const char *resolver_path(const struct resolver *resolver, const struct process_event *event,
                          const char *path)
{
    if (!*path)
        return path;
    const char *whole =
        *path == '/' ? path : arena_printf(resolver->arena, "%s/%s", event->cwd, path);
    const char *tidy = arena_adopt(resolver->arena, g_canonicalize_filename(whole, "/"), g_free);
    return resolver->machine && is_same_file(tidy, whole) ? tidy : whole;
}

static const char *find_program(const struct resolver *resolver, const struct load_log *load_log)
{
    const struct process_event *program = load_log->program;
    if (*program->path || strchr(program->name, '/'))
        return resolver_path(resolver, program, *program->path ? program->path : program->name);
    const char *list = program->search_path;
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
                              const struct process_event *event)
{
    const char *program = find_program(resolver, load_log);
    /* $ORIGIN is where the program really lies. */
    char *real = resolver->machine ? realpath(program, NULL) : NULL;
    program = real ? arena_adopt(resolver->arena, real, free) : program;
    return (struct search){resolver->machine,
                           program,
                           *event->requester ? resolver_path(resolver, event, event->requester)
                                             : program,
                           event->cwd,
                           load_log->program->library_path,
                           load_log->program->preload};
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
    FOR_EACH (const struct process_event, event, load_log->events) {
        if (event->kind != PROC_LIBRARY_LOADED)
            continue;
        struct search search = resolver_search(resolver, load_log, event);
        json_t *load = resolver_load(resolver, &search, event->name,
                                     resolver_path(resolver, event, event->path));
        json_object_set_new(load, "time", json_integer((json_int_t)event->time));
        json_array_append_new(loads, load);
    }
    return loads;
}

static json_t *resolver_process(struct resolver *resolver, const struct load_log *load_log)
{
    const struct process_event *end = load_log->end;
    struct search search = resolver_search(resolver, load_log, load_log->program);
    json_t *status =
        end && end->exiting.code != EXIT_BY_EXEC ? json_integer(end->exiting.code) : json_null();
    json_int_t ended = end ? (json_int_t)end->time : 0;
    json_int_t last_load = end ? (json_int_t)end->exiting.last_load : 0;
    return json_pack("{sIsIsIsIso sososo so}", "pid", (json_int_t)load_log->program->pid, "time",
                     (json_int_t)load_log->program->time, "ended", ended, "last_load", last_load,
                     "program", json_text(search.executable), "library_path",
                     json_text(search.library_path), "status", status, "loads",
                     resolver_loads(resolver, load_log), "failures",
                     resolver_failures(resolver, load_log));
}

static void look_near_file(struct resolver *resolver, const struct process_event *event,
                           const char *path)
{
    if (strchr(path, '/'))
        machine_look_near(resolver->machine,
                          folder_of(resolver->arena, resolver_path(resolver, event, path)));
}

static void look_near_load_log(struct resolver *resolver, const struct load_log *load_log)
{
    FOR_EACH (const struct process_event, event, load_log->events) {
        look_near_file(resolver, event, event->path);
        look_near_file(resolver, event, event->name);
        look_near_file(resolver, event, event->requester);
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

static json_t *resolver_load_logs(struct resolver *resolver, const GPtrArray *events,
                                  const GPtrArray *load_logs)
{
    resolver->copies = json_object();
    resolver->rehearsals = arena_table(resolver->arena, g_str_hash, g_str_equal);
    json_t *processes = json_array();
    FOR_EACH (const struct load_log, load_log, load_logs) {
        json_auto_t *process = resolver_process(resolver, load_log);
        if (load_log->program->kind == PROC_PROGRAM ||
            json_array_size(json_object_get(process, "failures")))
            json_array_append(processes, process);
    }
    if (resolver->machine)
        list_copies(resolver);
    const char *ours = resolver->machine ? g_getenv("LD_LIBRARY_PATH") : NULL;
    return json_pack(
        "{sisIso soso}", "unexamined", resolver->exit_code_nonzero ? resolver->unexamined : 0,
        "latest_start", (json_int_t)latest_program_start(events), "library_path",
        json_text(ours ? ours : ""), "processes", processes, "copies", resolver->copies);
}

json_t *resolver_offline(const GPtrArray *events)
{
    struct resolver resolver = {.arena = arena_create()};
    json_t *load_results =
        resolver_load_logs(&resolver, events, load_logs_find(resolver.arena, events));
    arena_destroy(resolver.arena);
    return load_results;
}

static bool store(const char *trace, const json_t *load_results, char **error)
{
    g_autofree char *path = g_build_filename(trace, TRACE_LIBRARIES, NULL);
    return json_store(load_results, JSON_INDENT(1), path, TRACE_LIBRARIES, error);
}

bool trace_store_libraries(const char *trace, bool exit_code_nonzero, char **error)
{
    struct resolver resolver = {.arena = arena_create(), .exit_code_nonzero = exit_code_nonzero};
    GPtrArray *events = arena_list(resolver.arena);
    process_log_read(resolver.arena, trace, events);
    GPtrArray *load_logs = load_logs_find(resolver.arena, events);
    bool stored = true;
    if (load_logs->len) {
        resolver.machine = machine_create(resolver.arena);
        FOR_EACH (const struct load_log, load_log, load_logs)
            look_near_load_log(&resolver, load_log);
        machine_look_around(resolver.machine);
        json_auto_t *load_results = resolver_load_logs(&resolver, events, load_logs);
        stored = store(trace, load_results, error);
    }
    arena_destroy(resolver.arena);
    return stored;
}
