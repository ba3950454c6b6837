/* The findings for a job, as the rules and outputs see them. */
#ifndef CUTRACE_ANALYZER_FINDINGS_REPORT_H
#define CUTRACE_ANALYZER_FINDINGS_REPORT_H

#include "analyzer/findings/finding.h"

enum verdict { VERDICT_HEALTHY, VERDICT_FAILED, VERDICT_UNKNOWN };

struct report {
    struct arena *arena;
    GPtrArray *traces;
    GPtrArray *findings;   /* errors first, and then earliest first */
    GPtrArray *suppressed; /* findings that are only counted */
    GPtrArray *paths;      /* as the user named them: traces, or folders of them */
    GPtrArray *absences;   /* the texts of the first trace's gaps that are about the whole job */
    const struct suppressions *suppressions; /* or NULL */
    bool whole_stacks;                       /* the text shows every frame */
    bool redacted; /* a copy from report_redact(): its traces have no files or events */
};

/* A finding for the rule to fill in. Those with one fingerprint are merged after the last rule. */
struct finding *report_add(struct report *report, enum finding_kind kind,
                           const struct process *process, uint64_t time);

enum verdict report_verdict(const struct report *report);

/* False when a run should print nothing. */
bool report_should_print(const struct report *report);

bool report_is_complete(const struct report *report);

/*
 * A view of a one-trace report with only those findings, and without the gaps that any unfinished
 * run has. It belongs to the original, and has a copy of the trace.
 */
const struct report *report_of_findings(const struct report *report, GPtrArray *findings);

/* A trace whose command failed, that of the first cause if it did; or NULL. */
const struct trace *report_failed_command(const struct report *report);

void report_count(const struct report *report, uint64_t *processes, uint64_t *launches);

#endif
