/*
 * Hooks on the functions of libraries other than the driver, in every copy that a process loads.
 * A library takes one file, with one table of names and handlers:
 *
 *     static int scale(struct handle handle, float factor)
 *     {
 *         struct hooked_call call = HOOKED_CALL;
 *         return ORIGINAL(call, scale)(handle, factor);
 *     }
 *
 *     HOOK_LIBRARY("libexample.so", HOOK("exampleScale", scale));
 *
 * A handler has the signature of the function that it replaces, whatever that is. It begins with
 * HOOKED_CALL, once, and leaves errno as the original did. Nothing but a thunk may call it.
 */
#ifndef CUTRACE_PRELOAD_LIBRARIES_HOOK_H
#define CUTRACE_PRELOAD_LIBRARIES_HOOK_H

#include <link.h>
#include <stddef.h>

#include "preload/libraries/thunks.h"
#include "preload/preload.h"

struct hook {
    const char *name;                  /* as exported; a final '*' stands for any ending */
    void *handler;                     /* NULL leaves the function alone */
    void *(*choose)(const char *name); /* if set, it gives the handler */
};

struct hooked_library {
    const char *soname;       /* how it starts */
    const struct hook *hooks; /* the first that matches is used; ends with a NULL name */
};

/* One load of one file. */
struct hooked_copy {
    uint32_t serial; /* never used twice */
    unsigned state;  /* for its handlers to use */
    char soname[64];
    struct dl_phdr_info info;
    char path[PATH_MAX]; /* as the loader found it */
};

/* One function of one copy. */
struct hooked_function {
    struct hooked_copy *copy; /* NULL once that has been unloaded */
    const char *symbol;
    void *original;
    /* For its handler to use. */
    bool has_failed, was_called;
    uint8_t successes_wanted;
};

struct hooked_call {
    struct hooked_function *function;
    void *caller;
};

#define HOOK(name, handler)                                                                        \
    {                                                                                              \
        (name), (void *)(handler), NULL                                                            \
    }
#define HOOK_CHOSEN(name, choose)                                                                  \
    {                                                                                              \
        (name), NULL, (choose)                                                                     \
    }
#define LEAVE_ALONE(name) HOOK(name, NULL)

/* The linker gathers the tables into one list. */
#define HOOK_LIBRARY(soname, ...) HOOK_LIBRARY_AT(__LINE__, soname, __VA_ARGS__)
#define HOOK_LIBRARY_AT(line, ...) HOOK_LIBRARY_NAMED(line, __VA_ARGS__)
#define HOOK_LIBRARY_NAMED(line, soname, ...)                                                      \
    static const struct hook hooks_##line[] = {__VA_ARGS__, {0}};                                  \
    static struct hooked_library library_##line                                                    \
        __attribute__((used, section("hooked_libraries"), aligned(8))) = {soname, hooks_##line}

#define HOOKED_CALL                                                                                \
    ((struct hooked_call){&hooked_functions[thunk_take_number()], __builtin_return_address(0)})
#define ORIGINAL(call, handler) ((__typeof__(&(handler)))(call).function->original)

/*
 * For a handler that serves many signatures and only looks at the result. These cover every
 * register that carries an argument, and 80 bytes of arguments on the stack.
 */
#define ANY_PARAMETERS                                                                             \
    uint64_t a0, uint64_t a1, uint64_t a2, uint64_t a3, uint64_t a4, uint64_t a5, uint64_t a6,     \
        uint64_t a7, uint64_t a8, uint64_t a9, uint64_t a10, uint64_t a11, uint64_t a12,           \
        uint64_t a13, uint64_t a14, uint64_t a15, double f0, double f1, double f2, double f3,      \
        double f4, double f5, double f6, double f7
#define ANY_ARGUMENTS                                                                              \
    a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, f0, f1, f2, f3, f4, f5,  \
        f6, f7

#pragma GCC visibility push(hidden)

extern struct hooked_function hooked_functions[THUNKS];

/* Hooks any copies that are new. The loader's lock must be held. */
void hook_new_libraries(void);

/* Whether any copy is of one of CUDA's libraries, whose hooks may need the recorder. */
bool hook_has_cuda_library(void);

/* The first copy with that soname, or NULL. */
struct hooked_copy *hooked_copy_named(const char *soname);

/* For code that has no dynamic symbols. Both give NULL if there is none. `symbol` must last. */
void *hook_handler(const char *soname, const char *name);
void *hook_thunk(struct hooked_copy *copy, const char *symbol, void *original, void *handler);
void hook_release_thunks(const struct hooked_copy *copy);

struct wrapped hook_wrapped_by(const void *address);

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
