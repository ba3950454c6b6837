#include "analyzer/libraries/installed.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/libraries/run_loader.h"
#include "common/elf_dynamic.h"
#include "common/read_file.h"
#include "common/text.h"
#include "common/user.h"
#include "format/cpu/facts.h"
#include "format/cuda_libraries.h"

enum { LEVELS_UP = 5 };

#define WHEELS "nvidia/*/{lib,lib64,nvvm/lib64}"

/* Below a toolkit, a conda or Python environment, or a prefix such as /usr/local. */
#define LIBRARY_FOLDERS                                                                            \
    "{lib64,lib,targets/" CPU_CUDA_TARGETS                                                         \
    "/lib,extras/CUPTI/lib64,nvvm/lib64,compat,cuda-compat,"                                       \
    "lib64/stubs,lib/stubs,lib/python3*/{site,dist}-packages/" WHEELS "}"

static GPtrArray *read_cache(struct arena *arena)
{
    GPtrArray *paths = arena_list(arena);
    g_auto(GStrv) lines = run_quietly((const char *[]){"/sbin/ldconfig", "-p", NULL},
                                      (const char *[]){"LC_ALL=C", NULL}, NULL);
    for (char **line = lines; *line; line++) {
        const char *arrow = strstr(*line, " => ");
        if (arrow && strstr(*line, CPU_IN_LOADER_CACHE) && is_cuda_library(arrow))
            g_ptr_array_add(paths, (void *)arena_text(arena, arrow + strlen(" => ")));
    }
    return paths;
}

struct machine *machine_create(struct arena *arena)
{
    struct machine *machine = ARENA_NEW(arena, struct machine);
    *machine = (struct machine){arena,
                                read_cache(arena),
                                arena_list(arena),
                                arena_list(arena),
                                arena_table(arena, g_str_hash, g_str_equal),
                                arena_table(arena, g_str_hash, g_str_equal),
                                arena_table(arena, g_str_hash, g_str_equal)};
    return machine;
}

static bool is_first_visit(struct machine *machine, const char *role, const char *folder)
{
    g_autofree char *real = realpath(folder, NULL);
    return real && g_hash_table_add(machine->visited,
                                    (void *)arena_printf(machine->arena, "%s %s", role, real));
}

typedef void visitor(struct machine *machine, const char *folder);

