/* An access to memory that is not there, or is protected: whose memory it was, and what went wrong.
 */
#include <inttypes.h>
#include <string.h>

#include "analyzer/rules/faults/cause/cause.h"
#include "analyzer/rules/faults/cause/origin.h"
#include "analyzer/rules/faults/dropped_tensor.h"
#include "common/text.h"

/* Below this share of the weight, the likeliest origin is not worth naming. */
#define SHARE_TO_NAME 0.55
/* And from this one, it is not worth a second run. */
#define SHARE_TO_SETTLE 0.9

struct access {
    struct finding *finding;
    const struct origin *origin;
    const struct pointer *pointer;
    uint64_t page;
    const char *name; /* of the pointer, or NULL if it is no argument */
};

static const char *buffer_text(const struct access *access)
{
    return finding_keep(access->finding, pointer_describe_buffer(access->pointer));
}

static const char *allocated_at(const struct access *access)
{
    const char *place = finding_place(access->finding, access->pointer->allocation_stack);
    return *place ? arena_printf(access->finding->arena, " %s%s",
                                 access->pointer->tensor ? "made" : "allocated", place)
                  : "";
}

/* Without a kernel's types, a null pointer looks like the number. */
static const struct argument *find_zero(const struct culprit *culprit)
{
    FOR_EACH (const struct argument, argument, culprit->arguments)
        if (!argument->parameter.type && argument->parameter.size == sizeof(uint64_t) &&
            strcmp(argument->value, "0") == 0)
            return argument;
    return NULL;
}

static const char *host_place(const struct event_snapshot_buffer *buffer)
{
    return strcmp(buffer->name, "[stack]") == 0  ? "the host's stack"
           : strcmp(buffer->name, "[heap]") == 0 ? "the host's heap"
                                                 : "host memory";
}

static const char *target_text(const struct access *access)
{
    const struct pointer *pointer = access->pointer;
    switch (pointer->target) {
    case TARGET_NULL:
        return "an address near null";
    case TARGET_FREED:
    case TARGET_FREED_EARLY:
        return pointer->tensor ? "a dropped tensor" : "freed memory";
    case TARGET_HOST:
        return pointer->buffer ? host_place(pointer->buffer) : "host memory";
    case TARGET_OTHER_GPU:
        return "another GPU's memory";
    case TARGET_BUFFER:
        return access->finding->fault->kind == FAULT_PROTECTION ? "read-only memory"
                                                                : "memory that it has no access to";
    default:
        return "unmapped memory";
    }
}

static const char *help_for_target(const struct access *access)
{
    const struct pointer *pointer = access->pointer;
    switch (pointer->target) {
    case TARGET_NULL:
        return "set the pointer before the launch, or have the kernel test it";
    case TARGET_FREED:
        if (pointer->tensor)
            return dropped_tensor_help(pointer);
        return "keep the memory until the last kernel that uses it has been launched";
    case TARGET_HOST:
        return "pass device memory (cudaMalloc) or pinned memory (cudaMallocHost); a library that "
               "takes a scalar's address may be in device pointer mode";
    case TARGET_OTHER_GPU:
        return "launch on the GPU that holds the memory, or call cudaDeviceEnablePeerAccess";
    case TARGET_BUFFER:
        return pointer->buffer && pointer->buffer->kind == BUFFER_MAPPED
                   ? "give this GPU that access with cuMemSetAccess"
                   : "allocate or register the memory for that access";
    case TARGET_NOWHERE:
        return "check that the pointer was set, and that the arguments match the kernel's";
    default:
        return NULL;
    }
}

