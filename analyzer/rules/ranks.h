/* Tells a rank's own failure from what another rank's failure does to it. */
#ifndef CUTRACE_ANALYZER_RULES_RANKS_H
#define CUTRACE_ANALYZER_RULES_RANKS_H

#include "analyzer/finding.h"

/* True for the kinds of finding that ranks get when they wait for one that has failed. */
bool finding_may_follow_rank(const struct finding *finding);

#endif
