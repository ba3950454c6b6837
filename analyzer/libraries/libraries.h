/*
 * Which copy of a CUDA library a process got, and why. The trace owns all of it.
 *
 * A family is a library's name without "lib" and ".so...": "cuda", "nvvm", "nvrtc", "nvJitLink",
 * "nvidia-ml", "cupti". Reasons, versions and other copies come from libraries.json, which the
 * launcher stores in the trace when it has something to report; without it, only paths are known.
 */
#ifndef CUTRACE_ANALYZER_LIBRARIES_LIBRARIES_H
#define CUTRACE_ANALYZER_LIBRARIES_LIBRARIES_H

#include "analyzer/model/model.h"

struct library_copy {
    const char *path;
    const char *version; /* "9.2.148": the CUDA release where known, else the file's; or "" */
    const char *origin;  /* "conda", "pip wheel", "toolkit", "system" or "other" */
    const char *soname;  /* or "" */
    bool stub;           /* for linking only; no help line should offer it */
    GPtrArray *names;    /* the file names that lead to it in its folder */
};

struct library_choice {
    const char *family;
    const char *name;      /* as it was asked for: "libnvvm.so", or a path */
    const char *requester; /* the file that asked, or "" */
    /* "LD_LIBRARY_PATH", "RUNPATH", "RPATH", "cache", "default folder", "absolute path",
     * "relative path", "LD_PRELOAD" or "unknown" */
    const char *reason;
    const struct library_copy *winner;
    GPtrArray *others;        /* struct library_copy, newest first */
    const char *library_path; /* the LD_LIBRARY_PATH that the loader went by, or NULL */
    uint64_t time;
};

/* The copy that was loaded from `path`, or with NULL the first one. NULL if none was loaded. */
const struct library_choice *libraries_choice(const struct process *process, const char *family,
                                              const char *path);

/* Like strcmp, by numbers. An unknown version is the oldest. */
int library_version_compare(const char *a, const char *b);

/* "/opt/env/lib/libnvvm.so.3 (9.2.148, conda)" */
const char *library_describe(struct arena *arena, const struct library_copy *copy);

#endif
