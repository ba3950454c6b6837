/* What marks and waits for events say about the order of a snapshot's ops. */
#ifndef CUTRACE_ANALYZER_MODEL_OP_ORDER_H
#define CUTRACE_ANALYZER_MODEL_OP_ORDER_H

#include "analyzer/model/model.h"

const struct order *order_create(struct arena *arena, const struct snapshot *snapshot);

/* Each errs towards the op having been in flight. */
bool order_could_have_started(const struct order *order, const struct event_snapshot_op *op);
bool order_has_finished(const struct order *order, const struct event_snapshot_op *op);

/* False only if no wait makes what follows `index` on `stream` wait for the unfinished op. */
bool snapshot_may_order(const struct snapshot *snapshot, const struct event_snapshot_op *op,
                        uint32_t stream, uint64_t index);

#endif
