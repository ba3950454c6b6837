/* What a process was doing when it died, from its progress page. */
#ifndef CUTRACE_ANALYZER_RULES_JOB_LAST_ACTIVITY_H
#define CUTRACE_ANALYZER_RULES_JOB_LAST_ACTIVITY_H

#include "analyzer/findings/finding.h"

/*
 * Points the finding at the call in progress, or else notes the last call, and adds either to the
 * fingerprint if `identify`. Gives the words for a title, such as " during cuModuleLoad", or "".
 */
const char *finding_note_last_activity(struct finding *finding, bool identify);

#endif
