/* For the rules that know how a process ended. */
#ifndef CUTRACE_ANALYZER_RULES_FAULTS_UNFINISHED_WORK_H
#define CUTRACE_ANALYZER_RULES_FAULTS_UNFINISHED_WORK_H

#include "analyzer/findings/report.h"

#define NOTE_TOO_SHORT "it had not stood still for long enough to call it a hang"

/* The note on the work that the process's end cut off, or NULL. */
struct finding *unfinished_work_find(const struct report *report, const struct process *process);

/* `how` takes the place of the note's guess. */
void unfinished_work_explain(struct finding *note, const char *how);

/* Whether the work had stood still for a while; and for much longer than the process's others. */
bool unfinished_work_stalled(const struct finding *note);
bool unfinished_work_is_suspect(const struct finding *note);

/* Whether the work had stood still for much longer than the process's work ever had. */
bool unfinished_work_stood_still(const struct finding *note);

#endif
