/* Cleans the few kinds of name that a redacted report keeps. Results last as long as the arena. */
#ifndef CUTRACE_ANALYZER_FINDINGS_REDACT_NAMES_H
#define CUTRACE_ANALYZER_FINDINGS_REDACT_NAMES_H

#include "analyzer/findings/report.h"

struct redactor;

/* Learns the report's user and host names. The arena owns it. */
struct redactor *redactor_create(struct arena *arena, const struct report *report);

/* Each gives NULL for NULL, and blanks user and host names. */
const char *redactor_name(const struct redactor *redactor,
                          const char *name); /* paths lose folders */
const char *redactor_file(const struct redactor *redactor, const char *path);
const char *redactor_test(const struct redactor *redactor,
                          const char *test); /* loses its parameters */

/* "host1", "host2" and so on. */
const char *redactor_host(const struct redactor *redactor, const char *host);

#endif
