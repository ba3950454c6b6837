#include "analyzer/rules/faults/argument_evidence.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/findings/fault.h"
#include "analyzer/model/arguments.h"
#include "analyzer/model/frames.h"
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/faults/dropped_tensor.h"
#include "common/text.h"
#include "format/cuda_codes.h"

enum {
    WORD = sizeof(uint64_t),
    ARGUMENT_NOTES_MAX = 3,
    /* A counter outgrows its earlier values by a bit at a time, and a wild index by many. */
    LEAP_BITS = 8,
    NEAR_END = 16, /* bytes: the widest single access */
};

/* A culprit, and what it is judged against. */
struct trial {
    struct finding *finding;
    const struct snapshot *snapshot;
    struct culprit *culprit;
    const char *whose; /* " of launch 7" where there are several */
};

static bool has_address(const struct finding *finding)
{
    return finding->fault && finding->fault->has_address;
}

static bool is_bad_access(int code)
{
    return code == ERROR_ILLEGAL_ADDRESS || code == ERROR_INVALID_ADDRESS_SPACE || code == 0;
}

static bool is_failed_allocation(const struct error *error)
{
    return api_role_allocates(call_role(error->event->call)) &&
           !api_error_is_sticky(error->event->code) && !error->event->after_snapshot;
}

/* A framework's allocator does that instead of handing out a null pointer. */
static bool raised_exception(const struct error *error)
{
    const struct frame *site = stack_site(process_stack(error->process, error->event->stack), NULL);
    return (!site || site->is_script) && process_caches_memory(error->process);
}

/* The last before `time` that was not made good: from its own place or, if not `closely`, any. */
static struct error *failed_allocation(const struct trial *trial, uint64_t time, bool closely)
{
    struct error *found = NULL;
    FOR_EACH (struct error, error, trial->snapshot->process->errors)
        if (error->time < time && is_failed_allocation(error) &&
            !error_was_retried(error, closely) && !raised_exception(error))
            found = error;
    return found;
}

/* A node had the same arguments in each finished replay of its graph's present contents. */
static bool replayed_well(const struct culprit *culprit)
{
    return culprit->graph && culprit->graph->good_replays;
}

static bool was_harmless_when_freed(const struct culprit *culprit, const struct argument *argument,
                                    const struct pointer *pointer)
{
    uint64_t freed = pointer->buffer->freed;
    return (pointer->novelty == NOVELTY_SAME && argument->last_good_time > freed) ||
           (replayed_well(culprit) && culprit->graph->last_good > freed);
}

static enum evidence weigh_freed(const struct trial *trial, const struct argument *argument,
                                 const struct pointer *pointer)
{
    const struct snapshot *snapshot = trial->snapshot;
    /* Freed memory can stay mapped for a while, so for a lone suspect it is still worth a note. */
    if (was_harmless_when_freed(trial->culprit, argument, pointer))
        return trial->finding->culprits->len == 1 ? EVIDENCE_WEAK : EVIDENCE_NONE;
    bool doubt = pointer->ends_live_buffer || (pointer->is_block && !pointer->typed) ||
                 (pointer->tensor && (!pointer->typed || !pointer->buffer->freed)) ||
                 !snapshot->end || snapshot->end->buffers_lost ||
                 (pointer->target == TARGET_FREED_EARLY && !pointer->buffer->free_stream);
    return doubt ? EVIDENCE_WEAK : EVIDENCE_STRONG;
}

static enum evidence weigh_null(const struct trial *trial, const struct pointer *pointer)
{
    if (pointer->novelty == NOVELTY_SAME || pointer->novelty == NOVELTY_UNCLEAR)
        return EVIDENCE_NONE;
    return (pointer->typed && pointer->novelty == NOVELTY_NEW) ||
                   failed_allocation(trial, trial->culprit->op->time, true)
               ? EVIDENCE_STRONG
               : EVIDENCE_WEAK;
}

