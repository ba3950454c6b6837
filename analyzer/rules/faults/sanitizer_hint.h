/* The compute-sanitizer command that looks at a fault again. */
#ifndef CUTRACE_ANALYZER_RULES_FAULTS_SANITIZER_HINT_H
#define CUTRACE_ANALYZER_RULES_FAULTS_SANITIZER_HINT_H

#include "analyzer/findings/finding.h"

/* Sets `sanitizer_command`, and adds it to the help. The culprits are ranked and weighed. */
void sanitizer_suggest(struct finding *finding, const struct snapshot *snapshot);

#endif