static void visit_matches(struct machine *machine, const char *folder, const char *pattern,
                          visitor *visit)
{
    g_autoptr(GString) whole = g_string_new(NULL);
    for (const char *at = folder; *at; at++)
        g_string_append_printf(whole, "%s%c", strchr("*?[]{},\\", *at) ? "\\" : "", *at);
    g_string_append_printf(whole, "/%s", pattern);
    glob_t found = {0};
    if (glob(whole->str, GLOB_BRACE | GLOB_ONLYDIR, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            visit(machine, found.gl_pathv[i]);
    globfree(&found);
}

static void add_folder(struct machine *machine, const char *folder)
{
    if (is_first_visit(machine, "folder", folder))
        g_ptr_array_add(machine->folders,
                        arena_adopt(machine->arena, g_canonicalize_filename(folder, NULL), g_free));
}

static void add_root(struct machine *machine, const char *root)
{
    if (!root || !is_first_visit(machine, "root", root))
        return;
    if (is_toolkit(root))
        g_ptr_array_add(machine->toolkits, arena_adopt(machine->arena, realpath(root, NULL), free));
    visit_matches(machine, root, LIBRARY_FOLDERS, add_folder);
    visit_matches(machine, root, WHEELS, add_folder);
}

static bool holds(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return g_file_test(path, G_FILE_TEST_EXISTS);
}

void machine_look_near(struct machine *machine, const char *folder)
{
    if (!g_path_is_absolute(folder) || !is_first_visit(machine, "near", folder))
        return;
    add_folder(machine, folder);
    for (int level = 0; level < LEVELS_UP && strcmp(folder, "/") != 0; level++) {
        if (level <= 1 || is_toolkit(folder) || holds(folder, "conda-meta") ||
            holds(folder, "nvidia") || holds(folder, "pyvenv.cfg"))
            add_root(machine, folder);
        folder = folder_of(machine->arena, folder);
    }
}

static void visit_list(struct machine *machine, const char *list, const char *separator,
                       visitor *visit)
{
    g_auto(GStrv) folders = g_strsplit(list ? list : "", separator, -1);
    for (char **folder = folders; *folder; folder++)
        visit(machine, *folder);
}

static void look_in_conda(struct machine *machine)
{
    g_autofree char *list = NULL;
    g_file_get_contents(arena_printf(machine->arena, "%s/.conda/environments.txt", user_home()),
                        &list, NULL, NULL);
    visit_list(machine, list, "\n", add_root);
    if (g_getenv("MAMBA_ROOT_PREFIX"))
        visit_matches(machine, g_getenv("MAMBA_ROOT_PREFIX"), "envs/*", add_root);
    visit_matches(machine, user_home(), "{.local,{*conda*,*forge*,*mamba}{,/envs/*}}", add_root);
}

void machine_look_around(struct machine *machine)
{
    static const char *const roots[] = {"CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CONDA_PREFIX",
                                        "VIRTUAL_ENV"};
    static const char *const programs[] = {"nvcc", "python3"};
    visit_list(machine, g_getenv("LD_LIBRARY_PATH"), ":", machine_look_near);
    for (size_t i = 0; i < G_N_ELEMENTS(roots); i++)
        add_root(machine, g_getenv(roots[i]));
    visit_list(machine, g_getenv("PYTHONPATH"), ":", add_root);
    for (size_t i = 0; i < G_N_ELEMENTS(programs); i++) {
        g_autofree char *path = g_find_program_in_path(programs[i]);
        if (path)
            machine_look_near(machine, folder_of(machine->arena, path));
    }
    FOR_EACH (const char, path, machine->cache)
        machine_look_near(machine, folder_of(machine->arena, path));
    visit_matches(machine, "",
                  "{usr/local/cuda*,opt/cuda*,usr/lib/cuda,opt/nvidia/hpc_sdk/*/*/cuda/*,"
                  "opt/conda{,/envs/*},usr/local,usr,usr/local/nvidia,run/opengl-driver}",
                  add_root);
    visit_matches(machine, "", "usr/lib/{wsl/lib," CPU_MULTIARCH "{,/nvidia/current}}", add_folder);
    look_in_conda(machine);
}

static bool is_listed(const GPtrArray *copies, const char *path)
{
    FOR_EACH (const struct library_copy, copy, copies)
        if (is_same_file(copy->path, path))
            return true;
    return false;
}

GPtrArray *machine_copies(struct machine *machine, const char *family)
{
    struct arena *arena = machine->arena;
    GPtrArray *copies = arena_list(arena);
    FOR_EACH (const char, folder, machine->folders) {
        GPtrArray *paths = machine_libraries_in(machine, folder);
        FOR_EACH (const char, path, paths) {
            if ((family && strcmp(library_family(arena, path), family) != 0) ||
                is_listed(copies, path))
                continue;
            struct elf_file file = elf_file_read(arena, path);
            const char *by_soname = arena_printf(arena, "%s/%s", folder, file.soname);
            if (file.usable)
                g_ptr_array_add(copies,
                                (void *)machine_describe(
                                    machine, is_same_file(by_soname, path) ? by_soname : path));
        }
    }
    return copies;
}

GPtrArray *machine_libraries_in(struct machine *machine, const char *folder)
{
    GPtrArray *libraries = g_hash_table_lookup(machine->listings, folder);
    if (libraries)
        return libraries;
    libraries = arena_list(machine->arena);
    GPtrArray *paths = list_folder(machine->arena, folder);
    FOR_EACH (char, path, paths)
        if (is_cuda_library(path))
            g_ptr_array_add(libraries, path);
    g_hash_table_insert(machine->listings, (void *)arena_text(machine->arena, folder), libraries);
    return libraries;
}
