/* What all findings with one id have in common. The rows are in finding_kinds.def. */
#ifndef CUTRACE_ANALYZER_EXPLAIN_FINDING_KINDS_H
#define CUTRACE_ANALYZER_EXPLAIN_FINDING_KINDS_H

#include <stdbool.h>

enum severity { SEVERITY_ERROR, SEVERITY_WARNING, SEVERITY_NOTE };
enum class { CLASS_CODE, CLASS_BUILD, CLASS_ENVIRONMENT, CLASS_RESOURCES, CLASS_HARDWARE };

enum finding_trait {
    TRAIT_NOTICED_LATE = 1 << 0,    /* its time is when it was noticed, not when it arose */
    TRAIT_STALL = 1 << 1,           /* its work is still running, and no call got an error */
    TRAIT_PROCESS_END = 1 << 2,     /* it is about how a process ended */
    TRAIT_MAY_FOLLOW_CALL = 1 << 3, /* an earlier failed call may explain it, and absorb it */
    TRAIT_LIBRARY = 1 << 4,         /* it is about finding a library other than the driver */
    TRAIT_SURVIVABLE = 1 << 5, /* a program can go past it, and then it is kept off the screen */
    TRAIT_FATAL = 1 << 6,      /* nothing that happens later undoes it, so it is reported at once */
};

enum finding_kind {
#define FINDING_KIND(name, ...) FINDING_##name,
#include "analyzer/explain/finding_kinds.def"
#undef FINDING_KIND
    FINDING_KIND_COUNT
};

struct finding_kind_info {
    const char *id;
    enum severity severity; /* this and `class` are defaults, which a rule may change */
    enum class class;
    unsigned traits;
    /* Names, between spaces, of the details that --redact keeps: limits, sizes and versions. */
    const char *public_details;
    /* The text of `cutrace explain`. */
    const char *summary, *meaning, *causes, *fix;
    const char *failing, *corrected; /* examples, or NULL */
};

extern const struct finding_kind_info finding_kinds[FINDING_KIND_COUNT];

#define FOR_EACH_FINDING_KIND(info)                                                                \
    for (const struct finding_kind_info *info = finding_kinds;                                     \
         info < finding_kinds + FINDING_KIND_COUNT; info++)

bool finding_kind_has_public_detail(enum finding_kind kind, const char *name);

#endif