static bool is_misaligned(const struct argument *argument, const struct pointer *pointer)
{
    return argument->parameter.alignment && pointer->address % argument->parameter.alignment;
}

static enum evidence weigh_pointer(const struct trial *trial, const struct argument *argument,
                                   const struct pointer *pointer)
{
    int code = trial->finding->code;
    if (code == ERROR_MISALIGNED_ADDRESS)
        return is_misaligned(argument, pointer) && pointer->novelty != NOVELTY_SAME &&
                       !replayed_well(trial->culprit)
                   ? EVIDENCE_STRONG
                   : EVIDENCE_NONE;
    bool freed = pointer_is_freed(pointer);
    /* That code is mostly a trap, though some systems give it for a bad access too. */
    /* A dropped tensor's memory holds another's data, which may fail an assertion. */
    if (!is_bad_access(code))
        return (code == ERROR_LAUNCH_FAILED || pointer->tensor) && freed ? EVIDENCE_WEAK
                                                                         : EVIDENCE_NONE;
    if (freed)
        return weigh_freed(trial, argument, pointer);
    if (replayed_well(trial->culprit))
        return EVIDENCE_NONE;
    if (pointer->target == TARGET_NULL)
        return weigh_null(trial, pointer);
    if (pointer->novelty == NOVELTY_SAME || pointer->target == TARGET_BUFFER ||
        pointer->target == TARGET_UNKNOWN)
        return EVIDENCE_NONE;
    if (pointer->target != TARGET_HOST)
        return EVIDENCE_WEAK;
    if (pointer->typed)
        return EVIDENCE_STRONG;
    /* An argument of one word has no room for padding, and one good launch shows no habit. */
    return argument->parameter.size == WORD ||
                   (pointer->novelty == NOVELTY_NEW && argument->good_launches > 1)
               ? EVIDENCE_WEAK
               : EVIDENCE_NONE;
}

static bool is_unusual_number(const struct argument *argument)
{
    const struct parameter *parameter = &argument->parameter;
    if (argument->novelty != NOVELTY_NEW || argument->pointers->len || parameter->size > WORD)
        return false;
    /* A small or empty struct may be nothing but padding. */
    if (parameter->kind == TYPE_OPAQUE && parameter->type)
        return false;
    uint64_t bits = parameter_bits(parameter, argument->bytes);
    return !argument->varied || bits >> LEAP_BITS > (argument->last_good | argument->varied);
}

static bool takes_no_pointer(const struct culprit *culprit)
{
    if (!culprit->arguments->len)
        return false;
    FOR_EACH (const struct argument, argument, culprit->arguments)
        if (argument->parameter.kind <= TYPE_FUNCTION)
            return false;
    return true;
}

static enum evidence weigh_culprit(const struct trial *trial)
{
    enum evidence most = EVIDENCE_NONE;
    FOR_EACH (const struct argument, argument, trial->culprit->arguments) {
        if (is_unusual_number(argument) && !replayed_well(trial->culprit))
            most = MAX(most, EVIDENCE_UNUSUAL);
        FOR_EACH (struct pointer, pointer, argument->pointers) {
            enum evidence evidence = weigh_pointer(trial, argument, pointer);
            pointer->suspicious = evidence > EVIDENCE_NONE;
            most = MAX(most, evidence);
        }
    }
    bool harmless = is_bad_access(trial->finding->code) && takes_no_pointer(trial->culprit);
    return most == EVIDENCE_NONE && harmless ? EVIDENCE_AGAINST : most;
}

void evidence_weigh(struct finding *finding, const struct snapshot *snapshot)
{
    FOR_EACH (struct culprit, culprit, finding->culprits)
        culprit->evidence = weigh_culprit(&(struct trial){finding, snapshot, culprit, ""});
}

static const char *subject_of(const struct trial *trial, const struct argument *argument,
                              uint32_t offset)
{
    struct arena *arena = trial->finding->arena;
    if (argument->parameter.size > WORD)
        return arena_printf(arena, "byte %u of %s%s", offset, argument->label, trial->whose);
    return arena_printf(arena, "%s%s", argument->label, trial->whose);
}

