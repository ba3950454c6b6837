/* Ranks the suspects by how well each would give the recorded fault. */
#include <math.h>

#include "analyzer/rules/faults/cause/cause.h"
#include "analyzer/rules/faults/cause/origin.h"
#include "analyzer/rules/faults/fault_source.h"
#include "analyzer/rules/faults/suspects.h"
#include "common/text.h"

/* Without the kernel's code, a PC this far past its entry is taken to be another's. */
#define KERNEL_SIZE_MAX (1 << 20)

/* How likely a node is that a graph's marks speak against, beside one that they point to. */
#define SHARE_LATE_MARK (1.0 / 256)

/* How likely a launch is that its counter shows as ended, beside one that was running. */
#define SHARE_SHOWN_AS_ENDED (1.0 / 16)

/* How likely a launch is that counters show as not started, beside the one that they stopped at. */
#define SHARE_BEHIND_REOPENED (1.0 / 16)

static bool holds(const struct pointer *pointer, uint64_t address)
{
    return pointer->buffer && address - pointer->buffer->address < pointer->buffer->size;
}

static double weigh_exact(const struct culprit *culprit, uint64_t address)
{
    FOR_EACH (const struct argument, argument, culprit->arguments)
        FOR_EACH (const struct pointer, pointer, argument->pointers)
            if (holds(pointer, address))
                return 1;
    return culprit->arguments->len ? 0.05 : 0.5;
}

/*
 * An odd pointer that the address does not come from is no evidence, however odd. But freed memory
 * may have a new owner, whose data makes a wild index.
 */
static void clear_unrelated_pointers(struct culprit *culprit, const struct origin *origin)
{
    enum evidence most = culprit->evidence == EVIDENCE_UNUSUAL ? EVIDENCE_UNUSUAL : EVIDENCE_NONE;
    FOR_EACH (const struct argument, argument, culprit->arguments) {
        FOR_EACH (struct pointer, pointer, argument->pointers) {
            bool freed = pointer_is_freed(pointer);
            bool at_fault = pointer == origin->pointer && origin->mistake == MISTAKE_POINTER &&
                            pointer->target != TARGET_BUFFER && pointer->target != TARGET_UNKNOWN;
            pointer->suspicious = at_fault || (freed && pointer->suspicious);
            if (pointer->suspicious)
                most = MAX(most, at_fault ? EVIDENCE_STRONG : EVIDENCE_WEAK);
        }
    }
    culprit->evidence = most;
}

static double weigh_trap(const struct finding *finding, const struct culprit *culprit)
{
    /* Not 0, since a kernel can launch another. */
    static const double impossible = 1. / 256, unknown = 1. / 4;
    const struct kernel_code *code = culprit_code(finding, culprit);
    if (!code)
        return culprit->op->kind == OP_COPY ? impossible : unknown;
    FOR_EACH (const struct code_access, access, code->accesses)
        if (access->action == CODE_TRAPS)
            return 1;
    return code->has_all_accesses ? impossible : unknown;
}

static bool is_in_a_kernel(const struct event_snapshot_exception *exception)
{
    return exception && exception->kernel && exception->pc - exception->entry < KERNEL_SIZE_MAX;
}

static double weigh(const struct finding *finding, const struct snapshot *snapshot,
                    struct culprit *culprit)
{
    const struct fault *fault = finding->fault;
    const struct event_snapshot_exception *exception = snapshot->exception;
    double weight = 1;
    if (fault_is_bad_address(fault) && fault->has_address) {
        struct origins origins = origins_weigh(finding, snapshot, culprit);
        clear_unrelated_pointers(culprit, &origins.best);
        weight = origins.total;
    } else if (fault->kind == FAULT_MISALIGNED && fault->has_address) {
        weight = weigh_exact(culprit, fault->address);
    } else if (fault->kind == FAULT_ASSERT) {
        weight = assertion_weigh(finding, culprit);
    } else if (fault->kind == FAULT_TRAP) {
        weight = weigh_trap(finding, culprit);
    }
    if (culprit->shown_as_ended)
        weight *= SHARE_SHOWN_AS_ENDED;
    if (culprit_is_reopened(culprit) && !snapshot->access)
        weight /= SHARE_BEHIND_REOPENED;
    return is_in_a_kernel(exception) && culprit->op->kernel != exception->kernel ? weight / 100
                                                                                 : weight;
}

