#include "analyzer/dump/source_paths.h"

#include <fnmatch.h>
#include <glib.h>

static const struct {
    const char *pattern;
    enum source_owner owner;
} owners[] = {
    {"*/targets/*-linux/include/*", SOURCE_COMPILER},
    {"*/cuda/include/*", SOURCE_COMPILER},
    {"*/cuda-[0-9]*/include/*", SOURCE_COMPILER},
    {"*-packages/nvidia/*", SOURCE_COMPILER},
    {"*-packages/triton/language/*", SOURCE_COMPILER},
    {"*-packages/numba*", SOURCE_COMPILER},
    {"*-packages/cupy/_core/include/*", SOURCE_COMPILER},
    {"*/triton_helpers.py", SOURCE_COMPILER},
    /* NVRTC has these built in, without a folder. */
    {"*sm_[0-9][0-9]_*.h*", SOURCE_COMPILER},
    {"*device_atomic_functions.h*", SOURCE_COMPILER},
    {"*__nv_nvrtc_builtin_header.h", SOURCE_COMPILER},
    {"/usr/include/*", SOURCE_COMPILER},
    {"/usr/lib/*", SOURCE_PACKAGE},
    {"*/site-packages/*", SOURCE_PACKAGE},
    {"*/dist-packages/*", SOURCE_PACKAGE},
};

enum source_owner source_owner(const char *path)
{
    for (size_t i = 0; i < G_N_ELEMENTS(owners); i++)
        if (fnmatch(owners[i].pattern, path, 0) == 0)
            return owners[i].owner;
    return SOURCE_USER;
}

char *source_path_tidy(const char *path)
{
    return path[0] == '/' ? g_canonicalize_filename(path, "/") : g_strdup(path);
}
