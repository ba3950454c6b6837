/*
 * An error waits in one list for each way in which a later success could resemble it, and leaves a
 * list when such a success comes. A success therefore looks up a few lists, which are nearly always
 * empty, however many errors there have been.
 */
#include "preload/recorder/faults/retries.h"

#include <stdlib.h>

#include "preload/recorder/faults/sticky_error.h"
#include "preload/recorder/libraries/cupti.h"
#include "preload/recorder/map.h"
#include "preload/recorder/resources/resources.h"

#define KNOWN_SUCCESSES 4096

enum family { FAMILY_LAUNCH = ENTRY_COUNT, FAMILY_LOAD, FAMILY_ALLOC, FAMILY_END };
_Static_assert(FAMILY_END <= FIRST_RUNTIME_ENTRY, "every other entry is a family of its own");
#define FAMILY_COUNT (MATH_ENTRY + 1)

struct failed_families {
    uint64_t failures[FAMILY_COUNT];
    uint64_t known[KNOWN_SUCCESSES]; /* see success_key() */
};

static PER_PROCESS struct {
    struct failed_families *families; /* NULL until something has failed */
    struct map lists;                 /* the first error of each, by list_key() */
    struct map with_target;    /* the list_key() of each kernel and stack that failed with one */
    struct error *allocations; /* the list for LIKE_SIZE */
    uint64_t smallest_allocation;
} waiting;

HOT unsigned family_of(const struct record *record)
{
    enum api_role role = record->api ? record->api->role : ROLE_OTHER;
    return api_role_launches(role)    ? FAMILY_LAUNCH
           : api_role_loads(role)     ? FAMILY_LOAD
           : api_role_allocates(role) ? FAMILY_ALLOC
                                      : record->entry;
}

uint64_t kernel_hash(const struct record *record)
{
    return record->kernel ? record->kernel->name_hash : hash_text(0, record->name);
}

struct traits traits_of(const struct record *record)
{
    struct traits traits = {family_of(record), record->stack, .kernel = kernel_hash(record)};
    if (traits.family == FAMILY_LAUNCH) {
        traits.target = arguments_hash_addresses(record);
    } else if (traits.family == FAMILY_ALLOC) {
        traits.target = record->args[0];
        traits.size = buffer_size_asked(record);
    }
    return traits;
}

HOT bool errors_await_retry(unsigned entry)
{
    const struct failed_families *families = LOAD(waiting.families);
    return families && LOAD(families->failures[entry]);
}

static unsigned likeness_of(const struct traits *failure, const struct traits *success)
{
    return (failure->kernel && failure->kernel == success->kernel ? SAME_KERNEL : 0) |
           (failure->stack && failure->stack == success->stack ? SAME_STACK : 0) |
           (failure->target && failure->target == success->target ? SAME_TARGET : 0) |
           (failure->size && success->size >= failure->size / 4 ? LIKE_SIZE : 0);
}

/*
 * 0 if there is no such list. The same target alone has none, since it means something only in the
 * first success after the error, which the list for no likeness at all catches.
 */
static uint64_t list_key(const struct traits *traits, unsigned likeness)
{
    if (likeness == SAME_TARGET || (likeness_of(traits, traits) & likeness) != likeness)
        return 0;
    uint64_t key = hash_mix(hash_mix(likeness + 1, 0), traits->family);
    key = hash_mix(key, likeness & SAME_KERNEL ? traits->kernel : 0);
    key = hash_mix(key, likeness & SAME_STACK ? traits->stack : 0);
    return hash_mix(key, likeness & SAME_TARGET ? traits->target : 0) | 1;
}

static uint64_t success_key(const struct traits *success)
{
    uint64_t key = hash_mix(LOAD(waiting.families->failures[success->family]), 0);
    key = hash_mix(key, (uint64_t)success->family << 32 | success->stack);
    return hash_mix(hash_mix(hash_mix(key, success->kernel), success->target), success->size) | 1;
}

static uint64_t *known_slot(uint64_t key)
{
    return &waiting.families->known[(key >> 32) % KNOWN_SUCCESSES];
}

/* Stands for every launch of a kernel from one place, whatever its arguments. */
static uint64_t site_key(uint64_t kernel, uint32_t stack)
{
    return hash_mix(kernel, LOAD(waiting.families->failures[FAMILY_LAUNCH]) << 32 | stack) | 1;
}

