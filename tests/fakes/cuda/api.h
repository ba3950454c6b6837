/* How an entry point of the fake driver is declared, entered and failed. One lock guards it all. */
#ifndef CUTRACE_TESTS_FAKES_CUDA_API_H
#define CUTRACE_TESTS_FAKES_CUDA_API_H

#include <cuda.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DRIVER_VERSION 13000
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define EXPORTED __attribute__((visibility("default")))

struct entry_point {
    const char *name;
    int since; /* the first CUDA version for which cuGetProcAddress picks this form */
    void *function;
    void *per_thread;
};

#define LIST_ENTRY_POINT(since, name, per_thread)                                                  \
    static const struct entry_point entry_##name = {#name, since, (void *)name,                    \
                                                    (void *)per_thread};                           \
    static const struct entry_point *const listed_##name                                           \
        __attribute__((used, section("entry_points"))) = &entry_##name

#define API_SINCE(since, name, ...)                                                                \
    EXPORTED CUresult name(__VA_ARGS__);                                                           \
    LIST_ENTRY_POINT(since, name, name);                                                           \
    CUresult name(__VA_ARGS__)
#define API(name, ...) API_SINCE(0, name, __VA_ARGS__)

/* Every parameter of the driver API fits a machine word, so one forwarder serves all. */
#define WORDS                                                                                      \
    uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g,     \
        uintptr_t h, uintptr_t i, uintptr_t j, uintptr_t k
CUresult call_per_thread(WORDS, void *function);

/* Also exports the form in which the null stream is the calling thread's own. */
#define STREAM_API_SINCE(since, name, suffix, ...)                                                 \
    EXPORTED CUresult name(__VA_ARGS__);                                                           \
    EXPORTED CUresult name##suffix(WORDS)                                                          \
    {                                                                                              \
        return call_per_thread(a, b, c, d, e, f, g, h, i, j, k, (void *)name);                     \
    }                                                                                              \
    LIST_ENTRY_POINT(since, name, name##suffix);                                                   \
    CUresult name(__VA_ARGS__)
#define STREAM_API(name, ...) STREAM_API_SINCE(0, name, _ptsz, __VA_ARGS__)

enum needs {
    NEEDS_INIT = 0,
    BEFORE_INIT = 1,
    NEEDS_CONTEXT = 2, /* a current one, faulted or not */
    SEES_FAULT = 4,    /* fails if the current context has a known fault */
    NEEDS_HEALTH = NEEDS_CONTEXT | SEES_FAULT,
    BREAKS_CAPTURE = 8, /* forbidden while a strict capture is open */
};

struct call {
    CUresult status;
    bool locked;
};
struct call call_enter(const char *name, unsigned needs);
void call_leave(const struct call *call);

#define TRY(expression)                                                                            \
    do {                                                                                           \
        CUresult tried = (expression);                                                             \
        if (tried != CUDA_SUCCESS)                                                                 \
            return tried;                                                                          \
    } while (0)
#define REQUIRE(condition) TRY((condition) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE)

/* Holds the driver's lock until the entry point returns. */
#define ENTER(needs)                                                                               \
    struct call call __attribute__((cleanup(call_leave))) = call_enter(__func__, needs);           \
    TRY(call.status)

extern pthread_mutex_t driver_lock;
extern _Thread_local bool per_thread_default;
extern _Thread_local const char *current_call;

/* True if `name` is `base`, with or without a version suffix. */
bool name_is(const char *name, const char *base);
const char *error_name(CUresult code);
bool error_is_sticky(CUresult code);
void log_failure(CUresult code, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define FAIL(code, ...) (log_failure(code, __VA_ARGS__), code)

uint64_t now_ns(void);
/* These end the process when the host has no memory left. */
void *zeroed(size_t size);
void *duplicate(const void *data, size_t size);
void *resized(void *data, size_t size);
#define APPEND(array, count, value)                                                                \
    do {                                                                                           \
        (array) = resized(array, ((count) + 1) * sizeof(__typeof__(*(array))));                    \
        (array)[(count)++] = (value);                                                              \
    } while (0)

/* Handles are never given back to malloc: a stale one is recognised, and later reused. */
enum kind {
    DEAD,
    CONTEXT,

    STREAM,
    EVENT,
    MODULE,
    LIBRARY,
    FUNCTION,
    KERNEL,
    PHYSICAL,
    GRAPH,
    NODE,
    EXEC,
    KINDS
};
struct object {
    void *body; /* of a stream: see counter.c */
    enum kind kind;
    CUcontext context; /* dies with this, if set */
    struct object *next, *next_free;
};
void *object_create(enum kind kind, size_t size, CUcontext context);
void object_destroy(void *handle);
void objects_destroy_owned(CUcontext context);
bool object_is(const void *handle, enum kind wanted);
#define IS(handle, wanted) object_is((const void *)(handle), wanted)
#define HANDLE(handle, wanted)                                                                     \
    TRY(IS(handle, wanted)                                                                         \
            ? CUDA_SUCCESS                                                                         \
            : FAIL(CUDA_ERROR_INVALID_HANDLE, "The handle is stale or of another kind"))

#endif
