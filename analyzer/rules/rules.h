/*
 * A rule looks at one process, adds findings, and sets `claimed` on the errors that it accounts
 * for. To add one, write its file and list it in rules.c.
 */
#ifndef CUTRACE_ANALYZER_RULES_RULES_H
#define CUTRACE_ANALYZER_RULES_RULES_H

#include "analyzer/findings/report.h"

void rules_apply(struct report *report);

typedef void rule(struct report *report, const struct process *process);

rule rule_kernel_fault;
rule rule_kernel_exception;
rule rule_benign_errors;
rule rule_ptx_too_new;
rule rule_arch_mismatch;
rule rule_unfinished_work;
rule rule_libraries;
rule rule_compilers;
rule rule_driver_setup;
rule rule_nvml_unavailable;
rule rule_fork_after_init;
rule rule_no_context;
rule rule_capture_invalidated;
rule rule_launch_rejected;
rule rule_out_of_memory;
rule rule_runtime_error;
rule rule_consequences;
rule rule_api_error;
rule rule_hang;

/* These look at the whole job, after the others. */
typedef void job_rule(struct report *report);

job_rule rule_deaths;
job_rule rule_tests;
job_rule rule_ranks;

/* Whether healthy programs get this error too. */
bool error_is_benign(const struct error *error);

#endif
