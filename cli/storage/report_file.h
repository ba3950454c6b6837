/* Report files that are checked before the command runs and written after it. */
#ifndef CUTRACE_CLI_STORAGE_REPORT_FILE_H
#define CUTRACE_CLI_STORAGE_REPORT_FILE_H

#include <stdio.h>

#include "analyzer/analyzer.h"

/* Leaves no file behind and changes none. */
bool report_file_check(const char *path, char **error);

/* Whether what is written there cannot be replaced: it is a pipe, a device or a standard stream. */
bool report_file_is_stream(const char *path);

/* Whether it is a regular file with a JSON or JUnit report of ours, and no standard stream's. */
bool report_file_holds_report(const char *path);

/* Makes other ranks wait until the descriptor is closed. -1 for anything but a regular file. */
int report_file_lock(const char *path);

bool report_file_write(const char *path, void (*format)(const struct report *, FILE *),
                       const struct report *report, char **error);

#endif