/* The notes on an argument that is a bad pointer come with the other evidence. */
static const char *explain_bad_pointer(const struct access *access)
{
    struct finding *finding = access->finding;
    const struct pointer *pointer = access->pointer;
    const char *verb = access_transitive_verb(finding->fault->access);
    if (!access->name && pointer->tensor)
        dropped_tensor_describe(finding, "the address lies in", pointer);
    else if (!access->name && pointer->buffer && pointer->buffer->freed)
        finding_note(finding, "the address lies in %s%s %s freed%s", buffer_text(access),
                     allocated_at(access), *allocated_at(access) ? "and" : "that was",
                     finding_place(finding, pointer->free_stack));
    else if (pointer->target == TARGET_BUFFER)
        finding_note(finding, "the address lies in %s%s", buffer_text(access),
                     allocated_at(access));
    if (!finding->help->len && help_for_target(access))
        finding_help(finding, "%s", help_for_target(access));
    return arena_printf(finding->arena, "%s %s%s%s", verb, target_text(access),
                        access->name ? " through " : "", access->name ? access->name : "");
}

static const char *number_text(struct arena *arena, const struct argument *number)
{
    int64_t value = 0;
    argument_as_integer(number, &value);
    return arena_printf(arena, "%s (%" PRId64 ")", number->label, value);
}

static uint64_t elements_that_fit(const struct access *access)
{
    const struct event_snapshot_buffer *buffer = access->pointer->buffer;
    return (buffer->address + buffer->size - access->pointer->address) / access->origin->element;
}

static void explain_count(const struct access *access)
{
    struct finding *finding = access->finding;
    const struct origin *origin = access->origin;
    const char *count = number_text(finding->arena, origin->number);
    if (origin->factor)
        count = arena_printf(finding->arena, "%s times %s", count,
                             number_text(finding->arena, origin->factor));
    finding_note(finding, "probably the cause: %s is more than the %" PRIu64 " elements that fit",
                 count, elements_that_fit(access));
    /* The classic: malloc(n) for malloc(n * sizeof(float)). */
    if (origin->count == access->pointer->buffer->size && origin->element > 1)
        finding_help(
            finding,
            "the buffer has that many bytes: pass the count in elements, or allocate %" PRIu64
            " bytes",
            origin->count * origin->element);
    else
        finding_help(finding, "allocate %" PRIu64 " bytes for %s, or pass the count that it has",
                     origin->count * origin->element, access->name);
}

static void explain_mistake(const struct access *access)
{
    struct finding *finding = access->finding;
    const struct origin *origin = access->origin;
    switch (origin->mistake) {
    case MISTAKE_INDEX:
        finding_note(finding, "%s, as an index, gives that address; %" PRIu64 " elements fit",
                     number_text(finding->arena, origin->number), elements_that_fit(access));
        finding_help(finding, "check how the caller computes %s", origin->number->label);
        break;
    case MISTAKE_COUNT:
        explain_count(access);
        break;
    case MISTAKE_THREADS:
        finding_note(finding,
                     "probably the cause: the launch has %" PRIu64 " threads, and %" PRIu64
                     " elements fit",
                     origin->count, elements_that_fit(access));
        finding_help(finding, "have the threads past the last element return, or launch fewer");
        break;
    case MISTAKE_WRAP:
        finding_note(finding,
                     "%s has more than 2^31 %s, and the address fits an offset that wrapped in 32 "
                     "bits",
                     access->name, origin->element > 1 ? "elements" : "bytes");
        finding_help(finding, "compute the offset in 64 bits");
        break;
    case MISTAKE_UNSIGNED:
        finding_note(finding, "the address fits a negative index that was taken as an unsigned "
                              "32-bit one");
        finding_help(finding, "test the index before subtracting from it, or make it signed");
        break;
    case MISTAKE_EXTREME:
        finding_note(finding, "the offset is just under a large power of two, which fits an index "
                              "of INT_MAX, or of -1 taken as unsigned");
        finding_help(finding, "look for padding or \"none\" values among the indexes, and have the "
                              "kernel skip them");
        break;
    default:
        finding_help(finding,
                     "keep the index %s: test it in the kernel, or check the data and "
                     "sizes that it comes from",
                     access->page < access->pointer->buffer->address ? "from going negative"
                                                                     : "below the buffer's size");
    }
}

