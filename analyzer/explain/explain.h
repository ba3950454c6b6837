/* What the finding ids and CUDA's error codes mean. */
#ifndef CUTRACE_ANALYZER_EXPLAIN_EXPLAIN_H
#define CUTRACE_ANALYZER_EXPLAIN_EXPLAIN_H

#include <stdbool.h>
#include <stdio.h>

enum cuda_api { CUDA_DRIVER_API, CUDA_RUNTIME_API };

/* One line in lower case, with no full stop. NULL if that API has no such code. */
const char *explain_code_meaning(enum cuda_api api, int code);

/* `topic` is a finding id, or a code's number or name, in any case. False if it is none of them. */
bool explain_write(const char *topic, FILE *out);

void explain_write_ids(FILE *out);

/* The id of the finding that reports a library's status of that name, or NULL. */
const char *explain_finding_of_status(const char *topic);

/* The known topic that is most like an unknown one, or NULL. Needs g_free(). */
char *explain_suggest(const char *topic);

#endif
