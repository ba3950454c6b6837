/*
 * Each library gives its reasons in its own way. cuBLASLt, cuSPARSE and cuDNN have a log, which is
 * ours until the program wants it. cuBLAS prints a line. The others say nothing.
 */
#include "preload/libraries/math_reasons.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "preload/elf/loaded_object.h"

#define LOG_ERRORS 1 /* a bit of the masks of cuBLASLt and cuSPARSE */
/* To cuDNN, "not supported" is only a warning, which its last error lacks. */
#define DNN_ERRORS_AND_WARNINGS 6

/* The `state` of a copy. */
enum log_owner { LOG_UNDECIDED, LOG_CHANGING, LOG_OURS, LOG_PROGRAMS };

struct texts {
    char reason[1024];
    char tensors[400];
    bool graph_is_closed;
    char last_error[16384]; /* cuDNN's, which the program has yet to read */
};

__thread unsigned math_reason_size;
static __thread struct texts *texts __attribute__((tls_model("initial-exec")));
static __thread bool is_asking __attribute__((tls_model("initial-exec")));

static pthread_key_t texts_key;
static bool has_key;

static void free_texts(void *memory)
{
    texts = NULL;
    free(memory);
}

static void create_key(void)
{
    has_key = pthread_key_create(&texts_key, free_texts) == 0;
}

static bool have_texts(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!texts && (texts = calloc(1, sizeof *texts))) {
        pthread_once(&once, create_key);
        if (has_key)
            pthread_setspecific(texts_key, texts);
    }
    return texts;
}

static void add_reason(const char *line)
{
    int saved = errno;
    if (line && *line && have_texts() && math_reason_size < sizeof texts->reason - 1) {
        char *end = texts->reason + math_reason_size;
        snprintf(end, sizeof texts->reason - math_reason_size, "%s\n", line);
        math_reason_size += (unsigned)strlen(end);
    }
    errno = saved;
}

static bool is_copy_of(const struct hooked_copy *copy, const char *soname)
{
    return strncmp(copy->soname, soname, strlen(soname)) == 0;
}

/* ---- cuBLAS ---- */

static int print_and_listen(FILE *file, const char *format, ...)
{
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    bool is_reason = strstr(format, "** On entry to");
    int result = is_reason ? vsnprintf(line, sizeof line, format, arguments)
                           : vfprintf(file, format, arguments);
    va_end(arguments);
    if (!is_reason)
        return result;
    add_reason(line);
    return fprintf(file, "%s", line);
}

static void *rebind_printf(const char *name, void *bound)
{
    return strcmp(name, "fprintf") == 0 ? (void *)print_and_listen : bound;
}

/* ---- cuBLASLt and cuSPARSE ---- */

static void hear_log(int level, const char *function, const char *message)
{
    (void)level, (void)function;
    add_reason(message);
}

static void set_log(const struct hooked_copy *copy, const char *setting, uintptr_t value)
{
    char name[64];
    snprintf(name, sizeof name, "%sLoggerSet%s",
             is_copy_of(copy, "libcublasLt") ? "cublasLt" : "cusparse", setting);
    int (*set)(uintptr_t) = hooked_copy_function(copy, name);
    if (set)
        set(value);
}

static bool has_callback_log(const struct hooked_copy *copy)
{
    return is_copy_of(copy, "libcublasLt") || is_copy_of(copy, "libcusparse");
}

/* ---- cuDNN's log ---- */

/* Each line of the message ends with a NUL, and an empty one ends it. */
static void hear_dnn_log(int severity, void *data, const void *context, const char *message)
{
    static const char heading[] = "; Reason: ";
    (void)severity, (void)data, (void)context;
    for (const char *line = message; line && *line; line += strlen(line) + 1) {
        const char *reason = strstr(line, heading);
        /* Its first call also warns of the mode that it has chosen. */
        if (reason && !strstr(line, "STATUS_SUCCESS") && !strstr(line, "configuration is set"))
            add_reason(reason + sizeof heading - 1);
    }
}

static void take_dnn_log(const struct hooked_copy *copy)
{
    int (*get)(unsigned *, void **, void **) = hooked_copy_function(copy, "cudnnGetCallback");
    int (*set)(unsigned, void *, void *) = hooked_copy_function(copy, "cudnnSetCallback");
    unsigned mask = 0;
    void *data = NULL, *callback = NULL;
    if (get && set && get(&mask, &data, &callback) == 0 && !mask && !callback)
        set(DNN_ERRORS_AND_WARNINGS, NULL, (void *)hear_dnn_log);
}

/* The program's own call of cudnnSetCallback replaces all of ours, so only this must pretend. */
int math_program_gets_dnn_log(unsigned *mask, void **data, void **callback)
{
    struct hooked_call call = HOOKED_CALL;
    int result = ORIGINAL(call, math_program_gets_dnn_log)(mask, data, callback);
    if (!result && mask && callback && *callback == (void *)hear_dnn_log) {
        *mask = 0;
        *callback = NULL;
    }
    return result;
}

/* ---- Who has the log ---- */

static bool environment_sets_log(const struct hooked_copy *copy)
{
    static const struct {
        const char *soname, *variables[3];
    } logs[] = {
        {"libcublasLt", {"CUBLASLT_LOG_LEVEL", "CUBLASLT_LOG_MASK", "CUBLASLT_LOG_FILE"}},
        {"libcusparse", {"CUSPARSE_LOG_LEVEL", "CUSPARSE_LOG_MASK", "CUSPARSE_LOG_FILE"}},
        {"libcudnn", {"CUDNN_LOGDEST_DBG", "CUDNN_LOGLEVEL_DBG", "CUDNN_LOGINFO_DBG"}},
    };
    for (size_t i = 0; i < sizeof logs / sizeof *logs; i++)
        for (size_t j = 0; j < 3 && is_copy_of(copy, logs[i].soname); j++)
            if (getenv(logs[i].variables[j]))
                return true;
    return false;
}

