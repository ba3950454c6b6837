/* Lists the calls of a trace, or of a job. */
#ifndef CUTRACE_ANALYZER_OUTPUT_LOG_H
#define CUTRACE_ANALYZER_OUTPUT_LOG_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* A filter that is zero lets everything through. */
struct log_options {
    bool errors;
    const char *call, *kernel, *test; /* shell patterns */
    uint32_t pid, thread, last, rank;
    bool by_rank, stacks, summary;
};

/* Gaps in the trace are told to `warnings`. On failure, free() the error. */
bool log_write(const char *trace, const struct log_options *options, FILE *out, FILE *warnings,
               char **error);

#endif
