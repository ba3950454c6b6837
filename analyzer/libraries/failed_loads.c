/* Works out which of a program's attempts to load failed, and for want of what. */
#include "analyzer/libraries/resolve.h"
#include "common/elf_dynamic.h"
#include "common/json.h"
#include "common/text.h"
#include "format/cuda_libraries.h"

enum { REHEARSALS_MAX = 64, PROBLEMS_MAX = 32 };

/* One attempt: a start, a dlopen, or a call that needed a symbol. */
struct attempt {
    struct resolver *resolver;
    const struct load_log *load_log;
    const struct process_event *event;
    const char *stage;
    struct search search;
    struct rehearsal rehearsal;
    json_t *failures;
};

static const char *const kind_names[] = {"absent", "symbol", "version", "other"};

/* The CUDA libraries that the process had by then, since a loaded one wins over any search. */
static GPtrArray *loaded_before(const struct attempt *attempt, bool with_requesters)
{
    const struct resolver *resolver = attempt->resolver;
    GPtrArray *paths = arena_list(resolver->arena);
    FOR_EACH (const struct process_event, event, attempt->load_log->events) {
        if (event->kind != PROC_LIBRARY_LOADED || event->time > attempt->event->time)
            continue;
        g_ptr_array_add(paths, (void *)resolver_path(resolver, event, event->path));
        if (with_requesters)
            g_ptr_array_add(paths, (void *)resolver_path(resolver, event, event->requester));
    }
    return paths;
}

static void rehearse(struct attempt *attempt, const GPtrArray *extra, bool bind_now)
{
    struct resolver *resolver = attempt->resolver;
    const struct search *search = &attempt->search;
    if (!*elf_file_read(resolver->arena, search->executable).interpreter)
        return;
    const char *key =
        arena_printf(resolver->arena, "%d\n%s\n%s\n%s\n%s\n%s", bind_now, search->executable,
                     search->cwd, search->library_path, search->preload,
                     (char *)arena_adopt(resolver->arena, format_command(extra), g_free));
    const struct rehearsal *known = g_hash_table_lookup(resolver->rehearsals, key);
    if (known) {
        attempt->rehearsal = *known;
    } else if (g_hash_table_size(resolver->rehearsals) < REHEARSALS_MAX) {
        attempt->rehearsal = loader_rehearse(search, extra, bind_now);
        g_hash_table_insert(resolver->rehearsals, (void *)key,
                            arena_copy(resolver->arena, &attempt->rehearsal, sizeof *known));
    } else {
        resolver->unexamined++;
    }
}

static bool needs(struct arena *arena, const char *path, const char *name)
{
    return g_ptr_array_find_with_equal_func(elf_file_read(arena, path).needed, name, g_str_equal,
                                            NULL);
}

static const char *find_requester(const struct attempt *attempt, const char *name)
{
    FOR_EACH (const char, path, attempt->rehearsal.objects)
        if (needs(attempt->resolver->arena, path, file_name(name)))
            return path;
    return strcmp(file_name(name), file_name(attempt->event->name)) == 0 ? attempt->search.requester
                                                                         : attempt->event->name;
}

/* With a `soname` of NULL, any will do. */
static json_t *list_providers(struct machine *machine, const char *path, const char *soname,
                              const char *symbol)
{
    json_t *providers = json_array();
    GPtrArray *copies = machine_copies(machine, library_family(machine->arena, path));
    FOR_EACH (const struct library_copy, copy, copies)
        if (!copy->stub && (!soname || strcmp(copy->soname, soname) == 0) &&
            elf_file_defines(copy->path, symbol))
            json_array_append_new(providers, json_text(copy->path));
    return providers;
}

static bool is_named_after(const char *symbol, const char *family)
{
    symbol += strspn(symbol, "_");
    if (strcmp(family, "cuda") == 0)
        return g_str_has_prefix(symbol, "cu") && g_ascii_isupper(symbol[2]);
    const char *prefix = strcmp(family, "cudart") == 0      ? "cuda"
                         : strcmp(family, "nvidia-ml") == 0 ? "nvml"
                                                            : family;
    return g_str_has_prefix(symbol, prefix);
}

/* The linked CUDA library that should have the symbol: another copy has it, or its name says so. */
static const char *find_lacking(const struct attempt *attempt, const struct problem *problem)
{
    struct machine *machine = attempt->resolver->machine;
    const char *named = NULL;
    if (!machine)
        return NULL;
    FOR_EACH (const char, path, attempt->rehearsal.objects) {
        if (!is_cuda_library(path) || is_same_file(path, problem->requester) ||
            elf_file_defines(path, problem->symbol))
            continue;
        json_auto_t *providers =
            list_providers(machine, path, machine_describe(machine, path)->soname, problem->symbol);
        if (json_array_size(providers))
            return path;
        if (is_named_after(problem->symbol, library_family(machine->arena, path)))
            named = path;
    }
    return named;
}