/* Returns the state that it replaced. A fork may have left it changing for good. */
static enum log_owner begin_change(struct hooked_copy *copy)
{
    unsigned state;
    for (int tries = 0; tries < 100000; tries++, sched_yield())
        if ((state = __atomic_exchange_n(&copy->state, LOG_CHANGING, __ATOMIC_ACQUIRE)) !=
            LOG_CHANGING)
            return state;
    return LOG_OURS;
}

static void take_log(struct hooked_copy *copy)
{
    struct object object;
    if (has_callback_log(copy)) {
        /* With a callback, the library still prints to its file. */
        set_log(copy, "File", 0);
        set_log(copy, "Callback", (uintptr_t)hear_log);
        set_log(copy, "Mask", LOG_ERRORS);
    } else if (is_copy_of(copy, "libcudnn")) {
        take_dnn_log(copy);
    } else if (is_copy_of(copy, "libcublas") && object_init(&object, &copy->info)) {
        object_rebind(&object, rebind_printf);
    }
}

static void decide_owner(struct hooked_copy *copy)
{
    if (__atomic_load_n(&copy->state, __ATOMIC_ACQUIRE) >= LOG_OURS)
        return;
    enum log_owner owner = begin_change(copy);
    if (owner == LOG_UNDECIDED) {
        owner = environment_sets_log(copy) ? LOG_PROGRAMS : LOG_OURS;
        if (owner == LOG_OURS)
            take_log(copy);
    }
    __atomic_store_n(&copy->state, owner, __ATOMIC_RELEASE);
}

void math_reasons_listen(struct hooked_copy *copy)
{
    decide_owner(copy);
    /* cuBLAS multiplies matrices through private calls of its cuBLASLt. */
    if (is_copy_of(copy, "libcublas.")) {
        char soname[sizeof copy->soname + 2];
        snprintf(soname, sizeof soname, "libcublasLt%s", strchr(copy->soname, '.'));
        struct hooked_copy *lt = hooked_copy_named(soname);
        if (lt)
            decide_owner(lt);
    }
}

bool math_has_own_log(const struct hooked_copy *copy)
{
    return __atomic_load_n(&copy->state, __ATOMIC_ACQUIRE) == LOG_PROGRAMS;
}

int math_program_sets_log(ANY_PARAMETERS)
{
    struct hooked_call call = HOOKED_CALL;
    struct hooked_copy *copy = call.function->copy;
    int saved = errno;
    if (begin_change(copy) == LOG_OURS && has_callback_log(copy)) {
        set_log(copy, "Mask", 0);
        set_log(copy, "Callback", 0);
        set_log(copy, "File", (uintptr_t)stdout);
    }
    __atomic_store_n(&copy->state, LOG_PROGRAMS, __ATOMIC_RELEASE);
    errno = saved;
    return ORIGINAL(call, math_program_sets_log)(ANY_ARGUMENTS);
}

/* ---- cuDNN's graphs ---- */

void math_graph_add_tensor(const int64_t *sizes, int64_t count)
{
    int saved = errno;
    if (sizes && count > 0 && have_texts()) {
        if (texts->graph_is_closed)
            texts->tensors[0] = 0;
        texts->graph_is_closed = false;
        size_t start = strlen(texts->tensors), end = start, room = sizeof texts->tensors;
        for (int64_t i = 0; i < count && end < room; i++)
            end += (size_t)snprintf(texts->tensors + end, room - end, "%s%" PRId64 "%s",
                                    i       ? ", "
                                    : start ? " ["
                                            : "[",
                                    sizes[i], i == count - 1 ? "]" : "");
        if (end >= room)
            texts->tensors[start] = 0;
    }
    errno = saved;
}

void math_graph_close(void)
{
    if (texts)
        texts->graph_is_closed = true;
}

const char *math_graph_tensors(void)
{
    return texts ? texts->tensors : "";
}

/*
 * ---- cuDNN's last error, which cuDNN 8 lacks ----
 * A question of ours that fails would replace it, and reading clears it. So it is read at each
 * failure, and handed to the program when that asks.
 */

static void read_last_error(const struct hooked_copy *copy, char *text, size_t size)
{
    void (*get)(char *, size_t) = is_copy_of(copy, "libcudnn") && !math_has_own_log(copy)
                                      ? hooked_copy_function(copy, "cudnnGetLastErrorString")
                                      : NULL;
    is_asking = true;
    if (get)
        get(text, size);
    is_asking = false;
}

const char *math_reason_take(const struct hooked_copy *copy)
{
    if (is_copy_of(copy, "libcudnn") && have_texts()) {
        /* If this failure left no text, the last one stays the program's to read. */
        char *fresh = calloc(1, sizeof texts->last_error);
        if (fresh)
            read_last_error(copy, fresh, sizeof texts->last_error);
        if (fresh && *fresh)
            memcpy(texts->last_error, fresh, strlen(fresh) + 1);
        free(fresh);
    }
    return math_reason_size ? texts->reason : "";
}

void math_reason_discard(const struct hooked_copy *copy)
{
    char text[1];
    if (texts)
        read_last_error(copy, text, sizeof text);
}

void math_program_takes_last_error(char *text, size_t size)
{
    struct hooked_call call = HOOKED_CALL;
    ORIGINAL(call, math_program_takes_last_error)(text, size);
    if (is_asking || !texts)
        return;
    if (text && size && !*text && *texts->last_error) {
        size_t length = strnlen(texts->last_error, size - 1);
        memcpy(text, texts->last_error, length);
        text[length] = 0;
    }
    texts->last_error[0] = 0;
}
