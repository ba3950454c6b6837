#include "analyzer/rules/rules.h"

#include "analyzer/findings/suppressions.h"

/* An earlier rule has the first pick of the errors. */
static rule *const rules[] = {
    rule_kernel_fault, /* everything after a fault follows from it */
    rule_kernel_exception,
    rule_fork_after_init,
    rule_driver_setup,
    rule_libraries, /* the wrong library explains a refusal by a compiler or NVML */
    rule_compilers,
    rule_nvml_unavailable,
    rule_ptx_too_new,
    rule_arch_mismatch,
    rule_benign_errors, /* after the rules that know better when a probe fails
                         */
    rule_capture_invalidated,
    rule_out_of_memory,
    rule_no_context,
    rule_launch_rejected,
    rule_hang,
    rule_unfinished_work,
    rule_api_error, /* takes what is left */
    rule_runtime_error,
    rule_consequences, /* joins findings that others have made */
};

void rules_apply(struct report *report)
{
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++)
        FOR_EACH (const struct trace, trace, report->traces)
            FOR_EACH (const struct process, process, trace->processes)
                rules[i](report, process);
    rule_deaths(report);
    rule_tests(report);
    suppressions_apply(report);
    rule_ranks(report);
}
