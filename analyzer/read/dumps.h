/* Reads a trace's GPU core dumps. */
#ifndef CUTRACE_ANALYZER_READ_DUMPS_H
#define CUTRACE_ANALYZER_READ_DUMPS_H

#include "analyzer/model/model.h"

/* After the stalls, which say whether --hang-kill asked for one. */
void trace_read_dumps(struct trace *trace);

#endif
