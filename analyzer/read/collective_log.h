/* Decodes what a page holds of NCCL's calls. The traced program could write anything into it. */
#ifndef CUTRACE_ANALYZER_READ_COLLECTIVE_LOG_H
#define CUTRACE_ANALYZER_READ_COLLECTIVE_LOG_H

#include "analyzer/model/collectives.h"
#include "format/page_reader.h"

/* NULL if the page has none. */
struct collectives *page_collectives(struct arena *arena, struct whole_page whole);

#endif
