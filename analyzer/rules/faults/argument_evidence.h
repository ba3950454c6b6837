/* What the suspects' arguments say about a fault. */
#ifndef CUTRACE_ANALYZER_RULES_FAULTS_ARGUMENT_EVIDENCE_H
#define CUTRACE_ANALYZER_RULES_FAULTS_ARGUMENT_EVIDENCE_H

#include "analyzer/findings/finding.h"

/* Sets each culprit's `evidence`, and marks the suspicious pointers. */
void evidence_weigh(struct finding *finding, const struct snapshot *snapshot);

/* Adds notes and help for the ranked culprits, and claims a failed allocation that it blames. */
void evidence_describe(struct finding *finding, const struct snapshot *snapshot);

#endif
