/* Joins a GPU core dump to the suspects of a fault or a hang. */
#ifndef CUTRACE_ANALYZER_RULES_FAULTS_DUMP_MATCH_H
#define CUTRACE_ANALYZER_RULES_FAULTS_DUMP_MATCH_H

#include "analyzer/dump/dump.h"
#include "analyzer/findings/finding.h"

/* NULL if the process left none. If one cannot be read, `problem` says why. */
const struct dump *fault_dump_load(struct arena *arena, const struct process *process,
                                   const char **problem);
/* The same for the dump that --hang-kill asked for. */
const struct dump *hang_dump_load(struct arena *arena, const struct process *process,
                                  const char **problem);

/* Drops the culprits that the finding's dump rules out. False if it fits none of them. */
bool fault_dump_narrow(struct finding *finding);

#endif
