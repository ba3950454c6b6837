/* Says why a kernel faulted, from the driver's record of the fault and the culprit's arguments. */
#ifndef CUTRACE_ANALYZER_RULES_FAULTS_CAUSE_CAUSE_H
#define CUTRACE_ANALYZER_RULES_FAULTS_CAUSE_CAUSE_H

#include "analyzer/findings/fault.h"
#include "analyzer/findings/finding.h"

/* record.c. What the record and the error code say by themselves; NULL if that is nothing. */
struct fault *fault_read(struct arena *arena, const struct snapshot *snapshot);

/*
 * match.c. Sets each culprit's `misfit` from the fault's address, PC or assertion, and leaves out
 * those that a verified PC clears. Call it after their arguments have been weighed.
 */
void fault_match_culprits(struct finding *finding, const struct snapshot *snapshot);
/* Notes it if the PC lies in a kernel that is no suspect, as when a counter ended too soon. */
void fault_note_other_kernel(struct finding *finding, const struct snapshot *snapshot);

/* assertion.c. NULL if the driver's text was not seen. */
const struct assertion *assertion_read(struct arena *arena, const struct snapshot *snapshot);
/* How likely the culprit is to fail the finding's assertion, up to 1. */
double assertion_weigh(const struct finding *finding, const struct culprit *culprit);

/* What the first culprit did, for the title: "read 12 KiB past the end of `logits`". */
struct explanation {
    const char *what;    /* NULL if the error code says as much */
    const char *plainly; /* the part of that which holds whoever did it, or NULL */
    bool is_guess;
    bool is_open; /* a second run could tell the user more */
};

/* explain.c. Fills in the rest of the fault, and adds notes and help. */
struct explanation fault_explain(struct finding *finding, const struct snapshot *snapshot);

/* "read", "wrote", or "accessed" where that is not known; and the same before an object. */
const char *access_verb(enum fault_access access);
const char *access_transitive_verb(enum fault_access access);

/* Each explains one kind of fault, in a file of that name. */
struct explanation explain_bad_address(struct finding *finding, const struct snapshot *snapshot,
                                       struct culprit *culprit);
struct explanation explain_misaligned(struct finding *finding, const struct snapshot *snapshot,
                                      const struct culprit *culprit);
struct explanation explain_assertion(struct finding *finding, const struct snapshot *snapshot);
/* on_chip.c */
struct explanation explain_shared_range(struct finding *finding, const struct snapshot *snapshot,
                                        const struct culprit *culprit);
struct explanation explain_stack_overflow(struct finding *finding, const struct snapshot *snapshot,
                                          const struct culprit *culprit);

#endif
