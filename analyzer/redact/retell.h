/* A redacted finding's sentences, written anew from its facts. */
#ifndef CUTRACE_ANALYZER_REDACT_RETELL_H
#define CUTRACE_ANALYZER_REDACT_RETELL_H

#include "analyzer/redact/censor.h"

/* Gives the copy, whose other fields are in place, its title, notes, details and help. */
void retell(const struct censor *censor, const struct finding *original, struct finding *copy);

#endif
