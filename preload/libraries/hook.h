/*
 * Hooks on the functions of libraries other than the driver. Each family of libraries has a table
 * in a file of its own. Hooked functions must take only integers and pointers.
 */
#ifndef CUTRACE_PRELOAD_LIBRARIES_HOOK_H
#define CUTRACE_PRELOAD_LIBRARIES_HOOK_H

#include <link.h>

#include "preload/preload.h"

#define HOOK_ARGS 8

/* One load of one file. Its place may go to another copy once it has been unloaded. */
struct hooked_copy {
    const struct hooked_library *family; /* NULL if the place is free */
    uint32_t serial;                     /* never used twice */
    struct dl_phdr_info info;
    char path[PATH_MAX]; /* as the loader found it */
};

struct hooked_call {
    const struct hook *hook;
    const struct hooked_copy *copy;
    const char *symbol; /* the name that the library exports */
    void *real;
    void *caller;
    uint64_t args[HOOK_ARGS];
};

struct hook {
    const char *name; /* a final '*' stands for any ending */
    /* Runs in place of the function, and leaves errno as the function did. */
    int (*run)(struct hooked_call *call);
};

struct hooked_library {
    const char *soname;       /* how it starts */
    const struct hook *hooks; /* ends with a NULL name */
    /* Optional. The loader's lock is held, and the copy's constructors may not have run. */
    void (*loaded)(const struct hooked_copy *copy);
};

#pragma GCC visibility push(hidden)

extern const struct hooked_library hooked_cupti, hooked_nvvm, hooked_nvrtc, hooked_jitlink,
    hooked_nvml;

/* Hooks any copies that are new. The loader's lock must be held. */
void hook_new_libraries(void);

struct wrapped hook_wrapped_by(const void *address);

/* Calls the library's own function with `call->args`. */
int hook_forward(const struct hooked_call *call);

/* A function of a copy that is still loaded, hooked or not, as the library has it. Or NULL. */
void *hooked_copy_function(const struct hooked_copy *copy, const char *name);

/*
 * Between these two the thread may call the recorder, and its driver calls are only forwarded.
 * The first loads the recorder and returns its export `name`, which it keeps in `*cache`. If it
 * returns NULL (no recorder, or the thread is inside it already), the second must not be called.
 * Neither changes dlerror; the caller saves errno.
 */
void *hook_recorder_enter(const char *name, void **cache);
void hook_recorder_leave(void);

#pragma GCC visibility pop

#endif
