/* Turns the hardware's numbers into a kind of fault. */
#include "analyzer/rules/faults/cause/cause.h"
#include "format/cuda_codes.h"

static enum fault_access access_of(uint32_t access)
{
    switch (access) {
    case MMU_READ:
    case MMU_PREFETCH:
        return ACCESS_READ;
    case MMU_WRITE:
        return ACCESS_WRITE;
    case MMU_ATOMIC:
    case MMU_WEAK_ATOMIC:
        return ACCESS_ATOMIC;
    default:
        return ACCESS_UNKNOWN;
    }
}

static void read_access(struct fault *fault, const struct event_snapshot_access *access)
{
    bool is_protected = access->type == MMU_READ_ONLY || access->type == MMU_PRIVILEGED;
    fault->kind = is_protected ? FAULT_PROTECTION : FAULT_UNMAPPED;
    fault->access = access_of(access->access);
    fault->has_address = access->has_address;
    fault->address = access->address;
    fault->from_record = true;
}

static enum fault_kind kind_of_exception(uint32_t status, int code)
{
    enum warp_space space = warp_space_of(status);
    switch (warp_error_of(status)) {
    case WARP_MISALIGNED:
        return code == ERROR_MISALIGNED_ADDRESS ? FAULT_MISALIGNED : FAULT_UNKNOWN;
    case WARP_OUT_OF_RANGE: /* in global memory, an address with more bits than the GPU has */
        return code != ERROR_ILLEGAL_ADDRESS ? FAULT_UNKNOWN
               : space == WARP_SPACE_LOCAL   ? FAULT_STACK_OVERFLOW
               : space == WARP_SPACE_SHARED  ? FAULT_SHARED_RANGE
                                             : FAULT_UNMAPPED;
    case WARP_BAD_OPERAND: /* as for a negative offset into shared memory */
        return space == WARP_SPACE_SHARED ? FAULT_SHARED_RANGE : FAULT_UNKNOWN;
    case WARP_STACK_OVERFLOW:
        return FAULT_STACK_OVERFLOW;
    default:
        return FAULT_UNKNOWN;
    }
}

static enum fault_kind kind_of_code(int code)
{
    switch (code) {
    case ERROR_ASSERT:
        return FAULT_ASSERT;
    case ERROR_MISALIGNED_ADDRESS:
        return FAULT_MISALIGNED;
    case ERROR_ILLEGAL_INSTRUCTION:
        return FAULT_ILLEGAL_INSTRUCTION;
    default:
        return FAULT_UNKNOWN;
    }
}

struct fault *fault_read(struct arena *arena, const struct snapshot *snapshot)
{
    const struct event_snapshot_exception *exception = snapshot->exception;
    int code = snapshot->event->code;
    struct fault *fault = ARENA_NEW(arena, struct fault);
    fault->source = arena_list(arena);
    if (exception) {
        fault->kind = kind_of_exception(exception->status, code);
        fault->has_address = fault->exact = fault->kind != FAULT_UNKNOWN;
        fault->address = exception->address;
        fault->from_record = true;
    }
    if (snapshot->access && !fault->kind && (code == ERROR_ILLEGAL_ADDRESS || !code))
        read_access(fault, snapshot->access);
    if (!fault->kind)
        fault->kind = kind_of_code(code);
    if (exception && !exception->status && code == ERROR_LAUNCH_FAILED)
        fault->kind = FAULT_TRAP;
    if (fault->kind == FAULT_ASSERT)
        fault->assertion = assertion_read(arena, snapshot);
    return fault->kind || fault->from_record ? fault : NULL;
}
