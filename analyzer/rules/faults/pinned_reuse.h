/* A pinned host buffer that was given to a new copy while an earlier one had yet to read it. */
#ifndef CUTRACE_ANALYZER_RULES_FAULTS_PINNED_REUSE_H
#define CUTRACE_ANALYZER_RULES_FAULTS_PINNED_REUSE_H

#include "analyzer/findings/finding.h"

/* Adds a hint if that earlier copy fed one of the ranked culprits. It is no evidence of guilt. */
void pinned_reuse_hint(struct finding *finding, const struct snapshot *snapshot);

#endif