static json_t *list_places(const struct search *search)
{
    json_t *list = json_array();
    GPtrArray *places = search_places(search);
    FOR_EACH (const struct place, place, places)
        json_array_append_new(
            list, json_pack("{ssso}", "reason", place->reason, "folder", json_text(place->folder)));
    return list;
}

/* A copy that was loaded earlier won for reasons of its own. */
static json_t *describe_winner(const struct attempt *attempt, struct search search,
                               const char *path)
{
    struct resolver *resolver = attempt->resolver;
    const char *name = file_name(path);
    FOR_EACH (const struct process_event, event, attempt->load_log->events) {
        if (event->kind == PROC_LIBRARY_LOADED && event->time <= attempt->event->time &&
            is_same_file(resolver_path(resolver, event, event->path), path)) {
            search = resolver_search(resolver, attempt->load_log, event);
            name = event->name;
            break;
        }
    }
    return resolver_load(resolver, &search, name, path);
}

static bool is_repeat(const json_t *failures, const json_t *failure)
{
    static const char *const keys[] = {"kind", "library", "requester", "stage", "while_starting"};
    size_t index;
    const json_t *earlier;
    json_array_foreach (failures, index, earlier) {
        bool same = true;
        for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
            same &=
                json_equal(json_object_get(earlier, keys[i]), json_object_get(failure, keys[i]));
        if (same)
            return true;
    }
    return false;
}

static bool is_loaded(const struct load_log *load_log, const char *name)
{
    FOR_EACH (const struct process_event, event, load_log->events)
        if (event->kind == PROC_LIBRARY_LOADED &&
            (strcmp(file_name(event->path), file_name(name)) == 0 ||
             strcmp(event->message, name) == 0))
            return true;
    return false;
}

/* A later dlopen that is answered by a library already loaded leaves no record of a load. */
static bool is_answered_later(const struct attempt *attempt, const char *library)
{
    struct arena *arena = attempt->resolver->arena;
    FOR_EACH (const struct process_event, event, attempt->load_log->events)
        if (event->kind == PROC_DLOPEN && event->time > attempt->event->time &&
            strcmp(library_family(arena, event->name), library_family(arena, library)) == 0 &&
            is_loaded(attempt->load_log, event->name))
            return true;
    return false;
}

static void add_failure(const struct attempt *attempt, const struct problem *problem)
{
    struct resolver *resolver = attempt->resolver;
    const struct process_event *event = attempt->event;
    bool lacks = problem->kind == PROBLEM_SYMBOL || problem->kind == PROBLEM_VERSION;
    bool by_dlsym = event->kind == PROC_DLSYM_FAILED;
    const char *library = problem->kind == PROBLEM_SYMBOL && !by_dlsym
                              ? find_lacking(attempt, problem)
                              : problem->library;
    if (!library)
        return;
    struct search search = attempt->search;
    search.requester = lacks ? resolver_path(resolver, event, problem->requester)
                             : find_requester(attempt, library);
    if (!is_cuda_library(library) && (lacks || !is_cuda_library(search.requester)))
        return;
    library = lacks ? resolver_path(resolver, event, library) : library;
    resolver_want_family(resolver, library);
    json_auto_t *failure = json_pack(
        "{sIssss sososo soso}", "time", (json_int_t)event->time, "stage", attempt->stage, "kind",
        kind_names[problem->kind], "family", json_text(library_family(resolver->arena, library)),
        "library", json_text(library), "requester", json_text(search.requester), "symbol",
        json_text(problem->symbol), "message", json_text(problem->message));
    json_object_set_new(
        failure, "while_starting",
        json_boolean((event->kind == PROC_DLOPEN || event->kind == PROC_DLOPEN_FAILED) &&
                     event->dlopen.while_starting));
    if (is_repeat(attempt->failures, failure))
        return;
    json_object_set_new(failure, "dependency",
                        json_boolean(event == attempt->load_log->program ||
                                     strcmp(file_name(library), file_name(event->name)) != 0));
    json_object_set_new(failure, "answered_later",
                        json_boolean(is_answered_later(attempt, library)));
    if (resolver->machine && lacks) {
        const char *soname = by_dlsym ? NULL : machine_describe(resolver->machine, library)->soname;
        json_object_set_new(failure, "winner", describe_winner(attempt, search, library));
        json_object_set_new(failure, "providers",
                            list_providers(resolver->machine, library, soname, problem->symbol));
    } else if (resolver->machine && problem->kind == PROBLEM_ABSENT && !strchr(library, '/')) {
        json_object_set_new(failure, "sought", list_places(&search));
    }
    json_array_append(attempt->failures, failure);
}

