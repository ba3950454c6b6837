#include "analyzer/rules/faults/dump_match.h"

#include <string.h>

#include "analyzer/model/arguments.h"
#include "format/cuda_codes.h"

enum fit { FIT_NOT, FIT_UNKNOWN, FIT_NAME, FIT_SHAPE };

static bool differs(struct dump_dim size, uint32_t x, uint32_t y, uint32_t z)
{
    return size.known && x && (size.x != x || size.y != y || size.z != z);
}

static enum fit fit_of(const struct dump *dump, const struct culprit *culprit)
{
    const struct event_snapshot_op *op = culprit->op;
    if (op->kind == OP_COPY)
        return FIT_NOT;
    if (!culprit->symbol)
        return FIT_UNKNOWN;
    if (strcmp(culprit->symbol, dump->kernel) != 0)
        return FIT_NOT;
    if (differs(dump->grid_size, op->grid_x, op->grid_y, op->grid_z) ||
        differs(dump->block_size, op->block_x, op->block_y, op->block_z))
        return FIT_NAME;
    FOR_EACH (const struct argument, argument, culprit->arguments) {
        const struct parameter *parameter = &argument->parameter;
        if ((uint64_t)parameter->offset + parameter->size <= dump->parameters_size &&
            memcmp(dump->parameters + parameter->offset, argument->bytes, parameter->size) != 0)
            return FIT_NAME;
    }
    return FIT_SHAPE;
}

bool fault_dump_narrow(struct finding *finding)
{
    const struct dump *dump = finding->dump;
    if (!dump->kernel)
        return true;
    enum fit best = FIT_NOT;
    FOR_EACH (const struct culprit, culprit, finding->culprits)
        best = MAX(best, fit_of(dump, culprit));
    if (best == FIT_NOT)
        return false;
    /* A bad access that the GPU reports late is put down to whatever runs by then. */
    bool late = dump->approximate && dump->result == ERROR_ILLEGAL_ADDRESS;
    GPtrArray *kept = arena_list(finding->arena);
    FOR_EACH (struct culprit, culprit, finding->culprits) {
        enum fit fit = fit_of(dump, culprit);
        culprit->in_dump = fit == best && fit != FIT_UNKNOWN;
        if (late || fit == best || fit == FIT_UNKNOWN)
            g_ptr_array_add(kept, culprit);
    }
    finding->culprits = kept;
    return best != FIT_NAME;
}
