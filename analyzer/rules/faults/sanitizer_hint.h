/* The compute-sanitizer command that looks at a fault again. */
#ifndef CUTRACE_ANALYZER_RULES_FAULTS_SANITIZER_HINT_H
#define CUTRACE_ANALYZER_RULES_FAULTS_SANITIZER_HINT_H

#include "analyzer/findings/finding.h"

/* Sets `sanitizer_command`, and adds it to the help if it is needed. The culprits are ranked. */
void sanitizer_suggest(struct finding *finding, const struct snapshot *snapshot, bool is_needed);

#endif