static const char *good_launches_of(const struct trial *trial, const struct argument *argument)
{
    uint64_t count = argument->good_launches;
    return count == 1 ? "the kernel's one good launch"
                      : arena_printf(trial->finding->arena,
                                     "the kernel's %" PRIu64 " good launches", count);
}

static void describe_freed(const struct trial *trial, const char *subject,
                           const struct pointer *pointer)
{
    struct finding *finding = trial->finding;
    const struct event_snapshot_buffer *buffer = pointer->buffer;
    const char *what = finding_keep(finding, pointer_describe_buffer(pointer));
    const char *freed_at = finding_place(finding, pointer->free_stack);
    uint64_t queued = trial->culprit->op->time, offset = pointer->address - buffer->address;
    const char *where =
        offset ? arena_printf(finding->arena, "%" PRIu64 " bytes into", offset) : "to";
    if (pointer->tensor) {
        dropped_tensor_describe(
            finding, arena_printf(finding->arena, "%s points %s", subject, where), pointer);
        return;
    }
    if (pointer->target == TARGET_FREED)
        finding_note(finding, "%s points %s %s freed %s earlier%s", subject, where, what,
                     finding_keep(finding, format_duration(queued - buffer->freed)), freed_at);
    else if (buffer->free_stream)
        finding_note(finding,
                     "%s points %s %s freed on stream %u%s, with no wait for an event that "
                     "puts the free after this launch",
                     subject, where, what, buffer->free_stream, freed_at);
    else
        finding_note(finding, "%s points %s %s unmapped%s, after this launch was queued", subject,
                     where, what, freed_at);
    if (pointer->is_block)
        finding_note(
            finding,
            "the array in that block had been dropped before; the pool does not show where");
    else if (pointer->allocation_stack)
        finding_note(finding, "that buffer was allocated%s",
                     finding_place(finding, pointer->allocation_stack));
    if (pointer->ends_live_buffer)
        finding_note(finding, "a live buffer ends at that address, so it may only mark that end");
}

static void describe_pointer(const struct trial *trial, const struct argument *argument,
                             const struct pointer *pointer)
{
    struct finding *finding = trial->finding;
    const char *subject = subject_of(trial, argument, pointer->offset);
    const char *unlike =
        pointer->novelty != NOVELTY_NEW
            ? ""
            : arena_printf(finding->arena, ", unlike in %s", good_launches_of(trial, argument));
    if (finding->code == ERROR_MISALIGNED_ADDRESS)
        finding_note(finding, "%s is not a multiple of %u, as its type %s requires", subject,
                     argument->parameter.alignment, argument->parameter.type);
    else if (pointer->target == TARGET_NULL && pointer->address)
        finding_note(finding, "%s is null plus %" PRIu64 "%s", subject, pointer->address, unlike);
    else if (pointer->target == TARGET_NULL)
        finding_note(finding, "%s is null%s", subject, unlike);
    else if (pointer->target == TARGET_HOST)
        finding_note(finding, "%s points to host memory%s%s that this GPU cannot reach%s", subject,
                     *pointer->buffer->name ? " in " : "", file_name(pointer->buffer->name),
                     unlike);
    else if (pointer->target == TARGET_OTHER_GPU)
        finding_note(finding, "%s points to %s on GPU %d, which GPU %d reaches only as a peer",
                     subject, finding_keep(finding, pointer_describe_buffer(pointer)),
                     pointer->buffer->device,
                     op_device(trial->snapshot, trial->culprit->op)->ordinal);
    else if (pointer->target == TARGET_NOWHERE)
        finding_note(finding, "%s points into no known allocation%s", subject, unlike);
    else
        describe_freed(trial, subject, pointer);
}

