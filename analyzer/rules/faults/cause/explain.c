/* Picks the explanation for the kind of fault, and places the fault in the kernel's source. */
#include "analyzer/rules/faults/cause/cause.h"
#include "analyzer/rules/faults/fault_source.h"
#include "analyzer/rules/faults/suspects.h"

const char *access_verb(enum fault_access access)
{
    return (const char *[]){"made an access", "read", "wrote", "made an atomic access"}[access];
}

const char *access_transitive_verb(enum fault_access access)
{
    return (const char *[]){"accessed", "read", "wrote to", "made an atomic access to"}[access];
}

/* The copy engine in each SM checks its operands, and reports a bad one as a bad instruction. */
static struct explanation explain_bulk_copy(struct finding *finding,
                                            const struct code_access *instruction)
{
    bool tensor = instruction->copy == COPY_TENSOR;
    finding_note(finding, "the instruction is %s: %s", instruction->opcode,
                 tensor
                     ? "a TMA copy must start at a multiple of 16 bytes in the tensor's innermost "
                       "dimension, and of 128 bytes in shared memory"
                     : "a bulk copy's size and both its addresses must be multiples of 16 bytes");
    finding_help(finding, tensor ? "make the innermost coordinate, times the element's size, a "
                                   "multiple of 16"
                                 : "align both addresses and the size to 16 bytes");
    finding->fault->cause = "bulk-copy";
    const char *what = tensor ? "broke a rule of TMA copies" : "broke a rule of bulk copies";
    return (struct explanation){.what = what, .plainly = what};
}

static struct explanation explain_kind(struct finding *finding, const struct snapshot *snapshot,
                                       struct culprit *culprit)
{
    struct fault *fault = finding->fault;
    const struct code_access *instruction =
        culprit ? fault_instruction(finding, culprit, fault) : NULL;
    if (instruction && instruction->copy >= COPY_BULK &&
        (fault->kind == FAULT_ILLEGAL_INSTRUCTION || fault->kind == FAULT_MISALIGNED))
        return explain_bulk_copy(finding, instruction);
    switch (fault->kind) {
    case FAULT_UNMAPPED:
    case FAULT_PROTECTION:
        return explain_bad_address(finding, snapshot, culprit);
    case FAULT_MISALIGNED:
        return explain_misaligned(finding, snapshot, culprit);
    case FAULT_SHARED_RANGE:
        return explain_shared_range(finding, snapshot, culprit);
    case FAULT_STACK_OVERFLOW:
        return explain_stack_overflow(finding, snapshot, culprit);
    case FAULT_ASSERT:
        return explain_assertion(finding, snapshot);
    case FAULT_TRAP:
        return (struct explanation){.what = "trapped", .plainly = "trapped", .is_open = true};
    default:
        return (struct explanation){.is_open = true};
    }
}

struct explanation fault_explain(struct finding *finding, const struct snapshot *snapshot)
{
    struct fault *fault = finding->fault;
    if (!fault)
        return (struct explanation){.is_open = true};
    struct culprit *culprit = finding->culprits->len ? finding->culprits->pdata[0] : NULL;
    const struct event_snapshot_exception *exception = snapshot->exception;
    bool holds_pc =
        culprit && exception && exception->kernel && exception->kernel == culprit->op->kernel;
    /* After counters that lied, the best fit among the suspects may be far from the culprit. */
    if (snapshot->end && snapshot->end->misled && !(holds_pc && culprit_is_reopened(culprit))) {
        culprit = NULL;
    } else if (holds_pc) {
        fault->has_pc = true;
        fault->pc_offset = exception->pc - exception->entry;
    }
    struct explanation explanation = explain_kind(finding, snapshot, culprit);
    if (culprit && fault->from_record && !fault->message && !finding->device_place)
        fault_source_describe(finding, culprit, fault);
    fault->is_guess = explanation.is_guess;
    return explanation;
}
