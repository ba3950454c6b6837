/* What the rules about compilers share. */
#ifndef CUTRACE_ANALYZER_RULES_SETUP_COMPILER_REJECTED_H
#define CUTRACE_ANALYZER_RULES_SETUP_COMPILER_REJECTED_H

#include "analyzer/findings/report.h"

/* Notes its first errors, and keeps all of it as the detail "log". Returns the first, or "". */
const char *finding_note_compiler_log(struct finding *finding, const char *log);

/* compiler_jit.c: the part of rule_compilers that is about the driver. */
void rule_driver_jit(struct report *report, const struct process *process);

#endif