static void describe_number(const struct trial *trial, const struct argument *argument)
{
    struct finding *finding = trial->finding;
    const char *subject = subject_of(trial, argument, 0),
               *others = good_launches_of(trial, argument);
    g_autofree char *usual = parameter_format(&argument->parameter, argument->last_good);
    if (argument->varied)
        finding_note(finding, "%s is %s, unlike in %s, the last of which had %s", subject,
                     argument->value, others, usual);
    else
        finding_note(finding, "%s is %s, but was %s in %s", subject, argument->value, usual,
                     others);
}

static bool is_only_difference(const struct culprit *culprit, const struct pointer *pointer)
{
    unsigned differences = 0;
    FOR_EACH (const struct argument, argument, culprit->arguments)
        differences += argument->novelty == NOVELTY_NEW;
    return pointer->novelty == NOVELTY_NEW && differences == 1;
}

/* These pointers are valid and no evidence, but may show the reader an overrun. */
static void describe_offsets(const struct trial *trial, int room)
{
    struct finding *finding = trial->finding;
    FOR_EACH (const struct argument, argument, trial->culprit->arguments) {
        FOR_EACH (const struct pointer, pointer, argument->pointers) {
            const struct event_snapshot_buffer *buffer = pointer->buffer;
            if (pointer->target != TARGET_BUFFER || !buffer || buffer->kind == BUFFER_PAGEABLE)
                continue;
            uint64_t offset = pointer->address - buffer->address, left = buffer->size - offset;
            bool differs = !pointer->is_block && !pointer->tensor &&
                           is_only_difference(trial->culprit, pointer);
            if ((!differs && (left > NEAR_END || offset <= left)) || room-- <= 0)
                continue;
            finding_note(finding,
                         "%s%s points %" PRIu64 " byte%s into %s%s%s, %" PRIu64 " before its end",
                         subject_of(trial, argument, pointer->offset),
                         differs ? ", the only one that is new for this kernel," : "", offset,
                         plural(offset), finding_keep(finding, pointer_describe_buffer(pointer)),
                         pointer->allocation_stack ? " allocated" : "",
                         finding_place(finding, pointer->allocation_stack), left);
        }
    }
}

static void blame_allocation(const struct trial *trial, struct error *error, const char *role)
{
    struct finding *finding = trial->finding;
    struct finding call = {.arena = finding->arena};
    finding_seen_by(&call, error);
    const char *asked = "";
    if (error->memory && error->memory->asked)
        asked = arena_printf(finding->arena, " of %s",
                             finding_keep(finding, format_size(error->memory->asked)));
    finding_note(finding, "%s: an allocation%s by %s failed with %s", role, asked,
                 finding_first_call(&call), finding_keep(finding, format_result(call.code)));
    if (!finding_has_detail(finding, "failed_allocation")) {
        finding_detail(finding, "failed_allocation", finding_first_call(&call));
        finding_help(finding, "check the result of %s", finding_first_call(&call));
    }
    error->claimed = true;
}

/* Where no type or good launch says which words are pointers, any zero may be one. */
static void explain_zero(const struct trial *trial)
{
    struct error *error = failed_allocation(trial, trial->culprit->op->time, false);
    if (!error || replayed_well(trial->culprit))
        return;
    FOR_EACH (const struct argument, argument, trial->culprit->arguments) {
        const struct parameter *parameter = &argument->parameter;
        if (parameter->kind != TYPE_OPAQUE || argument->good_launches || parameter->offset % WORD)
            continue;
        for (uint32_t at = 0; at + WORD <= parameter->size; at += WORD) {
            if (memcmp(argument->bytes + at, &(uint64_t){0}, WORD) != 0)
                continue;
            finding_note(trial->finding, "%s is zero, and may be a null pointer",
                         subject_of(trial, argument, at));
            blame_allocation(trial, error, "the likely cause");
            return;
        }
    }
}

