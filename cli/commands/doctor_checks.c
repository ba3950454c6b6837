#include "cli/commands/doctor_checks.h"

#include <stdlib.h>
#include <string.h>

#include "analyzer/libraries/load_results.h"
#include "analyzer/libraries/resolve.h"
#include "analyzer/read/ctf/babeltrace.h"
#include "cli/commands/gpu_query.h"
#include "cli/lttng/series.h"
#include "cli/lttng/session.h"
#include "cli/lttng/supervisor.h"
#include "cli/run/child.h"
#include "cli/storage/installation.h"
#include "common/elf_dynamic.h"
#include "common/json.h"
#include "common/procfs.h"
#include "common/ptx_versions.h"
#include "common/text.h"
#include "format/cuda_codes.h"

#define DRIVER "libcuda.so.1"
#define VISIBLE "CUDA_VISIBLE_DEVICES"
#define DAMAGED "%s is damaged: it is cut short, or is no library"
#define INSTALL_DRIVER                                                                             \
    "install the NVIDIA driver, or start the container with its GPUs (docker run --gpus all)"

enum { SCHEMA = 1 };

struct doctor_checks {
    struct arena *arena;
    struct search search;
    GPtrArray *copies;
    const char *module; /* the kernel module's version, or "" */
    struct gpus gpus;
    json_t *problems;
};

#define TEXT(...) arena_printf(doctor_checks->arena, __VA_ARGS__)

static void add_problem(struct doctor_checks *doctor_checks, const char *id, const char *title,
                        const char *help)
{
    json_array_append_new(
        doctor_checks->problems,
        json_pack("{sssoso}", "id", id, "title", json_text(title), "help", json_text(help)));
}

/* Only a fault can show that the record is there, so this goes by the kernel module's release. */
static const char *fault_record(const char *module)
{
    enum { OLDEST_CHECKED = 525, NEWEST_CHECKED = 595 };
    guint64 release = g_ascii_strtoull(module, NULL, 10);
    return !release                                                 ? "unavailable"
           : release >= OLDEST_CHECKED && release <= NEWEST_CHECKED ? "expected"
                                                                    : "untried";
}

/* Likewise, only a launch can show the counters. */
static const char *counters(const char *module)
{
    enum { CHECKED = 580 };
    guint64 release = g_ascii_strtoull(module, NULL, 10);
    return !release ? "unavailable" : release == CHECKED ? "expected" : "untried";
}

/* A real driver library that is not the one in use, and goes with the kernel module if known. */
static const char *command_for_other_driver(struct doctor_checks *doctor_checks)
{
    FOR_EACH (const struct library_copy, copy, doctor_checks->copies) {
        if (strcmp(copy->soname, DRIVER) != 0 || copy->stub ||
            is_same_file(copy->path, doctor_checks->gpus.path))
            continue;
        if (*doctor_checks->module ? strcmp(copy->version, doctor_checks->module) == 0
                                   : !strstr(copy->path, "compat/"))
            return TEXT("use %s: %s", library_describe(doctor_checks->arena, copy),
                        command_to_find(doctor_checks->arena, DRIVER, copy, true));
    }
    return NULL;
}

static void add_driver_problem(struct doctor_checks *doctor_checks, const char *id,
                               const char *title, const char *otherwise)
{
    const char *command = command_for_other_driver(doctor_checks);
    add_problem(doctor_checks, id, title, command ? command : otherwise);
}

/* Asks again without the variable. Returns how many GPUs it hides. */
static unsigned count_hidden(struct doctor_checks *doctor_checks)
{
    const char *value = g_getenv(VISIBLE);
    if (!value || !*doctor_checks->gpus.path || doctor_checks->gpus.outcome == GPUS_BROKEN)
        return 0;
    value = arena_text(doctor_checks->arena, value);
    struct gpus *all = ARENA_NEW(doctor_checks->arena, struct gpus);
    g_unsetenv(VISIBLE);
    gpus_query(GPUS_DEADLINE_MS, all);
    g_setenv(VISIBLE, value, TRUE);
    return all->count > doctor_checks->gpus.count ? all->count - doctor_checks->gpus.count : 0;
}

