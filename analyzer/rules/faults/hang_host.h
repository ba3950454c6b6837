/* Threads that are stuck inside the driver: with no GPU work to wait for, or in loading a kernel.
 */
#ifndef CUTRACE_ANALYZER_RULES_FAULTS_HANG_HOST_H
#define CUTRACE_ANALYZER_RULES_FAULTS_HANG_HOST_H

#include "analyzer/findings/report.h"
#include "analyzer/rules/faults/hang_work.h"

/* The call that has been in progress for longest, if that is a stall with no GPU work; or NULL. */
const struct thread_call *hang_on_host(const struct hang_work *work);
void hang_describe_on_host(struct finding *finding, const struct hang_work *work);

/* Says so if a launch is waiting for the finding's kernel to end, so that its own can be loaded. */
void hang_describe_lazy_load(struct finding *finding, const struct hang_work *work);

#endif
