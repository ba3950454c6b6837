/* A line on the terminal while a slow analysis runs. It is erased afterwards. */
#ifndef CUTRACE_COMMON_SPINNER_H
#define CUTRACE_COMMON_SPINNER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* Whether the stream is a terminal that understands escape sequences. */
bool is_capable_terminal(FILE *stream);

/* Shows nothing for the first second, nor unless standard error is a terminal that we may use. */
void progress_start(void);
/* Draws the line, if it is due. May be called at any time. */
void progress_count(size_t traces_read, size_t traces);
void progress_stop(void);

#endif
