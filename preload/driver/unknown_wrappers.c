/* Wrappers for entry points that the headers lack. They pass on whatever arguments there may be. */
#include <string.h>

#include "preload/driver/forward.h"

#define NAME_SIZE 64

#define PARAMS                                                                                     \
    uint64_t a0, uint64_t a1, uint64_t a2, uint64_t a3, uint64_t a4, uint64_t a5, uint64_t a6,     \
        uint64_t a7, uint64_t a8, uint64_t a9, uint64_t a10, uint64_t a11, uint64_t a12,           \
        uint64_t a13, uint64_t a14, uint64_t a15, double f0, double f1, double f2, double f3
#define WORDS a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15

typedef int any_function(PARAMS);

static __attribute__((noinline)) int forward(unsigned entry, void *caller, PARAMS)
{
    uint64_t args[UNKNOWN_ARGS] = {WORDS};
    struct call call = {.args = args, .caller = caller, .entry = entry};
    any_function *real = (any_function *)preload.real[entry];
    if (entry_api(&preload, entry)->role == ROLE_GETTER)
        return getter_end(&call, real(WORDS, f0, f1, f2, f3));
    call_begin(&call);
    return call_end(&call, real(WORDS, f0, f1, f2, f3));
}

/* clang-format off */
#define TIMES_16(X, h) X(h##0) X(h##1) X(h##2) X(h##3) X(h##4) X(h##5) X(h##6) X(h##7) \
    X(h##8) X(h##9) X(h##a) X(h##b) X(h##c) X(h##d) X(h##e) X(h##f)
#define TIMES_256(X) TIMES_16(X, 0x0) TIMES_16(X, 0x1) TIMES_16(X, 0x2) TIMES_16(X, 0x3) \
    TIMES_16(X, 0x4) TIMES_16(X, 0x5) TIMES_16(X, 0x6) TIMES_16(X, 0x7) \
    TIMES_16(X, 0x8) TIMES_16(X, 0x9) TIMES_16(X, 0xa) TIMES_16(X, 0xb) \
    TIMES_16(X, 0xc) TIMES_16(X, 0xd) TIMES_16(X, 0xe) TIMES_16(X, 0xf)
/* clang-format on */

#define DEFINE_WRAPPER(n)                                                                          \
    static int wrap_##n(PARAMS)                                                                    \
    {                                                                                              \
        return forward(API_COUNT + (n), __builtin_return_address(0), WORDS, f0, f1, f2, f3);       \
    }
#define LIST_WRAPPER(n) wrap_##n,

TIMES_256(DEFINE_WRAPPER)
static any_function *const wrappers[UNKNOWN_ENTRIES] = {TIMES_256(LIST_WRAPPER)};

void *unknown_wrapper(unsigned entry)
{
    return (void *)wrappers[entry - API_COUNT];
}

static enum api_role guess_role(const char *name)
{
    static const struct {
        const char *part;
        enum api_role role;
    } guesses[] = {
        {"EndCapture", ROLE_CAPTURE_END},    {"Get", ROLE_GETTER},
        {"cuGraphExec", ROLE_EXEC_SET_NODE}, {"cuGraphNodeSetEnabled", ROLE_EXEC_SET_NODE},
        {"LaunchHostFunc", ROLE_UNKNOWN},    {"Launch", ROLE_UNKNOWN_WORK},
        {"Memcpy", ROLE_UNKNOWN_WORK},       {"Memset", ROLE_UNKNOWN_WORK},
        {"Async", ROLE_UNKNOWN_WORK},
    };
    for (size_t i = 0; i < sizeof guesses / sizeof guesses[0]; i++)
        if (strstr(name, guesses[i].part))
            return guesses[i].role;
    return ROLE_UNKNOWN;
}

unsigned unknown_entry_add(const char *name)
{
    static char names[UNKNOWN_ENTRIES][NAME_SIZE];
    static unsigned count;
    /* A driver that is loaded again gets its entries back. */
    for (unsigned i = 0; i < count && i < UNKNOWN_ENTRIES; i++)
        if (!preload.real[API_COUNT + i] && strncmp(names[i], name, NAME_SIZE - 1) == 0)
            return API_COUNT + i;
    unsigned i = __atomic_fetch_add(&count, 1, __ATOMIC_RELAXED);
    if (i >= UNKNOWN_ENTRIES)
        return ENTRY_COUNT;
    strncpy(names[i], name, NAME_SIZE - 1);
    preload.unknown[i] = (struct api){
        .name = names[i],
        .role = (uint8_t)guess_role(name),
        .stream = API_NO_ARG,
        .event = API_NO_ARG,
        .destination = API_NO_ARG,
        .source = API_NO_ARG,
        .size = API_NO_ARG,
        .capture_mode = API_NO_ARG,
        .kernel_node = API_NO_ARG,
        .output = API_NO_ARG,
    };
    return API_COUNT + i;
}