static const char *explain_overrun(const struct access *access)
{
    struct finding *finding = access->finding;
    const struct pointer *pointer = access->pointer;
    bool before = access->page < pointer->buffer->address;
    uint64_t distance = distance_from_buffer(access->page, pointer->buffer);
    const char *whose = access->name;
    if (!whose)
        whose = arena_printf(finding->arena, "%s%s", buffer_text(access), allocated_at(access));
    else if (pointer->is_block && before) /* an array in a block starts at its pointer */
        distance += pointer->address - pointer->buffer->address;
    else if (pointer->is_block)
        whose = arena_printf(finding->arena, "the pool block that holds %s", whose);
    else if (pointer->address != pointer->buffer->address)
        whose = arena_printf(finding->arena, "the %s of %s", pointer->tensor ? "storage" : "buffer",
                             whose);
    if (access->name)
        finding_note(finding, "%s points %s %s%s", access->name,
                     pointer->address == pointer->buffer->address ? "to" : "into",
                     buffer_text(access), allocated_at(access));
    explain_mistake(access);
    return arena_printf(finding->arena, "%s %s %s %s", access_verb(finding->fault->access),
                        distance < FAULT_PAGE_SIZE ? "just" : finding_size(finding, distance),
                        before ? "before the start of" : "past the end of", whose);
}

/* Whether the address shows the pointer to be bad, whichever pointer the kernel meant to follow. */
static bool is_plain_to_see(const struct access *access)
{
    const struct pointer *pointer = access->pointer;
    if (access->origin->mistake != MISTAKE_POINTER || pointer->target == TARGET_UNKNOWN)
        return false;
    if (!access->name) /* then the title says only where the address lies */
        return true;
    return pointer->address - access->page < FAULT_PAGE_SIZE && pointer->target != TARGET_NULL;
}

static const char *const mistake_names[] = {[MISTAKE_POINTER] = "bad-pointer",
                                            [MISTAKE_OFFSET] = "out-of-bounds",
                                            [MISTAKE_INDEX] = "index",
                                            [MISTAKE_COUNT] = "count",
                                            [MISTAKE_THREADS] = "threads",
                                            [MISTAKE_WRAP] = "wrapped-offset",
                                            [MISTAKE_UNSIGNED] = "negative-index",
                                            [MISTAKE_EXTREME] = "extreme-index"};

struct explanation explain_bad_address(struct finding *finding, const struct snapshot *snapshot,
                                       struct culprit *culprit)
{
    struct fault *fault = finding->fault;
    struct explanation explanation = {.is_open = true};
    explanation.plainly = explanation.what =
        arena_printf(finding->arena, "%s %s memory", access_transitive_verb(fault->access),
                     fault->kind == FAULT_PROTECTION ? "protected" : "unmapped");
    if (!fault->has_address)
        return explanation;
    explanation.plainly = explanation.what =
        arena_printf(finding->arena, "%s near %#" PRIx64, explanation.what, fault->address);
    struct origins origins =
        culprit ? origins_weigh(finding, snapshot, culprit) : (struct origins){0};
    const struct origin *origin = &origins.best;
    if (!origin->pointer || origin->weight < SHARE_TO_NAME * origins.total)
        return explanation;

    struct access access = {
        finding, origin, origin->pointer, page_of(fault->address),
        origin->argument ? pointer_label(finding->arena, origin->argument, origin->pointer) : NULL};
    fault->argument = origin->argument;
    fault->pointer = origin->pointer;
    fault->cause = mistake_names[origin->mistake];
    explanation.what = origin->mistake == MISTAKE_POINTER ? explain_bad_pointer(&access)
                                                          : explain_overrun(&access);
    const struct argument *zero =
        origin->pointer->target == TARGET_NULL ? find_zero(culprit) : NULL;
    if (!access.name && zero)
        finding_note(finding, "%s is 0, and may be that pointer", zero->label);
    else if (!access.name && culprit->arguments->len)
        finding_note(finding, "no argument points there, so the kernel may have read that pointer "
                              "from memory");
    explanation.is_guess = (snapshot->access && snapshot->access->several) ||
                           (origins.has_rival && !is_plain_to_see(&access));
    explanation.is_open = origin->mistake == MISTAKE_OFFSET &&
                          (!access.name || origin->weight < SHARE_TO_SETTLE * origins.total);
    return explanation;
}
