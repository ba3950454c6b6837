/* Failing calls: each distinct one is written once and then counted. */
#include <stdlib.h>

#include "preload/recorder/faults/refused_arguments.h"
#include "preload/recorder/faults/sticky_error.h"
#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/libraries/cupti.h"
#include "preload/recorder/map.h"
#include "preload/recorder/resources/resources.h"
#include "preload/recorder/test_runners/current_test.h"

/* Past this, errors are told apart only by call and code, so that a new kind still finds room. */
#define DETAILED_ERRORS (PAGE_ERRORS - 512)
#define PROMPT_RETRIES 16

enum family { FAMILY_LAUNCH = ENTRY_COUNT, FAMILY_LOAD, FAMILY_ALLOC, FAMILY_END };
_Static_assert(FAMILY_END <= FIRST_RUNTIME_ENTRY, "every other entry is a family of its own");
#define FAMILY_COUNT (CUPTI_ENTRY + 1)

struct error {
    struct error *next_in_family;
    uint32_t id, stack;
    uint64_t kernel; /* a hash of its name */
    uint64_t target; /* see target_of() */
    uint64_t size;   /* of an allocation */
    struct event_retry retry;
    uint32_t retries;
};

static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct map by_key;
    struct error **families; /* those that a later call can put right */
} errors;

static unsigned family_of(const struct record *record)
{
    enum api_role role = record->api ? record->api->role : ROLE_OTHER;
    if (role >= ROLE_LAUNCH && role <= ROLE_LAUNCH_OLD)
        return FAMILY_LAUNCH;
    if (role >= ROLE_LOAD_FILE && role <= ROLE_KERNEL_FUNCTION && role != ROLE_UNLOAD)
        return FAMILY_LOAD;
    if (role >= ROLE_ALLOC && role <= ROLE_MEM_CREATE && role != ROLE_HOST_REGISTER)
        return FAMILY_ALLOC;
    return record->entry;
}

static uint64_t kernel_hash(const struct record *record)
{
    return record->kernel ? record->kernel->name_hash : hash_text(0, record->name);
}

/* What a call was to write to, or 0 if that is not known. */
static uint64_t target_of(const struct record *record)
{
    if (family_of(record) == FAMILY_ALLOC)
        return record->args[0];
    return family_of(record) == FAMILY_LAUNCH ? arguments_hash_addresses(record) : 0;
}

static struct error *add(uint64_t key, const struct record *record)
{
    struct error *error = errors.by_key.count + 1 < PAGE_ERRORS ? calloc(1, sizeof *error) : NULL;
    if (!error || !map_put(&errors.by_key, key, error)) {
        free(error);
        return NULL;
    }
    error->id = error->retry.error = (uint32_t)errors.by_key.count;
    error->stack = record->stack;
    error->kernel = kernel_hash(record);
    error->target = api_error_is_sticky(record->result) ? 0 : target_of(record);
    error->size = family_of(record) == FAMILY_ALLOC ? buffer_size_asked(record) : 0;
    if (api_error_is_sticky(record->result))
        return error;
    if (!errors.families)
        STORE(errors.families, calloc(FAMILY_COUNT, sizeof(void *)));
    if (errors.families) {
        error->next_in_family = errors.families[family_of(record)];
        STORE(errors.families[family_of(record)], error);
    }
    return error;
}

/* Returns its id, or 0 if there is no room. */
static uint32_t count(const struct record *record, uint32_t after_snapshot, bool *is_new)
{
    uint64_t kind =
        hash_mix(hash_mix(hash_mix(1, record->entry), (uint64_t)record->result), after_snapshot);
    uint64_t key = hash_mix(hash_mix(kind, record->stack), kernel_hash(record) + record->image);
    pthread_mutex_lock(&errors.lock);
    struct error *error = map_get(&errors.by_key, key);
    if (!error && errors.by_key.count >= DETAILED_ERRORS)
        error = map_get(&errors.by_key, key = kind);
    *is_new = !error;
    if (!error)
        error = add(key, record);
    if (error)
        page->error_counts[error->id]++;
    pthread_mutex_unlock(&errors.lock);
    if (!error)
        preload->report_gap("more kinds of failing call than cutrace can list", NULL);
    else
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

static void describe_memory(const struct record *record, uint32_t error, int device)
{
    size_t available = 0, total = 0;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    DRIVER(cuThreadExchangeStreamCaptureMode, &mode);
    if (device >= 0)
        DRIVER(cuMemGetInfo_v2, &available, &total);
    DRIVER(cuThreadExchangeStreamCaptureMode, &mode);
    EMIT(error_memory, .error = error, .free = available, .total = total,
         .asked = family_of(record) == FAMILY_ALLOC ? buffer_size_asked(record) : 0,
         .held = device >= 0 ? buffers_held(device) : 0);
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
    else if (code == CUDA_ERROR_OUT_OF_MEMORY)
        describe_memory(record, id, device);
    else if (family_of(record) == FAMILY_LAUNCH && !api_error_is_sticky(code))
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
    if (sticky) {
        failure_noticed(SNAPSHOT_ERROR, record->result, record->context, record, id);
        failure_unlock();
    }
}

uint32_t error_count_if_new(const struct record *record)
{
    bool is_new;
    uint32_t id = count(record, LOAD(page->header.failed), &is_new);
    return is_new ? id : 0;
}

static unsigned closeness(const struct event_retry *retry)
{
    return retry->like_size * 8 + retry->same_target * 4 + retry->same_stack * 2 +
           retry->same_kernel;
}

static void note_retry(struct error *error, const struct record *record, uint64_t target)
{
    struct event_retry retry = {
        .error = error->id,
        .count = page->error_counts[error->id],
        .same_stack = error->stack && error->stack == record->stack,
        .same_kernel = error->kernel && error->kernel == kernel_hash(record),
        .like_size = error->size && buffer_size_asked(record) >= error->size / 4,
        .stack = record->stack,
        .same_target = target && target == error->target,
        .compared = target && error->target,
        .launches = LOAD(page->header.launches),
    };
    if (retry.count == error->retry.count && closeness(&retry) <= closeness(&error->retry))
        return;
    error->retry = retry;
    /* An error that comes and goes for days must not fill the state channel. */
    if (++error->retries <= PROMPT_RETRIES)
        emit_retry(&retry);
}

bool errors_await_retry(unsigned entry)
{
    struct error **families = LOAD(errors.families);
    return families && LOAD(families[entry]);
}

HOT void errors_note_success(struct record *record)
{
    unsigned family = family_of(record);
    if (!errors_await_retry(family))
        return;
    if (family == FAMILY_LOAD || family == FAMILY_ALLOC)
        record_stack(record);
    uint64_t target = target_of(record);
    pthread_mutex_lock(&errors.lock);
    for (struct error *error = errors.families[family]; error; error = error->next_in_family)
        note_retry(error, record, target);
    pthread_mutex_unlock(&errors.lock);
}

void errors_emit_totals(void)
{
    const struct error *error;
    pthread_mutex_lock(&errors.lock);
    for (size_t cursor = 0; (error = map_next(&errors.by_key, &cursor));) {
        if (page->error_counts[error->id] > 1)
            EMIT(error_count, .error = error->id, .count = page->error_counts[error->id]);
        if (error->retries > PROMPT_RETRIES)
            emit_retry(&error->retry);
    }
    pthread_mutex_unlock(&errors.lock);
}
