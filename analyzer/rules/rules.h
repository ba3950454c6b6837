/*
 * A rule looks at one process, adds findings, and sets `claimed` on the errors that it accounts
 * for. To add one, write its file and list it in rules.def. A new id is a row in
 * analyzer/explain/finding_kinds.def.
 */
#ifndef CUTRACE_ANALYZER_RULES_RULES_H
#define CUTRACE_ANALYZER_RULES_RULES_H

#include "analyzer/findings/report.h"

void rules_apply(struct report *report);

typedef void rule(struct report *report, const struct process *process);

#define RULE(name) rule rule_##name;
#include "analyzer/rules/rules.def"
#undef RULE

/* These look at the whole job, after the others. */
typedef void job_rule(struct report *report);

job_rule rule_reweigh;
job_rule rule_last_query;
job_rule rule_relevance;
job_rule rule_deaths;
job_rule rule_tests;
job_rule rule_hang_or_fault;
job_rule rule_collectives;
job_rule rule_ranks;
job_rule rule_unseen_runtimes;

/* Whether healthy programs get this error too. */
bool error_is_benign(const struct error *error);
void rule_unknown_interpreter(struct report *report);

#endif
