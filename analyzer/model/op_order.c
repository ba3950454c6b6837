#include "analyzer/model/op_order.h"

/* Ops up to `finished` have finished, and those from `held` on have not started. */
struct bounds {
    uint64_t finished, held;
};

struct order {
    GHashTable *streams; /* id -> struct bounds */
};

static struct bounds *bounds_of(const struct order *order, uint32_t stream)
{
    return g_hash_table_lookup(order->streams, GUINT_TO_POINTER(stream));
}

/* True if it moved a bound. */
static bool apply_wait(const struct order *order, const struct event_snapshot_op *wait)
{
    struct bounds *own = bounds_of(order, wait->stream);
    struct bounds *awaited = bounds_of(order, wait->wait_stream);
    if (!own || !awaited)
        return false;
    if (wait->index <= own->finished) {
        bool raised = wait->wait_index > awaited->finished;
        awaited->finished = MAX(awaited->finished, wait->wait_index);
        return raised;
    }
    /* An op whose mark is missing may have finished, so only one that never started will do. */
    if (wait->wait_index < awaited->held || wait->index >= own->held)
        return false;
    own->held = wait->index;
    return true;
}

const struct order *order_create(struct arena *arena, const struct snapshot *snapshot)
{
    struct order *order = ARENA_NEW(arena, struct order);
    order->streams = arena_table(arena, NULL, NULL);
    FOR_EACH (const struct event_snapshot_stream, stream, snapshot->streams) {
        struct bounds bounds = {stream->done, UINT64_MAX};
        g_hash_table_insert(order->streams, GUINT_TO_POINTER(stream->stream),
                            arena_copy(arena, &bounds, sizeof bounds));
    }
    FOR_EACH (const struct event_snapshot_op, op, snapshot->ops) {
        struct bounds *bounds = bounds_of(order, op->stream);
        if (bounds && op->after > bounds->finished)
            bounds->held = MIN(bounds->held, op->index);
    }
    for (bool moved = true; moved;) {
        moved = false;
        FOR_EACH (const struct event_snapshot_op, op, snapshot->ops)
            if (op->kind == OP_WAIT && op->state == OP_QUEUED && op->wait_stream)
                moved |= apply_wait(order, op);
    }
    return order;
}

bool order_could_have_started(const struct order *order, const struct event_snapshot_op *op)
{
    const struct bounds *bounds = bounds_of(order, op->stream);
    return op->state != OP_REFUSED && (!bounds || op->index < bounds->held);
}

bool order_has_finished(const struct order *order, const struct event_snapshot_op *op)
{
    const struct bounds *bounds = bounds_of(order, op->stream);
    return bounds && op->index <= bounds->finished;
}

struct search {
    const struct snapshot *snapshot;
    const struct event_snapshot_op *op;
    GHashTable *followed; /* waits */
};

static bool may_reach(const struct search *search, uint32_t id, uint64_t index)
{
    if (id == search->op->stream)
        return index >= search->op->index;
    const struct event_snapshot_stream *stream = snapshot_stream(search->snapshot, id);
    if (!stream || index <= stream->done)
        return false;
    uint64_t listed = 0;
    FOR_EACH (const struct event_snapshot_op, op, search->snapshot->ops) {
        if (op->stream != id || op->index <= stream->done || op->index > index)
            continue;
        listed++;
        if (op->kind >= OP_WAIT && g_hash_table_add(search->followed, (void *)op) &&
            (!op->wait_stream || may_reach(search, op->wait_stream, op->wait_index)))
            return true;
    }
    /* An op that is not listed may be a wait. */
    return listed < index - stream->done;
}

bool snapshot_may_order(const struct snapshot *snapshot, const struct event_snapshot_op *op,
                        uint32_t stream, uint64_t index)
{
    g_autoptr(GHashTable) followed = g_hash_table_new(NULL, NULL);
    return may_reach(&(struct search){snapshot, op, followed}, stream, index);
}
