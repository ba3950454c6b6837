/* Works out a copy's version, and what installed it. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "analyzer/libraries/installed.h"
#include "common/elf_dynamic.h"
#include "common/ptx_versions.h"
#include "common/read_file.h"
#include "common/text.h"

enum { LEVELS_UP = 4 };

bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

const char *folder_of(struct arena *arena, const char *path)
{
    return arena_adopt(arena, g_path_get_dirname(path), g_free);
}

const char *library_family(struct arena *arena, const char *path)
{
    const char *name = file_name(path), *end = strstr(name, ".so");
    if (!g_str_has_prefix(name, "lib") || !end)
        return arena_text(arena, name);
    return arena_printf(arena, "%.*s", (int)(end - name - 3), name + 3);
}

/* "" if it cannot be read. */
static char *read_text(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    char *text = NULL;
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR) || !g_file_get_contents(path, &text, NULL, NULL))
        return g_strdup("");
    return text;
}

static const char *version_after(struct arena *arena, const char *text, const char *lead)
{
    const char *at = strstr(text, lead);
    at = at ? at + strlen(lead) : "";
    size_t length = strspn(at, "0123456789.");
    return arena_printf(arena, "%.*s", (int)(length - (length && at[length - 1] == '.')), at);
}

bool is_toolkit(const char *folder)
{
    static const char *const signs[] = {"bin/nvcc", "extras/CUPTI", "nvvm/libdevice",
                                        "include/cuda_runtime.h"};
    g_autofree char *root = realpath(folder, NULL);
    bool shared = g_strcmp0(root, "/usr/local") == 0;
    /* A link into a toolkit, or a script named nvcc, does not make /usr/local one. */
    for (size_t i = shared; root && i < G_N_ELEMENTS(signs); i++) {
        g_autofree char *path = g_build_filename(folder, signs[i], NULL);
        g_autofree char *real = realpath(path, NULL);
        if (real && (!shared || strcmp(real, path) == 0))
            return true;
    }
    return false;
}

const char *toolkit_version(struct arena *arena, const char *folder)
{
    g_autofree char *json = read_text(folder, "version.json");
    json_auto_t *root = json_loads(json, 0, NULL);
    const json_t *version = json_object_get(json_object_get(root, "cuda"), "version");
    if (json_is_string(version))
        return arena_text(arena, json_string_value(version));
    g_autofree char *text = read_text(folder, "version.txt");
    if (*text)
        return version_after(arena, text, "CUDA Version ");
    g_autofree char *header = read_text(folder, "include/cuda.h");
    long number = strtol(version_after(arena, header, "#define CUDA_VERSION "), NULL, 10);
    return number ? release_text(arena, number) : version_after(arena, file_name(folder), "cuda-");
}

static bool is_nvidia_package(const char *path)
{
    static const char *const prefixes[] = {"cu", "libcu", "libnv", "libnpp", "nccl", "nvidia"};
    return HAS_ANY_PREFIX(file_name(path), prefixes);
}

/* From the record, conda-meta/NAME-VERSION-BUILD.json, that lists the file. */
static const char *conda_version(struct arena *arena, const char *root, const char *path)
{
    GPtrArray *records = list_folder(arena, arena_printf(arena, "%s/conda-meta", root));
    const char *entry = arena_printf(arena, "/%s\"", file_name(path));
    FOR_EACH (const char, record, records) {
        g_autofree char *text = is_nvidia_package(record) ? read_text(record, NULL) : NULL;
        g_auto(GStrv) parts = g_strsplit(file_name(record), "-", -1);
        guint count = g_strv_length(parts);
        if (text && count >= 3 && strstr(text, entry))
            return arena_text(arena, parts[count - 2]);
    }
    return "";
}

/* From the folder, NAME-VERSION.dist-info, whose record lists the file. */
static const char *wheel_version(struct arena *arena, const char *packages, const char *path)
{
    GPtrArray *folders = list_folder(arena, packages);
    const char *entry = arena_printf(arena, "%s,", path + strlen(packages) + 1);
    FOR_EACH (const char, folder, folders) {
        if (!is_nvidia_package(folder) || !g_str_has_suffix(folder, ".dist-info"))
            continue;
        g_autofree char *record = read_text(folder, "RECORD");
        if (strstr(record, entry))
            return version_after(arena, file_name(folder), "-");
    }
    return "";
}

