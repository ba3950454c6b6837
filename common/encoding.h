/* Turns the bytes of a text file into a string. */
#ifndef CUTRACE_COMMON_ENCODING_H
#define CUTRACE_COMMON_ENCODING_H

#include <stddef.h>

/*
 * UTF-8 as it is, or UTF-16 if a byte-order mark says so. The mark and any NULs at the end are
 * dropped. For g_free(); or NULL, and `problem` is a phrase that names the cause.
 */
char *text_decode(const void *bytes, size_t size, const char **problem);

#endif