HOT bool retries_concern(const struct record *success)
{
    if (!LOAD(waiting.families))
        return false;
    unsigned family = family_of(success);
    if (!LOAD(waiting.families->failures[family]))
        return false;
    if (family != FAMILY_LAUNCH || !success->kernel)
        return true;
    uint64_t key = site_key(success->kernel->name_hash, success->stack);
    return LOAD(*known_slot(key)) != key;
}

bool retries_know(const struct traits *success)
{
    uint64_t key = success_key(success);
    return LOAD(*known_slot(key)) == key;
}

static void await_like_size(struct error *error)
{
    if (!waiting.allocations || error->traits.size < waiting.smallest_allocation)
        waiting.smallest_allocation = error->traits.size;
    error->next_waiting[LIKE_SIZE] = waiting.allocations;
    waiting.allocations = error;
    error->lists |= 1U << LIKE_SIZE;
}

/* If memory runs out the error is never seen to be retried, which hides nothing. */
void retries_await(struct error *error)
{
    if (!waiting.families)
        STORE(waiting.families, calloc(1, sizeof *waiting.families));
    if (!waiting.families)
        return;
    error->test = LOAD(page->tests.count);
    for (unsigned likeness = 0; likeness < LIKE_SIZE; likeness++) {
        uint64_t key = error->lists & 1U << likeness ? 0 : list_key(&error->traits, likeness);
        if (!key)
            continue;
        error->next_waiting[likeness] = map_get(&waiting.lists, key);
        if (map_put(&waiting.lists, key, error))
            error->lists |= 1U << likeness;
    }
    if (error->traits.target) {
        map_put(&waiting.with_target, list_key(&error->traits, SAME_KERNEL), error);
        map_put(&waiting.with_target, list_key(&error->traits, SAME_STACK), error);
    }
    if (error->traits.size && !(error->lists & 1U << LIKE_SIZE))
        await_like_size(error);
    ADD(waiting.families->failures[error->traits.family], 1);
}

static unsigned likeness_in(const struct event_retry *retry)
{
    return retry->like_size * LIKE_SIZE + retry->same_target * SAME_TARGET +
           retry->same_stack * SAME_STACK + retry->same_kernel * SAME_KERNEL;
}

static void note(struct error *error, const struct traits *success)
{
    /* A later test may use the same kernel and addresses, but not for the work that was lost. */
    const struct traits unrelated = {.family = FAMILY_LAUNCH};
    if (success->family == FAMILY_LAUNCH && error->test && error->test != LOAD(page->tests.count))
        success = &unrelated;
    unsigned likeness = likeness_of(&error->traits, success);
    if (error->count == error->retry.count && likeness <= likeness_in(&error->retry))
        return;
    if (likeness & SAME_STACK && stack_is_shortened(success->stack))
        report_full_table("call stacks");
    error->retry = (struct event_retry){
        .error = error->id,
        .count = error->count,
        .same_stack = !!(likeness & SAME_STACK),
        .same_kernel = !!(likeness & SAME_KERNEL),
        .like_size = !!(likeness & LIKE_SIZE),
        .stack = success->stack,
        .same_target = !!(likeness & SAME_TARGET),
        .compared = success->target && error->traits.target,
        .launches = LOAD(page->header.launches),
    };
    if (++error->retries <= PROMPT_RETRIES)
        emit_retry(&error->retry);
}

static void note_like_size(const struct traits *success)
{
    struct error *error = waiting.allocations, *next;
    if (!error || success->size < waiting.smallest_allocation / 4)
        return;
    for (waiting.allocations = NULL; error; error = next) {
        next = error->next_waiting[LIKE_SIZE];
        error->lists &= ~(1U << LIKE_SIZE);
        if (likeness_of(&error->traits, success) & LIKE_SIZE)
            note(error, success);
        else
            await_like_size(error);
    }
}

void retries_note(const struct traits *success)
{
    for (unsigned likeness = 0; likeness < LIKE_SIZE; likeness++) {
        uint64_t key = list_key(success, likeness);
        for (struct error *error = key ? map_remove(&waiting.lists, key) : NULL; error;
             error = error->next_waiting[likeness]) {
            error->lists &= ~(1U << likeness);
            note(error, success);
        }
    }
    if (success->family == FAMILY_ALLOC)
        note_like_size(success);
    bool any_target = success->family == FAMILY_LAUNCH && success->kernel &&
                      !map_get(&waiting.with_target, list_key(success, SAME_KERNEL)) &&
                      !map_get(&waiting.with_target, list_key(success, SAME_STACK));
    uint64_t key = any_target ? site_key(success->kernel, success->stack) : success_key(success);
    STORE(*known_slot(key), key);
}
