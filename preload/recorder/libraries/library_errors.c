/* Failing calls into compilers and NVML: each distinct one is written once and then counted. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "format/secrets.h"
#include "preload/recorder/libraries/library_errors.h"
#include "preload/recorder/map.h"
#include "preload/recorder/test_runners/current_test.h"

/* Past the first limit, failures are told apart only by call and code. */
#define DETAILED_FAILURES 192
#define FAILURES_MAX 256
#define PROMPT_UPDATES 32

static PER_PROCESS struct {
    pthread_mutex_t lock;
    uint32_t count;
    struct failure {
        uint64_t key;
        unsigned library, step, updates;
        struct event_tool_status status;
    } list[FAILURES_MAX];
} failures;

static uint32_t stack_of(void *caller, uint64_t *args)
{
    return record_stack(&(struct record){.caller = caller, .args = args, .entry = ENTRY_COUNT});
}

static bool attach(void)
{
    return thread_current() || thread_attach(preload->link());
}

static const char *next_line(const char *line)
{
    const char *end = strchrnul(line, '\n');
    return *end ? end + 1 : end;
}

static bool is_caret(const char *line)
{
    line += strspn(line, " \t~");
    return *line == '^' && strchr("\n", line[strspn(line, "^~ ")]);
}

/* The source is quoted above a caret, or by NVVM as indented IR. */
static bool quotes_source(const char *line, bool indented_too)
{
    return is_caret(line) || is_caret(next_line(line)) || (indented_too && *line == ' ');
}

static void condense(const char *log, bool is_ir, char kept[COMPILER_LOG_SIZE])
{
    size_t size = 0;
    bool too_long = strlen(log) >= COMPILER_LOG_SIZE;
    for (const char *line = log; *line && size < COMPILER_LOG_SIZE - 1; line = next_line(line)) {
        size_t length = (size_t)(next_line(line) - line), room = COMPILER_LOG_SIZE - 1 - size;
        /* Warnings must not push the first error out. */
        if (*line == '\n' || quotes_source(line, is_ir) ||
            (too_long && (*line == ' ' || memmem(line, length, ": warning", 9))))
            continue;
        length = length < room ? length : room;
        memcpy(kept + size, line, length);
        size += length;
    }
    kept[size] = 0;
}

static void emit_totals(void)
{
    if (!process_is_this_one() || !lock_by(&failures.lock, now() + 100 * MILLISECOND))
        return;
    for (uint32_t i = 0; i < failures.count; i++)
        if (failures.list[i].updates > PROMPT_UPDATES)
            emit_tool_status(&failures.list[i].status);
    pthread_mutex_unlock(&failures.lock);
}

static void watch_exit(void)
{
    atexit(emit_totals);
}

/* A failure that comes and goes for days must not fill the state channel. */
static void update(struct failure *failure)
{
    unsigned updates = ++failure->updates;
    if (updates <= PROMPT_UPDATES || !(updates & (updates - 1)))
        emit_tool_status(&failure->status);
}

static struct failure *find(uint64_t key)
{
    for (uint32_t i = 0; i < failures.count; i++)
        if (failures.list[i].key == key)
            return &failures.list[i];
    return NULL;
}

static char *builtins_beside(const char *file, int release)
{
    char *path;
    if (asprintf(&path, "%.*slibnvrtc-builtins.so.%d.%d", (int)(basename(file) - file), file,
                 release / 1000, release % 1000 / 10) < 0)
        return NULL;
    if (access(path, R_OK) == 0)
        return path;
    free(path);
    return NULL;
}

static void describe(struct event_tool_error *event)
{
    char *file = realpath(event->path, NULL);
    event->file = file ? file : event->path;
    char *builtins =
        event->tool == LIBRARY_NVRTC ? builtins_beside(event->file, event->release) : NULL;
    event->builtins = builtins;
    event->launches = LOAD(page->header.launches);
    emit_tool_error(event);
    free(builtins);
    free(file);
}

static void failed(void *library_error)
{
    struct library_error *report = library_error;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    char *log = attach() ? malloc(COMPILER_LOG_SIZE) : NULL;
    if (!log)
        return;
    pthread_once(&once, watch_exit);
    struct event_tool_error *event = &report->event;
    condense(event->log ? event->log : "", event->tool == LIBRARY_NVVM, log);
    event->log = secrets_mask_string(log);
    if (event->options.count)
        event->options.count =
            (uint32_t)secrets_mask((char *)event->options.data, event->options.count);
    event->stack = stack_of(report->caller, report->frame);
    if (event->tool == LIBRARY_NVML)
        machine_describe();
    uint64_t kind = hash_text(hash_text((uint64_t)event->code, event->call), event->path);
    uint64_t key = hash_text(hash_mix(kind, event->stack), log);

    pthread_mutex_lock(&failures.lock);
    struct failure *failure = find(key);
    if (!failure && failures.count >= DETAILED_FAILURES) {
        report_full_table("kinds of failing library call");
        failure = find(key = kind);
    }
    if (failure) {
        failure->status.count++;
        failure->status.recovered = false;
        tests_count_library_error(failure->status.error);
        update(failure);
    } else if (failures.count < FAILURES_MAX) {
        event->id = ++failures.count;
        failures.list[event->id - 1] = (struct failure){key, event->tool, report->step,
                                                        .status = {.error = event->id, .count = 1}};
        tests_count_library_error(event->id);
        describe(event);
    } else {
        preload->report_gap("more kinds of failing library call than cutrace can list", NULL);
    }
    pthread_mutex_unlock(&failures.lock);
    free(log);
}

static void succeeded(void *library_success)
{
    const struct library_success *success = library_success;
    pthread_mutex_lock(&failures.lock);
    for (struct failure *each = failures.list; each < failures.list + failures.count; each++) {
        if (each->library == success->library && each->step == success->step &&
            !each->status.recovered) {
            each->status.recovered = true;
            update(each);
        }
    }
    pthread_mutex_unlock(&failures.lock);
}

static void driver_returned(void *driver_result)
{
    const struct driver_result *told = driver_result;
    const struct call *call = told->call;
    int result = told->result;
    if (!thread_current())
        return;
    if (call->entry == API_cuInit)
        process_note_driver();
    if (told->runtime && result == CUDA_SUCCESS)
        static_runtime_started(told->runtime);
    if (result == CUDA_ERROR_STUB_LIBRARY || result == CUDA_ERROR_NO_DEVICE ||
        result == CUDA_ERROR_INVALID_DEVICE || result == CUDA_ERROR_SYSTEM_DRIVER_MISMATCH ||
        result == CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE)
        machine_describe();
    else
        jit_returned(call, result);
}

static void newer_client(void *data)
{
    struct newer_client *client = data;
    if (!attach())
        return;
    machine_describe();
    client->event.stack = stack_of(client->call->caller, client->call->args);
    emit_newer_client(&client->event);
}

static void runtime_entered(void *runtime_result)
{
    if (attach())
        runtime_hook_entered(runtime_result);
}

static void runtime_returned(void *runtime_result)
{
    if (attach())
        runtime_hook_returned(runtime_result);
}

static void math_returned(void *math_result)
{
    if (attach())
        math_hook_returned(math_result);
}

static void stub_seen(void *unused)
{
    (void)unused;
    attach();
}

const struct hook_recorder cutrace_hook_recorder = {failed,       succeeded,       driver_returned,
                                                    newer_client, runtime_entered, runtime_returned,
                                                    stub_seen,    math_returned};
