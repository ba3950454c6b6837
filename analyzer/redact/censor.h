/* Cleans the few kinds of name that a redacted report keeps. Results last as long as the arena. */
#ifndef CUTRACE_ANALYZER_REDACT_CENSOR_H
#define CUTRACE_ANALYZER_REDACT_CENSOR_H

#include "analyzer/report.h"

struct censor;

/* Learns the report's user and host names. The arena owns it. */
struct censor *censor_create(struct arena *arena, const struct report *report);

/* Each gives NULL for NULL, and blanks user and host names. */
const char *censor_name(const struct censor *censor, const char *name); /* paths lose folders */
const char *censor_file(const struct censor *censor, const char *path);
const char *censor_test(const struct censor *censor, const char *test); /* loses its parameters */

/* "host1", "host2" and so on. */
const char *censor_host(const struct censor *censor, const char *host);

#endif