/* The numbers in these libraries' file names are not CUDA's, or are only its major version. */
static bool goes_by_toolkit(const char *family, const char *file_version, const char *toolkit)
{
    static const char *const aligned[] = {"cudart", "nvrtc", "nvJitLink", "nvfatbin"};
    return *toolkit &&
           (strcmp(family, "nvvm") == 0 || strcmp(family, "cupti") == 0 ||
            (HAS_ANY_PREFIX(family, aligned) && g_str_has_prefix(toolkit, file_version)));
}

static void find_origin(struct arena *arena, struct library_copy *copy, const char *real)
{
    const char *folder = folder_of(arena, real), *version = "";
    const char *family = library_family(arena, real);
    bool system = g_str_has_prefix(real, "/usr/") || g_str_has_prefix(real, "/lib");
    const char *origin = NULL;
    for (int level = 0; level <= LEVELS_UP && !origin; level++) {
        if (g_str_has_suffix(folder, "/site-packages") ||
            g_str_has_suffix(folder, "/dist-packages")) {
            origin = "pip wheel";
            version = wheel_version(arena, folder, real);
        } else if (g_file_test(arena_printf(arena, "%s/conda-meta", folder), G_FILE_TEST_IS_DIR)) {
            origin = "conda";
            version = conda_version(arena, folder, real);
        }
        folder = folder_of(arena, folder);
    }
    folder = real;
    for (int level = 0; level < LEVELS_UP && !origin; level++) {
        folder = folder_of(arena, folder);
        if (!is_toolkit(folder) || strstr(folder, "/targets/"))
            continue;
        bool prefix = strcmp(folder, "/usr") == 0 || strcmp(folder, "/usr/local") == 0 ||
                      strcmp(folder, "/") == 0;
        origin = prefix ? "system" : "toolkit";
        version = toolkit_version(arena, folder);
        if (!goes_by_toolkit(family, copy->version, version))
            version = "";
    }
    copy->origin = origin ? origin : system ? "system" : "other";
    /* A driver's version is in its name, whichever package brought it. */
    if (*version && strcmp(family, "cuda") != 0 && !g_str_has_prefix(family, "nvidia-"))
        copy->version = version;
}

const struct library_copy *machine_describe(struct machine *machine, const char *path)
{
    struct library_copy *copy = g_hash_table_lookup(machine->described, path);
    if (copy)
        return copy;
    struct arena *arena = machine->arena;
    g_autofree char *resolved = realpath(path, NULL);
    const char *real = resolved ? resolved : path;
    copy = ARENA_NEW(arena, struct library_copy);
    *copy = (struct library_copy){.path = arena_text(arena, path),
                                  .version = version_after(arena, file_name(real), ".so."),
                                  .soname = elf_file_read(arena, path).soname,
                                  .stub = strstr(real, "/stubs/"),
                                  .names = arena_list(arena)};
    if (!*copy->version && !copy->stub)
        copy->version = version_after(arena, copy->soname, ".so.");
    const char *family = library_family(arena, path);
    bool driver = strcmp(family, "cuda") == 0;
    copy->stub |= driver && elf_file_is_driver_stub(path);
    /* These sonames number an interface, not a release. */
    if (!strchr(copy->version, '.') && (driver || copy->stub || strcmp(family, "nvvm") == 0 ||
                                        g_str_has_prefix(family, "nvidia-")))
        copy->version = "";
    find_origin(arena, copy, real);
    GPtrArray *neighbours = machine_libraries_in(machine, folder_of(arena, path));
    FOR_EACH (const char, neighbour, neighbours)
        if (is_same_file(neighbour, path))
            g_ptr_array_add(copy->names, (void *)file_name(neighbour));
    g_hash_table_insert(machine->described, (void *)copy->path, copy);
    return copy;
}
