/* The signals that the launcher received or sent. Times are CLOCK_MONOTONIC, or 0 for never. */
#ifndef CUTRACE_ANALYZER_HANG_SIGNALS_H
#define CUTRACE_ANALYZER_HANG_SIGNALS_H

#include "analyzer/model.h"

void signals_note_received(const char *pages, int signal, uint64_t time);
void signals_note_kill(const char *pages, uint64_t time);

/* When it first came. It reached the command too, directly or passed on. */
uint64_t trace_signal_time(const struct trace *trace, int signal);

/* When --hang-kill began to end the command's processes. */
uint64_t trace_kill_time(const struct trace *trace);

#endif