static void judge_driver(struct doctor_checks *doctor_checks, unsigned hidden)
{
    const struct gpus *gpus = &doctor_checks->gpus;
    int result = gpus->init_result;
    const char *found = search_find(&doctor_checks->search, DRIVER);
    if (!*gpus->path && found && elf_file_read(doctor_checks->arena, found).damaged)
        add_driver_problem(doctor_checks, "driver-missing", TEXT(DAMAGED, found),
                           "remove that file, and " INSTALL_DRIVER);
    else if (gpus->outcome == GPUS_NO_DRIVER)
        add_driver_problem(doctor_checks, "driver-missing",
                           TEXT("the NVIDIA driver cannot be loaded: %s", gpus->problem),
                           INSTALL_DRIVER);
    else if (result == ERROR_STUB_LIBRARY)
        add_driver_problem(doctor_checks, "driver-stub",
                           TEXT("%s is the toolkit's stub, which is only for linking", gpus->path),
                           "take its folder off the search path, and " INSTALL_DRIVER);
    else if (result == ERROR_SYSTEM_DRIVER_MISMATCH || result == ERROR_COMPAT_NOT_SUPPORTED)
        add_driver_problem(
            doctor_checks, "driver-mismatch",
            TEXT("%s does not go with the kernel module: %s", gpus->path, gpus->problem),
            "reboot if the driver was just updated; if not, install it again");
    else if (!gpus->count && hidden)
        add_problem(doctor_checks, "no-device",
                    TEXT(VISIBLE "=%s hides every GPU", g_getenv(VISIBLE)),
                    "show them: unset " VISIBLE);
    else if (result == ERROR_NO_DEVICE || (gpus->outcome == GPUS_LISTED && !gpus->count))
        add_problem(doctor_checks, "no-device", "the driver finds no GPU",
                    *doctor_checks->module
                        ? "give this user or container access to /dev/nvidia*"
                        : "load the kernel module (modprobe nvidia), or start the "
                          "container with its GPUs (docker run --gpus all)");
    else if (gpus->outcome != GPUS_LISTED)
        add_problem(doctor_checks, "api-error",
                    TEXT("the driver does not start: %s", gpus->problem),
                    "look for NVRM lines in the kernel's log (dmesg)");
}

static json_t *driver_json(struct doctor_checks *doctor_checks)
{
    const struct gpus *gpus = &doctor_checks->gpus;
    if (!*gpus->path)
        return json_null();
    const char *found = search_find(&doctor_checks->search, DRIVER);
    const char *path = found && is_same_file(found, gpus->path) ? found : gpus->path;
    json_t *driver = copy_json(machine_describe(doctor_checks->search.machine, path));
    int cuda = gpus->driver_version;
    json_object_set_new(driver, "reason",
                        json_string(search_reason(&doctor_checks->search, DRIVER, path)));
    json_object_set_new(driver, "cuda",
                        cuda ? json_string(release_text(doctor_checks->arena, cuda)) : json_null());
    return driver;
}

static json_t *gpus_json(const struct gpus *gpus)
{
    json_t *list = json_array();
    for (unsigned i = 0; i < gpus->count; i++) {
        const struct gpu *gpu = &gpus->gpus[i];
        json_array_append_new(
            list, json_pack("{sisoso sosI}", "ordinal", (int)i, "name", json_text(gpu->name),
                            "uuid", json_text_or_null(gpu->uuid), "arch",
                            json_sprintf("sm_%u", gpu->arch), "memory", (json_int_t)gpu->memory));
    }
    return list;
}

static json_t *toolkits_json(struct doctor_checks *doctor_checks)
{
    json_t *list = json_array();
    FOR_EACH (const char, folder, doctor_checks->search.machine->toolkits)
        if (!strstr(folder, "/targets/"))
            json_array_append_new(
                list, json_pack("{soso}", "path", json_text(folder), "version",
                                json_text_or_null(toolkit_version(doctor_checks->arena, folder))));
    return list;
}

/* Whether the loader would come to this copy, were the others not in its way. */
static bool is_on_search_path(struct doctor_checks *doctor_checks, const struct library_copy *copy,
                              const char *name)
{
    FOR_EACH (const char, path, doctor_checks->search.machine->cache)
        if (strcmp(file_name(path), name) == 0 && is_same_file(path, copy->path))
            return true;
    GPtrArray *places = search_places(&doctor_checks->search);
    FOR_EACH (const struct place, place, places)
        if (is_same_file(TEXT("%s/%s", place->folder, name), copy->path))
            return true;
    return false;
}

/* "12" may well be "12.4". */
static bool is_older(const struct library_copy *a, const struct library_copy *b)
{
    bool vaguer = g_str_has_prefix(b->version, a->version) && b->version[strlen(a->version)] == '.';
    return *a->version && !vaguer && library_version_compare(a->version, b->version) < 0;
}

