#include "analyzer/rules/faults/dropped_tensor.h"

static const char *life_of(struct finding *finding, const struct event_snapshot_tensor *tensor)
{
    const char *made = finding_place(finding, process_stack(finding->process, tensor->made_stack));
    const char *dropped =
        finding_place(finding, process_stack(finding->process, tensor->dropped_stack));
    return !*made || g_str_equal(made, dropped)
               ? arena_printf(finding->arena, "%sdropped%s", *made ? "made and " : "", dropped)
               : arena_printf(finding->arena, "made%s and dropped%s", made, dropped);
}

void dropped_tensor_describe(struct finding *finding, const char *lead,
                             const struct pointer *pointer)
{
    const struct event_snapshot_tensor *tensor = pointer->tensor;
    finding_note(finding, "%s %s that was %s%s%s", lead,
                 finding_keep(finding, pointer_describe_buffer(pointer)),
                 tensor->is_doubtful ? "probably " : "", life_of(finding, tensor),
                 pointer->target == TARGET_FREED_EARLY ? ", after this launch was queued"
                 : tensor->graph && !tensor->is_former ? ", after the graph was captured"
                                                       : "");
    /* The last owner is a loop's, which may only have moved in later. */
    const struct event_snapshot_tensor *earlier = pointer->earlier_tensor;
    if (earlier && earlier->made_stack && earlier->address == pointer->address)
        finding_note(finding, "the address may also be from an earlier tensor there, of %s, %s",
                     finding_size(finding, earlier->size), life_of(finding, earlier));
    if (pointer->buffer->freed)
        finding_note(finding,
                     "PyTorch gave that memory back to the driver%s, which only exposed "
                     "the stale pointer",
                     finding_place(finding, pointer->release_stack));
}

const char *dropped_tensor_help(const struct pointer *pointer)
{
    if (pointer->target == TARGET_FREED_EARLY)
        return "call record_stream() on a tensor that another stream uses";
    return pointer->tensor->graph
               ? "a graph keeps the addresses that it was captured with: keep that tensor and "
                 "change it in place, or capture again"
               : "keep a reference to the tensor for as long as its address is in use: data_ptr() "
                 "does not keep it alive";
}
