/* Words for a pointer to a tensor that PyTorch's allocator had taken back. */
#ifndef CUTRACE_ANALYZER_RULES_FAULTS_DROPPED_TENSOR_H
#define CUTRACE_ANALYZER_RULES_FAULTS_DROPPED_TENSOR_H

#include "analyzer/findings/finding.h"
#include "analyzer/model/arguments.h"

/* The notes begin with `lead`, such as "`bias` points to". */
void dropped_tensor_describe(struct finding *finding, const char *lead,
                             const struct pointer *pointer);
const char *dropped_tensor_help(const struct pointer *pointer);

#endif
