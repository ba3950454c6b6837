/* A redacted finding's sentences, written anew from its facts. */
#ifndef CUTRACE_ANALYZER_FINDINGS_REDACT_TEXT_H
#define CUTRACE_ANALYZER_FINDINGS_REDACT_TEXT_H

#include "analyzer/findings/redact_names.h"

/* Gives the copy, whose other fields are in place, its title, notes, details and help. */
void redact_text(const struct redactor *redactor, const struct finding *original,
                 struct finding *copy);

#endif
