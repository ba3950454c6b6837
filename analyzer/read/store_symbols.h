/* Keeps the names of a trace's host addresses in it, for readers on other machines. */
#ifndef CUTRACE_ANALYZER_READ_STORE_SYMBOLS_H
#define CUTRACE_ANALYZER_READ_STORE_SYMBOLS_H

#include <stdbool.h>

/* Resolves the addresses against this machine's files. A failure sets *error; free() it. */
bool trace_store_symbols(const char *trace, char **error);

/* The same for a trace that is already loaded. */
struct trace;
bool trace_save_symbols(const struct trace *trace, char **error);

#endif
