/* An access whose address is no multiple of its size: in which argument, and through what. */
#include <inttypes.h>

#include "analyzer/rules/faults/cause/cause.h"
#include "analyzer/rules/faults/cause/origin.h"
#include "analyzer/rules/faults/fault_source.h"

/* The pointer that lies closest below the address in the same buffer. True if it has no rival. */
static bool find_pointer(struct finding *finding, const struct culprit *culprit)
{
    struct fault *fault = finding->fault;
    unsigned found = 0;
    FOR_EACH (const struct argument, argument, culprit->arguments) {
        FOR_EACH (const struct pointer, pointer, argument->pointers) {
            uint32_t offset = argument->parameter.offset + pointer->offset;
            if (!pointer->buffer || pointer->address > fault->address ||
                fault->address - pointer->buffer->address >= pointer->buffer->size ||
                culprit_pointer_use(finding, culprit, offset, fault->access).reach == REACH_NEVER)
                continue;
            found++;
            if (!fault->pointer || pointer->address > fault->pointer->address) {
                fault->argument = argument;
                fault->pointer = pointer;
            }
        }
    }
    return found == 1;
}

/* An argument that, as the length of a row, puts the access at an aligned place in some row. */
static bool explain_pitch(struct finding *finding, const struct culprit *culprit, uint32_t width)
{
    struct fault *fault = finding->fault;
    uint64_t offset = fault->address - fault->pointer->address;
    uint64_t elements[] = {MAX(fault->argument->parameter.alignment, 1), 1};
    FOR_EACH (const struct argument, number, culprit->arguments) {
        for (size_t i = 0; i < G_N_ELEMENTS(elements); i++) {
            int64_t value;
            if (!argument_as_integer(number, &value) || value < width || (uint64_t)value > offset)
                continue;
            uint64_t pitch = (uint64_t)value * elements[i];
            if (pitch > offset || pitch % width == 0 || offset % pitch % width)
                continue;
            finding_note(finding,
                         "probably the cause: %s (%" PRId64 ") makes rows of %" PRIu64
                         " bytes, so row %" PRIu64 " starts at no multiple of %u",
                         number->label, value, pitch, offset / pitch, width);
            finding_help(finding,
                         "pad each row to %" PRIu64 " bytes, as cudaMallocPitch does, or use a "
                         "narrower access",
                         (pitch / width + 1) * width);
            fault->cause = "pitch";
            return true;
        }
    }
    return false;
}

static void explain_offset(struct finding *finding, const struct culprit *culprit, const char *name,
                           uint32_t width)
{
    struct fault *fault = finding->fault;
    uint64_t start = fault->pointer->address;
    if (width ? start % width : fault->address == start) {
        if (width)
            finding_note(finding, "%s itself lies %" PRIu64 " bytes past a multiple of %u", name,
                         start % width, width);
        finding_help(finding, "pass an aligned pointer (copy a slice that starts mid-way), or use "
                              "a narrower access for one that is not");
        fault->cause = "misaligned-pointer";
    } else if (!width || !explain_pitch(finding, culprit, width)) {
        finding_help(finding, "keep the offset a multiple of the access's size, or use a narrower "
                              "access");
        fault->cause = "misaligned-offset";
    }
}

struct explanation explain_misaligned(struct finding *finding, const struct snapshot *snapshot,
                                      const struct culprit *culprit)
{
    struct fault *fault = finding->fault;
    struct arena *arena = finding->arena;
    if (!fault->has_address || !culprit)
        return (struct explanation){.is_open = true};
    const struct code_access *instruction = fault_instruction(finding, culprit, fault);
    uint32_t width =
        instruction && fault->address % MAX(instruction->width, 1) ? instruction->width : 0;
    const char *did = width ? arena_printf(arena, "%s %u bytes", access_verb(fault->access), width)
                            : "made a misaligned access";
    const char *need = width ? arena_printf(arena, ", which needs an alignment of %u", width) : "";
    struct explanation explanation = {.is_open = !instruction};
    enum warp_space space = warp_space_of(snapshot->exception->status);
    if (space == WARP_SPACE_SHARED || space == WARP_SPACE_LOCAL) {
        explanation.what =
            arena_printf(arena, "%s in %s memory at %#" PRIx64 "%s", did,
                         space == WARP_SPACE_SHARED ? "shared" : "local", fault->address, need);
        finding_help(finding,
                     "declare the array with alignas(%u), and keep offsets into it "
                     "multiples of that",
                     width ? width : 16);
        return explanation;
    }
    explanation.is_guess = !find_pointer(finding, culprit) && fault->pointer;
    if (!fault->pointer) {
        explanation.what = arena_printf(arena, "%s at %#" PRIx64 "%s", did, fault->address, need);
        return explanation;
    }
    const char *name = pointer_label(arena, fault->argument, fault->pointer);
    explanation.what = arena_printf(arena, "%s at byte %" PRIu64 " of %s%s", did,
                                    fault->address - fault->pointer->address, name, need);
    explain_offset(finding, culprit, name, width);
    return explanation;
}
