/* Orders suspects: by the fault's record and their arguments, then copies last, earliest on its
 * stream first, and oldest. */
#include "analyzer/rules/faults/suspects.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_in_stream(const void *left, const void *right)
{
    const struct culprit *a = *(void *const *)left, *b = *(void *const *)right;
    int order = COMPARE(a->op->stream, b->op->stream);
    if (!order)
        order = COMPARE(a->op->index, b->op->index);
    return order ? order : COMPARE(a->node, b->node);
}

static int compare_likelihood(const void *left, const void *right)
{
    const struct culprit *a = *(void *const *)left, *b = *(void *const *)right;
    int order = COMPARE(a->is_remainder, b->is_remainder);
    if (!order)
        order = COMPARE(b->in_dump, a->in_dump);
    if (!order)
        order = COMPARE(a->misfit, b->misfit);
    if (!order)
        order = COMPARE(b->evidence, a->evidence);
    if (!order)
        order = COMPARE(a->op->kind == OP_COPY, b->op->kind == OP_COPY);
    if (!order)
        order = COMPARE(a->position, b->position);
    return order ? order : COMPARE(a->op->time, b->op->time);
}

void suspects_rank(GPtrArray *culprits)
{
    g_ptr_array_sort(culprits, compare_in_stream);
    const struct culprit *previous = NULL;
    FOR_EACH (struct culprit, culprit, culprits) {
        bool follows = previous && previous->op->stream == culprit->op->stream;
        culprit->position = follows ? previous->position + 1 : 0;
        previous = culprit;
    }
    g_ptr_array_sort(culprits, compare_likelihood);
}