static void judge_winner(struct doctor_checks *doctor_checks, const char *name,
                         const struct library_copy *winner, const GPtrArray *copies)
{
    struct arena *arena = doctor_checks->arena;
    const struct library_copy *best = winner;
    FOR_EACH (const struct library_copy, copy, copies)
        if (!copy->stub && is_older(best, copy) && is_on_search_path(doctor_checks, copy, name))
            best = copy;
    if (best != winner && command_to_find(arena, name, best, true))
        add_problem(doctor_checks, "library-shadowed",
                    TEXT("%s hides the newer %s", library_describe(arena, winner),
                         library_describe(arena, best)),
                    TEXT("put the newer copy first: %s", command_to_find(arena, name, best, true)));
}

static void judge_runtime(struct doctor_checks *doctor_checks, const struct library_copy *runtime)
{
    int driver = doctor_checks->gpus.driver_version / 1000;
    long major = strtol(runtime->version, NULL, 10);
    if (doctor_checks->gpus.outcome == GPUS_LISTED && driver && major > driver)
        add_problem(
            doctor_checks, "driver-mismatch",
            TEXT("%s is too new for the driver, which runs CUDA up to %d.x",
                 library_describe(doctor_checks->arena, runtime), driver),
            TEXT("update the driver to one for CUDA %ld, or use a CUDA %d toolkit", major, driver));
}

/* Of the names that a program might ask for, the first that leads anywhere. */
static const char *find_winner(struct doctor_checks *doctor_checks, const char *family,
                               const GPtrArray *copies, const char **name)
{
    *name = strcmp(family, "cuda") == 0 ? DRIVER : TEXT("lib%s.so", family);
    const char *path = search_find(&doctor_checks->search, *name);
    FOR_EACH (const struct library_copy, copy, copies) {
        const char *other =
            *copy->soname ? search_find(&doctor_checks->search, copy->soname) : NULL;
        /* What the user put in front matters more than a name's form. */
        if (other &&
            (!path || (strcmp(search_reason(&doctor_checks->search, *name, path), "cache") == 0 &&
                       strcmp(search_reason(&doctor_checks->search, copy->soname, other),
                              "LD_LIBRARY_PATH") == 0))) {
            path = other;
            *name = copy->soname;
        }
    }
    return path;
}

/* One that matches the kernel module need not be the newest, and one that does not is reported. */
static bool may_replace_driver(const struct doctor_checks *doctor_checks,
                               const struct library_copy *winner)
{
    int result = doctor_checks->gpus.init_result;
    return *doctor_checks->gpus.path && strcmp(winner->version, doctor_checks->module) != 0 &&
           result != ERROR_SYSTEM_DRIVER_MISMATCH && result != ERROR_COMPAT_NOT_SUPPORTED;
}

static json_t *family_json(struct doctor_checks *doctor_checks, const char *family)
{
    struct machine *machine = doctor_checks->search.machine;
    GPtrArray *copies = machine_copies(machine, family);
    const char *name, *path = find_winner(doctor_checks, family, copies, &name);
    const struct library_copy *winner = path ? machine_describe(machine, path) : NULL;
    json_t *others = json_array();
    FOR_EACH (const struct library_copy, copy, copies)
        if (!path || !is_same_file(copy->path, path))
            json_array_append_new(others, copy_json(copy));
    bool driver = strcmp(family, "cuda") == 0;
    if (winner && !driver && elf_file_read(doctor_checks->arena, path).damaged)
        add_problem(doctor_checks, "library-missing", TEXT(DAMAGED, path),
                    "remove that file, or install its package again");
    else if (winner && (driver ? may_replace_driver(doctor_checks, winner)
                               : !g_str_has_prefix(family, "nvidia-")))
        judge_winner(doctor_checks, name, winner, copies);
    if (winner && strcmp(family, "cudart") == 0)
        judge_runtime(doctor_checks, winner);
    return json_pack(
        "{sososo soso}", "family", json_text(family), "name", json_text(name), "winner",
        winner ? copy_json(winner) : json_null(), "reason",
        json_text_or_null(path ? search_reason(&doctor_checks->search, name, path) : NULL),
        "others", others);
}

