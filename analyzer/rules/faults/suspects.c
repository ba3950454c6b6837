#include "analyzer/rules/faults/suspects.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/findings/fault.h"
#include "analyzer/model/arguments.h"
#include "analyzer/model/op_order.h"
#include "common/text.h"
#include "format/api.h"
#include "format/cuda_codes.h"

struct culprit *culprit_create(struct arena *arena, const struct snapshot *snapshot,
                               const struct event_snapshot_op *op)
{
    struct culprit *culprit = ARENA_NEW(arena, struct culprit);
    culprit->op = op;
    culprit->stream = snapshot_stream(snapshot, op->stream);
    culprit->stack = process_stack(snapshot->process, op->stack);
    if (op->kind == OP_KERNEL)
        culprit->kernel = process_kernel(snapshot->process, op->kernel);
    if (culprit->kernel && *culprit->kernel->name) {
        culprit->symbol = culprit->kernel->name;
        culprit->name = arena_adopt(arena, demangle(culprit->symbol), g_free);
    } else if (op->kind == OP_KERNEL) {
        culprit->name = "an unnamed kernel";
    } else if (op->kind == OP_GRAPH) {
        culprit->name = "a graph launch";
    } else {
        culprit->name = arena_printf(arena, "%.*s", api_stem_length(op->call), op->call);
    }
    culprit->arguments = arguments_read(arena, snapshot, op, culprit->name);
    return culprit;
}

static bool is_in_live_buffer(const struct snapshot *snapshot, uint64_t address, uint64_t size)
{
    FOR_EACH (const struct event_snapshot_buffer, buffer, snapshot->buffers)
        if (!buffer->freed && address >= buffer->address && size <= buffer->size &&
            address - buffer->address <= buffer->size - size)
            return true;
    return false;
}

bool copy_can_fault(const struct snapshot *snapshot, const struct event_snapshot_op *op,
                    bool is_fill)
{
    int code = snapshot->event->code;
    if (code != ERROR_ILLEGAL_ADDRESS && code != ERROR_LAUNCH_FAILED)
        return false;
    return !op->size || !is_in_live_buffer(snapshot, op->destination, op->size) ||
           (!is_fill && !is_in_live_buffer(snapshot, op->source, op->size));
}

static bool was_in_flight(const struct order *order, const struct event_snapshot_op *op)
{
    return op->kind < OP_WAIT && order_could_have_started(order, op) &&
           !order_has_finished(order, op);
}

static bool can_fault(const struct snapshot *snapshot, const struct event_snapshot_op *op)
{
    if (op->kind == OP_COPY)
        return copy_can_fault(snapshot, op, g_str_has_prefix(op->call, "cuMemset"));
    /* A launch that returns the error was turned away by it, unless launches wait. */
    return op->state != OP_FAILED ||
           g_strcmp0(process_variable(snapshot->process, "CUDA_LAUNCH_BLOCKING"), "1") == 0;
}

bool suspects_of_fault(struct arena *arena, const struct snapshot *snapshot, GPtrArray *culprits)
{
    const struct order *order = order_create(arena, snapshot);
    FOR_EACH (const struct event_snapshot_op, op, snapshot->ops)
        if (was_in_flight(order, op) && can_fault(snapshot, op))
            g_ptr_array_add(culprits, culprit_create(arena, snapshot, op));
    if (culprits->len)
        return true;
    FOR_EACH (const struct event_snapshot_op, op, snapshot->ops)
        if (was_in_flight(order, op))
            g_ptr_array_add(culprits, culprit_create(arena, snapshot, op));
    return false;
}

GPtrArray *suspects_shown_as_ended(struct arena *arena, const struct snapshot *snapshot)
{
    GPtrArray *ended = arena_list(arena);
    FOR_EACH (const struct event_snapshot_op, op, snapshot->ops) {
        const struct event_snapshot_stream *stream = snapshot_stream(snapshot, op->stream);
        if (!stream || op->index != stream->done)
            continue;
        struct culprit *culprit = culprit_create(arena, snapshot, op);
        culprit->shown_as_ended = true;
        g_ptr_array_add(ended, culprit);
    }
    return ended;
}

uint64_t snapshot_unlisted(const struct snapshot *snapshot)
{
    uint64_t count = 0;
    FOR_EACH (const struct event_snapshot_stream, stream, snapshot->streams)
        count += stream->unlisted;
    return count;
}

bool finding_note_blind_spots(struct finding *finding, const struct snapshot *snapshot)
{
    guint before = finding->notes->len;
    uint64_t unlisted = snapshot_unlisted(snapshot);
    if (unlisted)
        finding_note(finding,
                     "%" PRIu64 " more operation%s in flight found no room in the record, so the "
                     "culprit may not be listed",
                     unlisted, plural(unlisted));
    if (!snapshot_is_whole(snapshot) || process_lost_events(snapshot->process))
        finding_note(finding, "part of the record is lost, so the culprit may be missing from it");
    if (snapshot->end && snapshot->end->misled &&
        !(finding->fault && finding->fault->confirms_counters))
        finding_note(finding, "the driver's progress counters proved wrong, so the culprit may be "
                              "an earlier launch; --marks on does without them");
    FOR_EACH (const struct culprit, culprit, finding->culprits) {
        if (culprit->shown_as_ended) {
            finding_note(finding,
                         "the driver's progress counter shows %s as ended, as it can after a fault",
                         culprit->name);
            break;
        }
    }
    if (snapshot->event->unhooked || trace_has_gap(snapshot->process->trace, GAP_HOOKING))
        finding_note(finding, "part of the run went unrecorded, and may have launched other work");
    return finding->notes->len > before;
}

static bool first_stands_out(const GPtrArray *culprits)
{
    if (culprits->len < 2)
        return false;
    const struct culprit *first = culprits->pdata[0], *second = culprits->pdata[1];
    if (second->is_remainder)
        return true;
    if (first->in_dump != second->in_dump)
        return second->evidence < EVIDENCE_STRONG;
    if (second->misfit >= first->misfit + DECISIVE_MISFIT)
        return true;
    return first->evidence == EVIDENCE_STRONG && second->evidence < EVIDENCE_STRONG;
}

void finding_weigh_culprits(struct finding *finding, bool doubt)
{
    if (finding->culprits->len != 1) {
        finding->certainty =
            first_stands_out(finding->culprits) ? CERTAINTY_LIKELY : CERTAINTY_CANDIDATES;
    } else {
        finding->certainty = doubt ? CERTAINTY_LIKELY : CERTAINTY_PROVEN;
    }
    if (!finding->culprits->len)
        return;
    const struct culprit *first = finding->culprits->pdata[0];
    finding->kernel = first->name;
    finding_identify(finding, "%s", first->name);
    finding_identify_site(finding, first->stack, first->symbol);
}