/*
 * The instruction at the PC, or NULL. The entry's address is undocumented, so the PC counts only if
 * the code has a memory instruction there. A PC that comes with a refused access may be a later
 * one.
 */
static const struct code_access *verify_pc(const struct finding *finding,
                                           const struct snapshot *snapshot)
{
    const struct event_snapshot_exception *exception = snapshot->exception;
    if (!exception || !exception->kernel || exception->several || snapshot->access)
        return NULL;
    struct fault at = {.has_pc = true, .pc_offset = exception->pc - exception->entry};
    FOR_EACH (const struct culprit, culprit, finding->culprits)
        if (culprit->op->kernel == exception->kernel)
            return fault_instruction(finding, culprit, &at);
    return NULL;
}

static void learn_from_instruction(struct fault *fault, const struct code_access *instruction,
                                   uint32_t status)
{
    fault->access = instruction->action == CODE_READS    ? ACCESS_READ
                    : instruction->action == CODE_WRITES ? ACCESS_WRITE
                                                         : ACCESS_ATOMIC;
    /* A wild address can land in the ranges that stand for shared and local memory. */
    if (warp_error_of(status) == WARP_WRONG_SPACE && instruction->space == SPACE_GLOBAL &&
        fault->access != ACCESS_ATOMIC) {
        fault->kind = FAULT_UNMAPPED;
        fault->has_address = fault->exact = true;
    }
}

/* A graph or an unknown call may hold any kernel. */
static bool may_run_kernel(const struct culprit *culprit, uint32_t kernel)
{
    return culprit->op->kernel == kernel || (!culprit->kernel && culprit->op->kind != OP_COPY);
}

static void keep_kernel(struct finding *finding, uint32_t kernel)
{
    GPtrArray *kept = arena_list(finding->arena);
    FOR_EACH (struct culprit, culprit, finding->culprits)
        if (may_run_kernel(culprit, kernel))
            g_ptr_array_add(kept, culprit);
    finding->culprits = kept;
}

/* Counters that stopped at a launch of the very kernel that faulted were right about the rest. */
static void keep_reopened(struct finding *finding)
{
    GPtrArray *kept = arena_list(finding->arena);
    FOR_EACH (struct culprit, culprit, finding->culprits)
        if (culprit_is_reopened(culprit))
            g_ptr_array_add(kept, culprit);
    if (kept->len)
        finding->culprits = kept;
    finding->fault->confirms_counters = kept->len;
}

/* Adds the nodes that fit the address better than `best` even so, and gives the new best weight. */
static double overrule_marks(struct finding *finding, const struct snapshot *snapshot,
                             GArray *weights, double best)
{
    if (!fault_is_bad_address(finding->fault) || !finding->fault->has_address)
        return best;
    const GPtrArray *nodes =
        suspects_behind_late_marks(finding->arena, snapshot, finding->culprits);
    double new_best = best;
    FOR_EACH (struct culprit, node, nodes) {
        double weight = SHARE_LATE_MARK * weigh(finding, snapshot, node);
        if (weight <= best)
            continue;
        g_ptr_array_add(finding->culprits, node);
        g_array_append_val(weights, weight);
        new_best = MAX(new_best, weight);
    }
    return new_best;
}

