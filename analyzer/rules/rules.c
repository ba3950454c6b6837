#include "analyzer/rules/rules.h"

#include "analyzer/findings/suppressions.h"

static rule *const rules[] = {
#define RULE(name) rule_##name,
#include "analyzer/rules/rules.def"
#undef RULE
};

void rules_apply(struct report *report)
{
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++)
        FOR_EACH (const struct trace, trace, report->traces)
            FOR_EACH (const struct process, process, trace->processes)
                rules[i](report, process);
    rule_reweigh(report);
    rule_last_query(report);
    rule_deaths(report);
    rule_tests(report);
    suppressions_apply(report);
    rule_collectives(report);
    rule_hang_or_fault(report); /* after that, so that a suppression of the hang holds */
    rule_relevance(report);     /* after that, since a suppressed fault explains nothing */
    rule_ranks(report);
    rule_unseen_runtimes(report);
    rule_unknown_interpreter(report);
}
