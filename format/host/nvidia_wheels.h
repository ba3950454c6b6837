/* Where pip puts NVIDIA's packages when it installs them with cutrace, as its extras. */
#ifndef CUTRACE_FORMAT_HOST_NVIDIA_WHEELS_H
#define CUTRACE_FORMAT_HOST_NVIDIA_WHEELS_H

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/*
 * The folders of those packages, such as PREFIX/lib/python3.12/site-packages/nvidia/cu13. `file` is
 * one of ours, `depth` names below the prefix. The caller frees the result with globfree().
 */
static inline glob_t nvidia_wheels_beside(const char *file, int depth)
{
    static const char below[] = "/lib*/python3*/*-packages/nvidia/cu*";
    glob_t found = {0};
    char prefix[PATH_MAX], pattern[2 * sizeof prefix + sizeof below], *end = pattern;
    if (!realpath(file, prefix))
        return found;
    for (char *slash; depth > 0 && (slash = strrchr(prefix, '/')); depth--)
        *slash = 0;
    for (const char *at = prefix; *at; *end++ = *at++)
        if (strchr("*?[\\", *at))
            *end++ = '\\';
    memcpy(end, below, sizeof below);
    glob(pattern, 0, NULL, &found);
    return found;
}

#endif
