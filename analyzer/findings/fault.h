/* What is known of the access or instruction that faulted. */
#ifndef CUTRACE_ANALYZER_FINDINGS_FAULT_H
#define CUTRACE_ANALYZER_FINDINGS_FAULT_H

#include "analyzer/model/arguments.h"

enum fault_kind {
    FAULT_UNKNOWN,
    FAULT_UNMAPPED,
    FAULT_PROTECTION,
    FAULT_MISALIGNED,
    FAULT_SHARED_RANGE,
    FAULT_STACK_OVERFLOW,
    FAULT_ILLEGAL_INSTRUCTION,
    FAULT_ASSERT,
    FAULT_TRAP,
};

enum fault_access { ACCESS_UNKNOWN, ACCESS_READ, ACCESS_WRITE, ACCESS_ATOMIC };

/* A place in device code. */
struct device_frame {
    const char *function; /* demangled; NULL if unknown */
    const char *file;     /* NULL without line info */
    uint32_t line;
    uint64_t offset;                   /* of the instruction, in its function */
    const struct device_frame *caller; /* into which this was inlined, or NULL */
};

/* The parts of the text that the driver prints. */
struct assertion {
    struct device_frame place;
    const char *block, *thread, *condition;
};

struct fault {
    enum fault_kind kind;
    enum fault_access access;
    bool from_record;       /* or else the error code alone tells of it */
    bool confirms_counters; /* the PC lies in the launch that they stopped at */
    bool has_address;
    bool exact; /* or else `address` is that of a 4 KiB page */
    uint64_t address;

    /* The pointer that the address derives from, or NULL; and the first culprit's argument that
     * holds it, or NULL if the kernel got it elsewhere. */
    const struct pointer *pointer;
    const struct argument *argument;
    const char *cause; /* the kind of mistake, as the JSON names it; or NULL */
    bool is_guess;     /* the text says "probably" of these */

    bool has_pc;
    uint64_t pc_offset; /* from the entry of the first culprit's kernel */
    /* struct device_frame: the instruction's place, or without a PC those that could be it. */
    GPtrArray *source;
    const struct assertion *assertion; /* for the rules; NULL if no such text was seen */
    const char *message;               /* an assertion's text, or NULL */
};

/* Each gives NULL for what is unknown. */
const char *fault_kind_name(enum fault_kind kind);
const char *fault_access_name(enum fault_access access);

/* Whether the GPU's memory unit refused the access. */
bool fault_is_bad_address(const struct fault *fault);

#endif
