/* The log's lines on their way out: merged across traces, cut to the last few, and escaped. */
#ifndef CUTRACE_ANALYZER_OUTPUT_LOG_LINES_H
#define CUTRACE_ANALYZER_OUTPUT_LOG_LINES_H

#include <stdio.h>

#include "analyzer/model/model.h"
#include "analyzer/output/log.h"

/* What it points to, but for the text, must outlive the lines. */
struct line {
    char *text;
    const struct process *process;
    uint32_t thread;
    uint64_t time;
    const struct stack *stack;
    const char *symbol, *test;
    bool is_call;
};

struct lines;

/* The lines of several traces wait in a temporary file. NULL if there can be none. */
struct lines *lines_create(const struct log_options *options, const GPtrArray *traces, FILE *out,
                           char **error);
void lines_destroy(struct lines *lines);

/* Takes the text. */
void lines_add(struct lines *lines, struct line line);
void lines_end_trace(struct lines *lines);
bool lines_finish(struct lines *lines, char **error);

double lines_seconds(const struct lines *lines, const struct trace *trace, uint64_t time);

#endif
