/* Picks the CUPTI that suits the process, without asking the loader for any. */
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cupti_tracer/tracer.h"
#include "format/cpu/facts.h"
#include "format/host/nvidia_wheels.h"

#define OLDEST_MAJOR 11

struct loaded {
    const char *stem;
    int major; /* the one wanted or 0, and then the one found */
    int newest;
    char path[PATH_MAX];
};

static int match_loaded(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    struct loaded *loaded = data;
    const char *name = basename(info->dlpi_name);
    if (strncmp(name, loaded->stem, strlen(loaded->stem)) != 0)
        return 0;
    const char *version = strstr(name, ".so.");
    int major = version ? (int)strtol(version + 4, NULL, 10) : 0;
    /* A file named libcupti.so or libcupti.so.2025.3.1 does not tell. */
    major = major < 100 ? major : 0;
    if (major > loaded->newest || (major && loaded->major && major != loaded->major))
        return 0;
    loaded->major = major;
    snprintf(loaded->path, sizeof loaded->path, "%s", info->dlpi_name);
    return 1;
}

static bool try_folder(const char *root, const char *folder, int major, struct cupti_status *status)
{
    /* Before CUDA 12 the name has the minor version too. */
    for (int minor = major == OLDEST_MAJOR ? 8 : -1; minor >= -1; minor--) {
        char ending[16] = "";
        if (minor >= 0)
            snprintf(ending, sizeof ending, ".%d", minor);
        int length = snprintf(status->path, sizeof status->path, "%s%s/libcupti.so.%d%s", root,
                              folder, major, ending);
        if (length < (int)sizeof status->path && access(status->path, R_OK) == 0)
            return true;
    }
    return false;
}

static bool try_folders(const char *root, const char *const *folders, int major,
                        struct cupti_status *status)
{
    for (; root && *root && *folders; folders++)
        if (try_folder(root, *folders, major, status))
            return true;
    return false;
}

static bool try_search_path(int major, struct cupti_status *status)
{
    for (const char *rest = getenv("LD_LIBRARY_PATH"); rest && *rest;) {
        char folder[PATH_MAX];
        size_t length = strcspn(rest, ":");
        snprintf(folder, sizeof folder, "%.*s", (int)length, rest);
        if (length && try_folder(folder, "", major, status))
            return true;
        rest += length + (rest[length] != 0);
    }
    return false;
}

static bool try_own_wheels(int major, struct cupti_status *status)
{
    Dl_info self;
    if (!dladdr((void *)try_own_wheels, &self))
        return false;
    glob_t wheels = nvidia_wheels_beside(self.dli_fname, 3);
    bool found = false;
    for (size_t i = 0; i < wheels.gl_pathc && !found; i++)
        found = try_folder(wheels.gl_pathv[i], "/lib", major, status);
    globfree(&wheels);
    return found;
}

static bool try_everywhere(const char *runtime_folder, int major, struct cupti_status *status)
{
    static const char *const beside[] = {"", "/../../cuda_cupti/lib", "/../extras/CUPTI/lib64",
                                         "/../../../extras/CUPTI/lib64", NULL};
    static const char *const below[] = {"/lib64", "/lib", "/extras/CUPTI/lib64",
                                        ("/lib/" CPU_MULTIARCH), NULL};
    char versioned[32];
    snprintf(versioned, sizeof versioned, "/usr/local/cuda-%d", major);
    const char *roots[] = {getenv("CONDA_PREFIX"),
                           getenv("CUDA_HOME"),
                           getenv("CUDA_PATH"),
                           "/usr/local/cuda",
                           versioned,
                           "/opt/cuda",
                           "/usr"};
    if (try_folders(runtime_folder, beside, major, status) || try_search_path(major, status) ||
        try_own_wheels(major, status))
        return true;
    for (size_t i = 0; i < COUNT_OF(roots); i++)
        if (try_folders(roots[i], below, major, status))
            return true;
    return false;
}

bool search_cupti(int driver_version, struct cupti_status *status, bool *is_loaded)
{
    int newest = driver_version / 1000;
    struct loaded runtime = {.stem = "libcudart", .newest = newest};
    dl_iterate_phdr(match_loaded, &runtime);
    struct loaded copy = {.stem = "libcupti", .major = runtime.major, .newest = newest};
    *is_loaded = dl_iterate_phdr(match_loaded, &copy);
    if (*is_loaded) {
        memcpy(status->path, copy.path, sizeof status->path);
        return true;
    }

    char *slash = strrchr(runtime.path, '/');
    *(slash ? slash : runtime.path) = 0;
    /* A static runtime does not tell its version. A newer CUPTI knows an older one's calls. */
    if (runtime.major && try_everywhere(runtime.path, runtime.major, status))
        return true;
    for (int major = newest; major >= OLDEST_MAJOR && major > runtime.major; major--)
        if (try_everywhere(runtime.path, major, status))
            return true;
    status->path[0] = 0;
    snprintf(status->detail, sizeof status->detail,
             "no libcupti.so.%d is beside the CUDA runtime, on LD_LIBRARY_PATH, in the conda "
             "environment or in a toolkit",
             runtime.major ? runtime.major : newest);
    return false;
}