static json_t *libraries_json(struct doctor_checks *doctor_checks)
{
    json_t *list = json_array();
    g_autoptr(GHashTable) families = g_hash_table_new(g_str_hash, g_str_equal);
    FOR_EACH (const struct library_copy, copy, doctor_checks->copies)
        g_hash_table_add(families, (void *)library_family(doctor_checks->arena, copy->path));
    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_keys(families), (GCompareFunc)strcmp);
    for (const GList *family = sorted; family; family = family->next)
        json_array_append_new(list, family_json(doctor_checks, family->data));
    return list;
}

static json_t *release_json(const char *version, const char *tested)
{
    return version
               ? json_pack("{sssb}", "version", version, "tested", series_is_among(version, tested))
               : json_null();
}

static void add_releases(json_t *root, const char *libraries)
{
    g_autofree char *daemon = libraries ? series_find_daemon(libraries, NULL) : NULL;
    g_autofree char *lttng = daemon ? series_ask_version(daemon) : NULL;
    g_autofree char *babeltrace = ctf_library_version();
    json_object_set_new(root, "lttng", release_json(lttng, TESTED_LTTNG));
    json_object_set_new(root, "babeltrace", release_json(babeltrace, TESTED_BABELTRACE));
}

static const char *help_for_tracing(const char *error)
{
    if (g_str_has_prefix(error, INSTALLATION_INCOMPLETE))
        return "install cutrace again, where this user can read and run its files";
    if (strstr(error, SHARED_MEMORY))
        return "make room in " SHARED_MEMORY " (docker run --shm-size=256m)";
    if (strstr(error, "ulimit"))
        return "raise that limit";
    return "install lttng-tools, or use cutrace's wheel or bundle, which have all they need";
}

static void try_tracing(struct doctor_checks *doctor_checks, json_t *root)
{
    struct options options = options_default();
    struct workspace workspace;
    struct supervisor supervisor = {0};
    g_autofree char *error = NULL;
    signals_hold();
    bool works = workspace_init(&workspace, &options, &error) && session_check_limits(&error) &&
                 workspace_prepare(&workspace, &error) &&
                 supervisor_init(&supervisor, &workspace, &error) &&
                 supervisor_stop(&supervisor, &error);
    supervisor_deinit(&supervisor);
    json_object_set_new(root, "tracing", json_boolean(works));
    add_releases(root, workspace.libraries);
    workspace_deinit(&workspace);
    signals_allow_interrupt();
    if (!works)
        add_problem(doctor_checks, "tracing", error ? error : "cannot start recording",
                    help_for_tracing(error ? error : ""));
}

static const char *variable(const char *name)
{
    return g_getenv(name) ? g_getenv(name) : "";
}

json_t *doctor_checks_create(void)
{
    struct arena *arena = arena_create();
    struct doctor_checks *doctor_checks = ARENA_NEW(arena, struct doctor_checks);
    struct machine *machine = machine_create(arena);
    machine_look_around(machine);
    doctor_checks->arena = arena;
    doctor_checks->search = (struct search){machine,
                                            "",
                                            "",
                                            arena_adopt(arena, g_get_current_dir(), g_free),
                                            variable("LD_LIBRARY_PATH"),
                                            variable("LD_PRELOAD")};
    doctor_checks->copies = machine_copies(machine, NULL);
    doctor_checks->module = arena_adopt(arena, procfs_module_version(), g_free);
    doctor_checks->problems = json_array();
    gpus_query(GPUS_DEADLINE_MS, &doctor_checks->gpus);
    unsigned hidden = count_hidden(doctor_checks);
    judge_driver(doctor_checks, hidden);

    json_t *root = json_pack("{si}", "schema", SCHEMA);
    json_object_set_new(root, "driver", driver_json(doctor_checks));
    json_object_set_new(root, "kernel_module", json_text_or_null(doctor_checks->module));
    json_object_set_new(root, "counters", json_string(counters(doctor_checks->module)));
    json_object_set_new(root, "fault_record", json_string(fault_record(doctor_checks->module)));
    json_object_set_new(root, "gpus", gpus_json(&doctor_checks->gpus));
    json_object_set_new(root, "hidden_gpus", json_integer(hidden));
    json_object_set_new(root, "visible_devices",
                        g_getenv(VISIBLE) ? json_text(g_getenv(VISIBLE)) : json_null());
    json_object_set_new(root, "toolkits", toolkits_json(doctor_checks));
    json_object_set_new(root, "libraries", libraries_json(doctor_checks));
    try_tracing(doctor_checks, root);
    json_object_set_new(root, "problems", doctor_checks->problems);
    arena_destroy(arena);
    return root;
}

void doctor_checks_destroy(json_t *doctor_checks)
{
    json_decref(doctor_checks);
}
