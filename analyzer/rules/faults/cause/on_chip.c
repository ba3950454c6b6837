/* Accesses outside a block's shared memory, or outside a thread's stack. */
#include <inttypes.h>

#include "analyzer/rules/faults/cause/cause.h"
#include "analyzer/rules/faults/cause/origin.h"
#include "analyzer/rules/faults/fault_source.h"

/* Shared and local addresses have 24 bits. */
#define WINDOW (1 << 24)
#define SHARED_WITHOUT_OPT_IN (48 * 1024)

static bool is_an_element_count(const struct culprit *culprit)
{
    const struct event_snapshot_op *op = culprit->op;
    int64_t value;
    FOR_EACH (const struct argument, argument, culprit->arguments)
        if (argument_as_integer(argument, &value) && value == op->shared)
            return true;
    return op->shared == op->block_x * op->block_y * op->block_z;
}

static void help_with_dynamic_size(struct finding *finding, const struct culprit *culprit,
                                   uint64_t needed)
{
    if (culprit->op->shared && is_an_element_count(culprit))
        finding_note(finding,
                     "probably the cause: %u is a count of elements, and the launch takes "
                     "a size in bytes",
                     culprit->op->shared);
    finding_help(finding,
                 "give the launch more than %" PRIu64 " bytes of dynamic shared memory (the third "
                 "value in <<<>>>)%s",
                 needed,
                 needed < SHARED_WITHOUT_OPT_IN
                     ? ""
                     : ", after raising cudaFuncAttributeMaxDynamicSharedMemorySize");
    finding->fault->cause = "shared-size";
}

struct explanation explain_shared_range(struct finding *finding, const struct snapshot *snapshot,
                                        const struct culprit *culprit)
{
    struct fault *fault = finding->fault;
    const char *verb = access_verb(fault->access);
    const char *plainly = arena_printf(finding->arena, "%s outside its shared memory", verb);
    struct explanation explanation = {.what = plainly, .plainly = plainly};
    if (!culprit)
        return explanation;
    const struct kernel_code *code = culprit_code(finding, culprit);
    const struct event_device *device = op_device(snapshot, culprit->op);
    uint32_t dynamic = culprit->op->shared, fixed = code ? code->static_shared : 0;
    int64_t offset = (int64_t)(fault->address % WINDOW) - (code ? code->reserved_shared : 0);
    if (offset >= WINDOW / 2)
        offset -= WINDOW;
    if (code)
        finding_note(finding,
                     "the access is at byte %" PRId64 ", and the block has %u bytes: %u static and "
                     "%u dynamic",
                     offset, fixed + dynamic, fixed, dynamic);
    else
        finding_note(finding,
                     "the access is at byte %" PRId64 ", and the launch gave %u bytes of "
                     "dynamic shared memory",
                     offset, dynamic);
    bool could_fit =
        offset >= fixed + dynamic &&
        offset < (device && device->max_shared_opt_in ? device->max_shared_opt_in : WINDOW);
    if (could_fit && (dynamic || !fixed)) {
        help_with_dynamic_size(finding, culprit, (uint64_t)offset - fixed);
        return explanation;
    }
    fault->cause = "out-of-bounds";
    finding_help(finding, "keep the index within the shared array%s",
                 could_fit ? ", or give the launch dynamic shared memory if the array is extern"
                           : "");
    return explanation;
}

struct explanation explain_stack_overflow(struct finding *finding, const struct snapshot *snapshot,
                                          const struct culprit *culprit)
{
    struct fault *fault = finding->fault;
    const struct kernel_code *code = culprit ? culprit_code(finding, culprit) : NULL;
    const struct code_function *function =
        code && fault->has_pc ? kernel_code_function(code, fault->pc_offset) : NULL;
    uint64_t limit = snapshot->exception->stack_limit;
    /* The compiler sizes the stack for the kernel's own frame, so only a call can exhaust it. */
    if (function && !function->address) {
        fault->cause = "out-of-bounds";
        finding_help(finding, "keep the index within the local array");
        const char *what =
            arena_printf(finding->arena, "%s outside a local array", access_verb(fault->access));
        return (struct explanation){.what = what, .plainly = what};
    }
    if (limit && function && function->frame_size)
        finding_note(finding,
                     "each thread has %s of stack, and each call of this function takes %s",
                     finding_size(finding, limit), finding_size(finding, function->frame_size));
    else if (limit)
        finding_note(finding, "each thread has %s of stack", finding_size(finding, limit));
    finding_help(finding, "raise it with cudaDeviceSetLimit(cudaLimitStackSize, BYTES) before the "
                          "launch, or recurse less deeply");
    fault->cause = "stack-size";
    return (struct explanation){"exhausted its stack", "exhausted its stack",
                                .is_guess = !function};
}
