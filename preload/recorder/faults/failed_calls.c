/* Failing calls: each distinct one is written once and then counted. */
#include <stdlib.h>

#include "preload/recorder/faults/refused_arguments.h"
#include "preload/recorder/faults/retries.h"
#include "preload/recorder/faults/sticky_error.h"
#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/libraries/cupti.h"
#include "preload/recorder/map.h"
#include "preload/recorder/memory/memory.h"
#include "preload/recorder/python/python.h"
#include "preload/recorder/resources/resources.h"
#include "preload/recorder/test_runners/current_test.h"

/* Past the first, errors are told apart only by call and code, so a new kind still finds room. */
#define DETAILED_ERRORS 32768
#define ERRORS_MAX (DETAILED_ERRORS + 512)
_Static_assert(ERRORS_MAX + TEST_LIBRARY_ERRORS < ERROR_IDS, "the tests' table is indexed by id");

static PER_PROCESS struct {
    pthread_mutex_t lock; /* also guards retries.c, and every thread's list of open errors */
    struct map by_key;
} errors;

/* Failures of other libraries have the ids from TEST_LIBRARY_ERRORS to twice that. */
static uint32_t next_id(void)
{
    uint32_t id = (uint32_t)errors.by_key.count + 1;
    return id < TEST_LIBRARY_ERRORS ? id : id + TEST_LIBRARY_ERRORS;
}

static struct error *add(uint64_t key, uint64_t exact_key, const struct record *record)
{
    uint32_t id = next_id();
    struct error *error = errors.by_key.count < ERRORS_MAX ? calloc(1, sizeof *error) : NULL;
    if (!error || !map_put(&errors.by_key, key, error)) {
        free(error);
        return NULL;
    }
    error->id = id;
    error->exact_key = exact_key;
    error->entry = record->entry;
    if (!api_error_is_sticky(record->result))
        error->traits = traits_of(record);
    return error;
}

/* ---- Whether the thread went on. An error is open until it has. ---- */

static void close_error(struct error *error)
{
    if (error->next_open)
        error->next_open->open_from = error->open_from;
    STORE(*error->open_from, error->next_open);
    error->open_from = NULL;
}

static void open_error(struct error *error, struct thread *thread)
{
    if (error->open_from)
        close_error(error);
    if (!thread->open_errors)
        thread->exception_at_error = python_handled_exception();
    error->open_from = &thread->open_errors;
    error->next_open = thread->open_errors;
    if (error->next_open)
        error->next_open->open_from = &error->next_open;
    STORE(thread->open_errors, error);
    error->open_in = thread;
    error->successes_before = error->entry < ENTRY_COUNT ? thread->counts[error->entry] : 0;
}

static void pass(struct error *error, const char *call)
{
    close_error(error);
    error->passed = (struct event_error_passed){
        .error = error->id,
        .count = error->count,
        .call = call,
        .launches = LOAD(page->header.launches),
    };
    if (++error->passes <= PROMPT_PASSES)
        emit_error_passed(&error->passed);
}

static bool shows_going_on(const struct api *api)
{
    return api && api->role != ROLE_GETTER && api->role != ROLE_PROC_ADDRESS &&
           api->role != ROLE_EVENT_RECORD && api->role != ROLE_WAIT_EVENT &&
           !api_role_syncs(api->role) && !(api->flags & API_RELEASES) && !threads_exiting();
}

/* A query that succeeds never reaches the recorder, and shows only in its thread's count. */
static void pass_if_asked_again(struct error *error)
{
    if (error->open_from && error->entry < ENTRY_COUNT &&
        entry_api(preload, error->entry)->role == ROLE_GETTER &&
        LOAD(error->open_in->counts[error->entry]) > error->successes_before)
        pass(error, entry_api(preload, error->entry)->name);
}

void errors_thread_ending(struct thread *thread)
{
    pthread_mutex_lock(&errors.lock);
    for (struct error *error; (error = thread->open_errors);) {
        pass_if_asked_again(error);
        if (error->open_from)
            close_error(error);
    }
    pthread_mutex_unlock(&errors.lock);
}

/* ---- Counting ---- */

static void emit_total(const struct error *error)
{
    EMIT(error_count, .error = error->id, .count = error->count, .last_time = error->last_time);
}

/* Without a count in the page, a kill must not leave an error looking retried or passed. */
static bool outdates_record(const struct error *error)
{
    return (error->retry.count == error->count - 1 && error->retries <= PROMPT_RETRIES) ||
           (error->passed.count == error->count - 1 && error->passes <= PROMPT_PASSES);
}

static void count_once_more(struct error *error, const struct record *record)
{
    error->count++;
    error->last_time = now();
    /* Only the counts of the driver's errors are read from the page. */
    if (error->id < PAGE_ERRORS && error->entry < ENTRY_COUNT)
        page->error_counts[error->id] = error->count;
    else if (error->count > 1 && outdates_record(error))
        emit_total(error);
    if (api_error_is_sticky(record->result))
        return;
    retries_await(error);
    if (thread_current())
        open_error(error, thread_current());
}

