/* Places a fault in a kernel's source, from what the trace keeps of the kernel's code. */
#ifndef CUTRACE_ANALYZER_RULES_FAULTS_FAULT_SOURCE_H
#define CUTRACE_ANALYZER_RULES_FAULTS_FAULT_SOURCE_H

#include "analyzer/device_code/facts.h"
#include "analyzer/findings/fault.h"
#include "analyzer/findings/finding.h"

/* NULL if the trace has none. Every function below allows for that. */
const struct kernel_code *culprit_code(const struct finding *finding,
                                       const struct culprit *culprit);

/* The instruction at the fault's PC, or NULL if that is unknown or does not access memory. */
const struct code_access *fault_instruction(const struct finding *finding,
                                            const struct culprit *culprit,
                                            const struct fault *fault);

enum reach { REACH_NEVER, REACH_UNKNOWN, REACH_SHOWN };

struct pointer_use {
    enum reach reach;
    bool by_data;               /* one of those accesses has an index that was read from memory */
    uint32_t narrowest, widest; /* of those accesses, in bytes; 0 unless REACH_SHOWN */
};

/* Whether the kernel makes that kind of access through the pointer at this byte of its arguments.
 * An offset past them asks about all other addresses: variables, and pointers in memory.
 */
struct pointer_use culprit_pointer_use(const struct finding *finding, const struct culprit *culprit,
                                       uint32_t offset, enum fault_access access);

/*
 * Fills `fault->source`, with the likeliest place first, and adds a note that says it. Without a PC
 * the places are narrowed to `fault->pointer`, if that is set. True if the note names a line.
 */
bool fault_source_describe(struct finding *finding, const struct culprit *culprit,
                           struct fault *fault);

/* Among a frame and its callers, the one to show: the user's, rather than a header's. */
const struct device_frame *device_frame_site(const struct device_frame *frame);

#endif
