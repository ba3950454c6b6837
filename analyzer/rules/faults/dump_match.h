/* Joins a GPU core dump to the suspects of a fault or a hang. */
#ifndef CUTRACE_ANALYZER_RULES_FAULTS_DUMP_MATCH_H
#define CUTRACE_ANALYZER_RULES_FAULTS_DUMP_MATCH_H

#include "analyzer/dump/dump.h"
#include "analyzer/findings/finding.h"

/* Drops the culprits that the finding's dump rules out. False if it fits none of them. */
bool fault_dump_narrow(struct finding *finding);

#endif