/* Returns its id, or 0 if there is no room. */
static uint32_t count(const struct record *record, uint32_t after_snapshot, bool *is_new)
{
    uint64_t kind =
        hash_mix(hash_mix(hash_mix(1, record->entry), (uint64_t)record->result), after_snapshot);
    uint64_t key = hash_mix(hash_mix(kind, record->stack), kernel_hash(record) + record->image);
    pthread_mutex_lock(&errors.lock);
    struct error *error = map_get(&errors.by_key, key);
    bool detailed = errors.by_key.count < DETAILED_ERRORS;
    if (!error && !detailed)
        error = map_get(&errors.by_key, kind);
    *is_new = !error;
    if (!error)
        error = add(detailed ? key : kind, key, record);
    if (error)
        count_once_more(error, record);
    pthread_mutex_unlock(&errors.lock);
    if (!error || error->exact_key != key)
        report_full_table("kinds of failing call");
    if (error)
        tests_count_error(error->id, record->result);
    return error ? error->id : 0;
}

static void describe_launch(const struct record *record, uint32_t error)
{
#define ATTRIBUTE(name) kernel_attribute(record->launch.function, CU_FUNC_ATTRIBUTE_##name)
    EMIT(error_launch, .error = error, GEOMETRY_OF(&record->op),
         .max_threads = ATTRIBUTE(MAX_THREADS_PER_BLOCK), .registers = ATTRIBUTE(NUM_REGS),
         .static_shared = ATTRIBUTE(SHARED_SIZE_BYTES),
         .max_dynamic_shared = ATTRIBUTE(MAX_DYNAMIC_SHARED_SIZE_BYTES));
}

static void describe(const struct record *record, uint32_t id, uint32_t after_snapshot)
{
    const struct thread *thread = thread_current();
    int code = record->result, device = record->context ? record->context->device : -1;
    char range[RANGE_TEXT_SIZE];
    contexts_describe_late();
    kernel_describe_late(record->kernel);
    EMIT(error, .id = id, .call = record->api->name, .code = code,
         .args = {record->args, record->api->param_count}, .stack = record->stack,
         .context = record->context ? record->context->id : 0, .device = device,
         .kernel = record->kernel ? record->kernel->id : 0, .image = record->image,
         .name = record->name, .log = thread->log_size ? thread->log : "",
         .after_snapshot = after_snapshot, .launches = LOAD(page->header.launches),
         .exiting = threads_exiting(), .runtime_call = runtime_call_of(thread),
         .range = range_describe(range_current(), range));
    refused_arguments_describe(record, id);
    if (code >= CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED &&
        code <= CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD)
        capture_describe(record, id);
    else if (api_role_launches(record->api->role) && !api_error_is_sticky(code) &&
             code != CUDA_ERROR_OUT_OF_MEMORY)
        describe_launch(record, id);
}

/* Codes after which the driver has nothing more to say, and would only log being asked. */
static bool driver_is_down(int code)
{
    return code == CUDA_ERROR_NOT_INITIALIZED || code == CUDA_ERROR_DEINITIALIZED;
}

COLD void error_returned(struct record *record)
{
    record_stack(record);
    if (!record->context && contexts_first() && !driver_is_down(record->result))
        record->context = context_current();
    bool sticky = api_error_is_sticky(record->result), is_new;
    /* So that threads which get the same fault at once agree on which of them was first. */
    if (sticky)
        failure_lock();
    uint32_t after_snapshot = LOAD(page->header.failed);
    uint32_t id = count(record, after_snapshot, &is_new);
    thread_current()->runtime.last_error = id;
    if (id && is_new)
        describe(record, id, after_snapshot);
    if (id && record->result == CUDA_ERROR_OUT_OF_MEMORY)
        shortage_in_driver(record, id, is_new);
    if (sticky) {
        failure_noticed(SNAPSHOT_ERROR, record->result, record->context, record, id);
        failure_unlock();
    }
}

uint32_t error_count(const struct record *record, bool *is_new)
{
    return count(record, LOAD(page->header.failed), is_new);
}

uint32_t error_count_if_new(const struct record *record)
{
    bool is_new;
    uint32_t id = error_count(record, &is_new);
    return is_new ? id : 0;
}

/* Work in an `except` or `finally` block may only be the clean-up before the program fails. */
static COLD bool handles_new_exception(const struct thread *thread)
{
    uint64_t exception = python_handled_exception();
    return exception && exception != thread->exception_at_error;
}

static COLD void pass_open_errors(struct thread *thread, const char *call)
{
    pthread_mutex_lock(&errors.lock);
    while (thread->open_errors)
        pass(thread->open_errors, call);
    pthread_mutex_unlock(&errors.lock);
}

static __attribute__((noinline)) void note_retry(struct record *record)
{
    if (record->api && (api_role_loads(record->api->role) || api_role_allocates(record->api->role)))
        record_stack(record);
    struct traits traits = traits_of(record);
    if (retries_know(&traits))
        return;
    pthread_mutex_lock(&errors.lock);
    retries_note(&traits);
    pthread_mutex_unlock(&errors.lock);
}

HOT void errors_note_success(struct record *record)
{
    struct thread *thread = thread_current();
    if (LOAD(thread->open_errors) && shows_going_on(record->api) && !handles_new_exception(thread))
        pass_open_errors(thread, record->api->name);
    if (retries_concern(record))
        note_retry(record);
}

void errors_emit_totals(void)
{
    struct error *error;
    pthread_mutex_lock(&errors.lock);
    for (size_t cursor = 0; (error = map_next(&errors.by_key, &cursor));) {
        pass_if_asked_again(error);
        if (error->count > 1)
            emit_total(error);
        if (error->retries > PROMPT_RETRIES)
            emit_retry(&error->retry);
        if (error->passes > PROMPT_PASSES)
            emit_error_passed(&error->passed);
    }
    pthread_mutex_unlock(&errors.lock);
    shortage_describe_last();
}
