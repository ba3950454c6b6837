#include "analyzer/rules/faults/pinned_reuse.h"

#include <inttypes.h>

#include "analyzer/model/arguments.h"

/* From other host memory, the driver takes the data before the call returns. */
static const struct event_snapshot_buffer *pinned_buffer_at(const struct snapshot *snapshot,
                                                            uint64_t address)
{
    FOR_EACH (const struct event_snapshot_buffer, buffer, snapshot->buffers)
        if ((buffer->kind == BUFFER_PINNED || buffer->kind == BUFFER_REGISTERED) &&
            !buffer->freed && address - buffer->address < buffer->size)
            return buffer;
    return NULL;
}

/* The argument that the earlier copy filled for the culprit, which was queued between the two. */
static const struct argument *argument_fed(const struct culprit *culprit,
                                           const struct event_snapshot_repeated_copy *copy)
{
    if (culprit->op->kind != OP_KERNEL || culprit->op->time < copy->time ||
        culprit->op->time > copy->next_time)
        return NULL;
    FOR_EACH (const struct argument, argument, culprit->arguments)
        FOR_EACH (const struct pointer, pointer, argument->pointers)
            if (pointer->address - copy->destination < copy->size)
                return argument;
    return NULL;
}

static void describe(struct finding *finding, const struct culprit *culprit,
                     const struct argument *argument,
                     const struct event_snapshot_repeated_copy *copy)
{
    const char *place = finding_place(finding, process_stack(finding->process, copy->stack));
    const char *next = finding_place(finding, process_stack(finding->process, copy->next_stack));
    const char *whose =
        finding->culprits->len > 1 ? arena_printf(finding->arena, " of %s", culprit->name) : "";
    finding_note(finding,
                 "%s%s was filled by an asynchronous copy from pinned host memory%s; the next copy "
                 "from that memory was queued%s without a wait for this one",
                 argument->label, whose, place, g_str_equal(place, next) ? "" : next);
    finding_help(finding,
                 "if the host rewrites that memory for each copy, the kernel may have got later "
                 "data: wait for an event after the copy first, or use a new pinned buffer");
    finding_detail(finding, "pinned_source",
                   arena_printf(finding->arena, "%#" PRIx64, copy->source));
}

void pinned_reuse_hint(struct finding *finding, const struct snapshot *snapshot)
{
    const GPtrArray *events = process_events(snapshot->process, EVENT_snapshot_repeated_copy);
    FOR_EACH (const struct culprit, culprit, finding->culprits) {
        FOR_EACH (const struct event, event, events) {
            const struct event_snapshot_repeated_copy *copy = &event->as.snapshot_repeated_copy;
            const struct argument *argument =
                copy->snapshot == snapshot->event->id ? argument_fed(culprit, copy) : NULL;
            if (argument && pinned_buffer_at(snapshot, copy->source)) {
                describe(finding, culprit, argument, copy);
                return;
            }
        }
        /* With one culprit singled out, what fed the others is beside the point. */
        if (finding->certainty != CERTAINTY_CANDIDATES)
            return;
    }
}
