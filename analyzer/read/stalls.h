/* Reads a trace's stalls. */
#ifndef CUTRACE_ANALYZER_READ_STALLS_H
#define CUTRACE_ANALYZER_READ_STALLS_H

#include "analyzer/model/stall.h"

void trace_read_stalls(struct trace *trace);

/* Gives NULL if the file is damaged. */
typedef struct stall *stall_reader(struct process *process, const char *path);

/* The same for files of another format. */
void trace_read_stalls_with(struct trace *trace, const char *suffix, stall_reader *read);

#endif