static void add_rehearsed(const struct attempt *attempt, enum problem_kind kind)
{
    unsigned count = 0;
    FOR_EACH (const struct problem, problem, attempt->rehearsal.problems)
        if (problem->kind == kind && ++count <= PROBLEMS_MAX)
            add_failure(attempt, problem);
}

/* A library that is absent leaves all its symbols undefined, which then says nothing. */
static void add_first_kind_rehearsed(const struct attempt *attempt)
{
    static const enum problem_kind order[] = {PROBLEM_OTHER, PROBLEM_ABSENT, PROBLEM_VERSION,
                                              PROBLEM_SYMBOL};
    for (size_t i = 0; i < G_N_ELEMENTS(order); i++) {
        FOR_EACH (const struct problem, problem, attempt->rehearsal.problems) {
            if (problem->kind == order[i]) {
                add_rehearsed(attempt, order[i]);
                return;
            }
        }
    }
}

static bool has_outcome(const struct load_log *load_log, const struct process_event *open)
{
    FOR_EACH (const struct process_event, event, load_log->events)
        if (event->kind == PROC_DLOPEN_FAILED && strcmp(event->name, open->name) == 0)
            return true;
    return is_loaded(load_log, open->name);
}

static void examine_dlopen(struct attempt *attempt)
{
    const struct process_event *event = attempt->event;
    bool told = event->kind == PROC_DLOPEN_FAILED;
    const struct problem *said =
        told ? problem_parse(attempt->resolver->arena, event->message) : NULL;
    const char *path =
        attempt->resolver->machine ? search_find(&attempt->search, event->name) : NULL;
    bool damaged = path && elf_file_read(attempt->resolver->arena, path).damaged;
    if (path && !damaged) {
        GPtrArray *extra = loaded_before(attempt, false);
        g_ptr_array_add(extra, (void *)path);
        rehearse(attempt, extra, told || event->dlopen.bind_now);
    }
    if (said) {
        /* dlerror names only the first of the libraries that are absent. */
        add_failure(attempt, said);
        if (said->kind == PROBLEM_ABSENT)
            add_rehearsed(attempt, PROBLEM_ABSENT);
    } else if (damaged) {
        add_failure(attempt, &(struct problem){PROBLEM_OTHER, path, "", "", ""});
    } else if (path) {
        add_first_kind_rehearsed(attempt);
    } else if (attempt->resolver->machine) {
        add_failure(attempt, &(struct problem){PROBLEM_ABSENT, event->name, "", "", ""});
    }
}

static struct attempt attempt_at(struct resolver *resolver, const struct load_log *load_log,
                                 const struct process_event *event, const char *stage,
                                 json_t *failures)
{
    return (struct attempt){resolver,
                            load_log,
                            event,
                            stage,
                            resolver_search(resolver, load_log, event),
                            {arena_list(resolver->arena), arena_list(resolver->arena)},
                            failures};
}

json_t *resolver_failures(struct resolver *resolver, const struct load_log *load_log)
{
    json_t *failures = json_array();
    const struct process_event *last = load_log->program, *missed = NULL;
    FOR_EACH (const struct process_event, event, load_log->events) {
        last = event;
        missed = event->kind == PROC_DLSYM_FAILED ? event : missed;
        if (event->kind == PROC_DLOPEN_FAILED ||
            (event->kind == PROC_DLOPEN && !has_outcome(load_log, event))) {
            struct attempt attempt = attempt_at(resolver, load_log, event, "dlopen", failures);
            examine_dlopen(&attempt);
        }
    }
    /* The program outlived each of the others. */
    if (resolver->machine && missed) {
        struct attempt lookup = attempt_at(resolver, load_log, missed, "dlsym", failures);
        add_failure(&lookup, &(struct problem){PROBLEM_SYMBOL, missed->path, missed->name,
                                               lookup.search.executable, ""});
    }
    if (resolver->machine && load_log->program->kind == PROC_NOT_STARTED) {
        struct attempt start = attempt_at(resolver, load_log, load_log->program, "start", failures);
        rehearse(&start, arena_list(resolver->arena), load_log->program->exec.bind_now);
        add_first_kind_rehearsed(&start);
    } else if (resolver->machine && !load_log->end && resolver->exit_code_nonzero) {
        /* When a function is first called and not found, the loader ends the process at once. */
        struct attempt call = attempt_at(resolver, load_log, last, "call", failures);
        rehearse(&call, loaded_before(&call, true), true);
        add_rehearsed(&call, PROBLEM_SYMBOL);
    }
    return failures;
}
