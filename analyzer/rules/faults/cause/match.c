/* Ranks the suspects by how well each would give the recorded fault. */
#include <math.h>

#include "analyzer/rules/faults/cause/cause.h"
#include "analyzer/rules/faults/cause/origin.h"
#include "analyzer/rules/faults/fault_source.h"

/* Without the kernel's code, a PC this far past its entry is taken to be another's. */
#define KERNEL_SIZE_MAX (1 << 20)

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
            bool freed = pointer->target == TARGET_FREED || pointer->target == TARGET_FREED_EARLY;
            bool at_fault = pointer == origin->pointer && origin->mistake == MISTAKE_POINTER &&
                            pointer->target != TARGET_BUFFER && pointer->target != TARGET_UNKNOWN;
            pointer->suspicious = at_fault || (freed && pointer->suspicious);
            if (pointer->suspicious)
                most = MAX(most, at_fault ? EVIDENCE_STRONG : EVIDENCE_WEAK);
        }
    }
    culprit->evidence = most;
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
    }
    bool in_a_kernel =
        exception && exception->kernel && exception->pc - exception->entry < KERNEL_SIZE_MAX;
    return in_a_kernel && culprit->op->kernel != exception->kernel ? weight / 100 : weight;
}

/* The entry's address is undocumented, so the code itself must agree with the fault. */
static bool pc_is_verified(const struct finding *finding, const struct snapshot *snapshot)
{
    const struct event_snapshot_exception *exception = snapshot->exception;
    if (!exception || exception->several || !finding->fault->exact)
        return false;
    struct fault at = {.has_pc = true, .pc_offset = exception->pc - exception->entry};
    FOR_EACH (const struct culprit, culprit, finding->culprits)
        if (culprit->op->kernel == exception->kernel && fault_instruction(finding, culprit, &at))
            return true;
    return false;
}

static void keep_kernel(struct finding *finding, uint32_t kernel)
{
    GPtrArray *kept = arena_list(finding->arena);
    FOR_EACH (struct culprit, culprit, finding->culprits)
        if (culprit->op->kernel == kernel || (!culprit->kernel && culprit->op->kind != OP_COPY))
            g_ptr_array_add(kept, culprit);
    finding->culprits = kept;
}

void fault_match_culprits(struct finding *finding, const struct snapshot *snapshot)
{
    if (!finding->fault || !finding->fault->from_record)
        return;
    if (pc_is_verified(finding, snapshot))
        keep_kernel(finding, snapshot->exception->kernel);
    const GPtrArray *culprits = finding->culprits;
    g_autofree double *weights = g_new(double, culprits->len);
    double best = 0;
    for (guint i = 0; i < culprits->len; i++) {
        weights[i] = weigh(finding, snapshot, culprits->pdata[i]);
        best = MAX(best, weights[i]);
    }
    for (guint i = 0; i < culprits->len; i++)
        ((struct culprit *)culprits->pdata[i])->misfit = (uint32_t)ilogb(best / weights[i]);
}
