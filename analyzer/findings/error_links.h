/* Ties a finding to the recorded errors that it accounts for. */
#ifndef CUTRACE_ANALYZER_FINDINGS_ERROR_LINKS_H
#define CUTRACE_ANALYZER_FINDINGS_ERROR_LINKS_H

#include "analyzer/findings/finding.h"

/* A rule says which errors a finding was made for, and which follow from it. */
void finding_add_cause_error(const struct finding *finding, uint32_t error);
void finding_add_follow_on_error(const struct finding *finding, uint32_t error, int code);
void finding_join_errors(const struct finding *cause, const struct finding *effect);

struct error_link {
    uint32_t error;
    bool follows;
};

/* struct error_link */
const GPtrArray *finding_error_links(const struct finding *finding);

#endif
