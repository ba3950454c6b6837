/* A job's timeline in the Trace Event Format, which Perfetto opens. */
#ifndef CUTRACE_ANALYZER_OUTPUT_TIMELINE_PERFETTO_H
#define CUTRACE_ANALYZER_OUTPUT_TIMELINE_PERFETTO_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct report;

struct export_options {
    int64_t rank;      /* or -1 for all */
    uint32_t pid;      /* or 0 for all */
    uint64_t from, to; /* nanoseconds from the job's first use of CUDA */
};

/* Holds no event in memory. Gaps are told to `warnings`. On failure, free() the error. */
bool report_export(const struct report *report, const struct export_options *options, FILE *out,
                   FILE *warnings, char **error);

#endif
