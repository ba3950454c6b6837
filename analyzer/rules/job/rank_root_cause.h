/* Tells a rank's own failure from what another rank's failure does to it. */
#ifndef CUTRACE_ANALYZER_RULES_JOB_RANK_ROOT_CAUSE_H
#define CUTRACE_ANALYZER_RULES_JOB_RANK_ROOT_CAUSE_H

#include "analyzer/findings/finding.h"

/* True for the kinds of finding that ranks get when they wait for one that has failed. */
bool finding_may_follow_rank(const struct finding *finding);

#endif