/* Each null pointer accounts for one failed allocation, the latest first. */
static void explain_nulls(const struct trial *trial)
{
    uint64_t before = trial->culprit->op->time;
    unsigned nulls = 0;
    FOR_EACH (const struct argument, argument, trial->culprit->arguments) {
        FOR_EACH (const struct pointer, pointer, argument->pointers) {
            if (!pointer->suspicious || pointer->target != TARGET_NULL)
                continue;
            struct error *error = failed_allocation(trial, before, true);
            if (!error)
                return;
            blame_allocation(trial, error, nulls++ ? "another likely cause" : "the likely cause");
            before = error->time;
        }
    }
    /* Buffers lie far above any offset that is added to null. */
    bool far_from_null = has_address(trial->finding) &&
                         (trial->finding->fault->exact || trial->finding->fault->address >> 40);
    if (trial->culprit->evidence < EVIDENCE_WEAK && trial->finding->culprits->len == 1 &&
        !far_from_null)
        explain_zero(trial);
}

static void suggest_fix(struct finding *finding, const struct culprit *culprit)
{
    FOR_EACH (const struct argument, argument, culprit->arguments) {
        FOR_EACH (const struct pointer, pointer, argument->pointers) {
            if (!pointer->suspicious)
                continue;
            if (pointer->tensor && pointer->target != TARGET_OTHER_GPU)
                finding_help(finding, "%s", dropped_tensor_help(pointer));
            else if (pointer->target == TARGET_FREED && culprit->node)
                finding_help(finding, "a graph keeps the addresses that it was given: keep the "
                                      "memory for as long as the graph, or update the graph");
            else if (pointer->target == TARGET_FREED_EARLY)
                finding_help(finding, "free it on the kernel's stream, or make the freeing stream "
                                      "wait for an event recorded after the launch");
            else
                continue;
            return;
        }
    }
}

static struct trial trial_of(struct finding *finding, const struct snapshot *snapshot,
                             struct culprit *culprit)
{
    struct trial trial = {finding, snapshot, culprit, ""};
    if (finding->culprits->len > 1 && culprit->node)
        trial.whose = arena_printf(finding->arena, " of node %u", culprit->node);
    else if (finding->culprits->len > 1 && culprit->op->launch)
        trial.whose = arena_printf(finding->arena, " of launch %" PRIu64, culprit->op->launch);
    else if (finding->culprits->len > 1)
        trial.whose = arena_printf(finding->arena, " of %s", culprit->name);
    return trial;
}

/* Gives how many more there is room for. */
static int describe_culprit(const struct trial *trial, int room, GHashTable *addresses)
{
    FOR_EACH (const struct argument, argument, trial->culprit->arguments)
        FOR_EACH (const struct pointer, pointer, argument->pointers)
            if (pointer->suspicious && room > 0 &&
                g_hash_table_add(addresses, (void *)&pointer->address)) {
                describe_pointer(trial, argument, pointer);
                room--;
            }
    FOR_EACH (const struct argument, argument, trial->culprit->arguments)
        if (is_unusual_number(argument) && !replayed_well(trial->culprit) && room > 0) {
            describe_number(trial, argument);
            room--;
        }
    return room;
}

void evidence_describe(struct finding *finding, const struct snapshot *snapshot)
{
    if (!finding->culprits->len)
        return;
    struct culprit *first = finding->culprits->pdata[0];
    g_autoptr(GHashTable) addresses = g_hash_table_new(g_int64_hash, g_int64_equal);
    int room = ARGUMENT_NOTES_MAX;
    FOR_EACH (struct culprit, culprit, finding->culprits) {
        if (culprit->evidence < first->evidence || culprit->misfit > first->misfit)
            break;
        struct trial trial = trial_of(finding, snapshot, culprit);
        room = describe_culprit(&trial, room, addresses);
        if (culprit == first && is_bad_access(finding->code))
            explain_nulls(&trial);
    }
    if (first->evidence < EVIDENCE_WEAK && is_bad_access(finding->code) && !has_address(finding)) {
        struct trial trial = trial_of(finding, snapshot, first);
        describe_offsets(&trial, room);
    }
    if (first->evidence == EVIDENCE_STRONG)
        suggest_fix(finding, first);
}
