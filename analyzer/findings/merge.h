/* Makes one finding of those with one fingerprint. */
#ifndef CUTRACE_ANALYZER_FINDINGS_MERGE_H
#define CUTRACE_ANALYZER_FINDINGS_MERGE_H

#include "analyzer/findings/finding.h"

/* The most severe and earliest stands for the others, and the new list is in that order too. */
GPtrArray *findings_merge(struct arena *arena, GPtrArray *findings);

#endif
