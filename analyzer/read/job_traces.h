/* Finds the traces of a job. */
#ifndef CUTRACE_ANALYZER_READ_JOB_TRACES_H
#define CUTRACE_ANALYZER_READ_JOB_TRACES_H

#include <glib.h>
#include <stdbool.h>

/* Adds the paths of the traces in `path`, which is one trace or a job's folder, for g_free(). */
bool job_list_traces(const char *path, GPtrArray *traces, char **error);

#endif