/* The kernel that holds the PC, or 0. A stack overflows in a callee, which may lie behind any. */
static uint32_t kernel_at_pc(const struct finding *finding, const struct snapshot *snapshot)
{
    const struct event_snapshot_exception *exception = snapshot->exception;
    if (!finding->fault || finding->fault->kind == FAULT_STACK_OVERFLOW || snapshot->access ||
        !is_in_a_kernel(exception) || exception->several)
        return 0;
    return exception->kernel;
}

/* Only the PC or the kernels' code can speak against a counter: addresses are too often wild. */
static void add_ended_launches(struct finding *finding, const struct snapshot *snapshot)
{
    enum fault_kind kind = finding->fault->kind;
    uint32_t kernel = kernel_at_pc(finding, snapshot);
    FOR_EACH (const struct culprit, culprit, finding->culprits)
        if (culprit->shown_as_ended)
            return;
    const GPtrArray *ended = suspects_shown_as_ended(finding->arena, snapshot);
    FOR_EACH (struct culprit, culprit, ended)
        if (kind == FAULT_ASSERT || kind == FAULT_TRAP || (kernel && culprit->op->kernel == kernel))
            g_ptr_array_add(finding->culprits, culprit);
}

/* With no arguments a remainder fits any address, but the marks speak against it. */
static double best_weight(const GPtrArray *culprits, const GArray *weights, bool with_ended)
{
    double best = 0;
    for (guint i = 0; i < culprits->len; i++) {
        const struct culprit *culprit = culprits->pdata[i];
        if (!culprit->is_remainder && (with_ended || !culprit->shown_as_ended))
            best = MAX(best, g_array_index(weights, double, i));
    }
    return best;
}

/* Keeps those that are at least half as likely as any that was running. */
static void drop_ended_launches(GPtrArray *culprits, GArray *weights)
{
    double best_running = best_weight(culprits, weights, false);
    for (guint i = culprits->len; i--;) {
        const struct culprit *culprit = culprits->pdata[i];
        if (culprit->shown_as_ended && g_array_index(weights, double, i) < best_running / 2) {
            g_ptr_array_remove_index(culprits, i);
            g_array_remove_index(weights, i);
        }
    }
}

void fault_match_culprits(struct finding *finding, const struct snapshot *snapshot)
{
    if (!finding->fault)
        return;
    if (!finding->fault->from_record && finding->fault->kind != FAULT_ASSERT)
        return;
    add_ended_launches(finding, snapshot);
    const struct code_access *instruction = verify_pc(finding, snapshot);
    if (instruction) {
        keep_kernel(finding, snapshot->exception->kernel);
        keep_reopened(finding);
        learn_from_instruction(finding->fault, instruction, snapshot->exception->status);
    }
    const GPtrArray *culprits = finding->culprits;
    g_autoptr(GArray) weights = g_array_new(FALSE, FALSE, sizeof(double));
    FOR_EACH (struct culprit, culprit, culprits) {
        double weight = weigh(finding, snapshot, culprit);
        g_array_append_val(weights, weight);
    }
    drop_ended_launches(finding->culprits, weights);
    double best = best_weight(culprits, weights, true);
    if (!instruction)
        best = overrule_marks(finding, snapshot, weights, best);
    for (guint i = 0; i < culprits->len; i++)
        ((struct culprit *)culprits->pdata[i])->misfit =
            (uint32_t)ilogb(MAX(best / g_array_index(weights, double, i), 1));
}

void fault_note_other_kernel(struct finding *finding, const struct snapshot *snapshot)
{
    uint32_t id = kernel_at_pc(finding, snapshot);
    if (!id)
        return;
    FOR_EACH (const struct culprit, culprit, finding->culprits)
        if (may_run_kernel(culprit, id))
            return;
    const struct event_kernel *kernel = process_kernel(snapshot->process, id);
    if (!kernel || !*kernel->name)
        return;
    g_autofree char *name = demangle(kernel->name);
    finding_note(
        finding,
        "the faulting instruction seems to be in %s, so its last launch may be the culprit", name);
}
