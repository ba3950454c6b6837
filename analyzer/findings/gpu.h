/* Which GPU a finding is about. */
#ifndef CUTRACE_ANALYZER_FINDINGS_GPU_H
#define CUTRACE_ANALYZER_FINDINGS_GPU_H

#include "analyzer/findings/finding.h"

/* Its UUID, or NULL. */
const char *finding_gpu(const struct finding *finding);

#endif
