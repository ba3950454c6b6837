/* Turns lines of Python, Julia or C++ into the one line that a traceback shows. */
#ifndef CUTRACE_ANALYZER_SYMBOLS_STATEMENT_H
#define CUTRACE_ANALYZER_SYMBOLS_STATEMENT_H

#include <stddef.h>

#define STATEMENT_WIDTH 100

/* For a whole file: blanks each string past its first line, where it would be taken for code. */
void statement_blank_long_strings(char *source);

/*
 * The first line, and those that its open brackets take in, with secrets masked. It is UTF-8 of at
 * most STATEMENT_WIDTH characters, and may be empty. g_free() it.
 */
char *statement_read(const char *const *lines, size_t count);

#endif
