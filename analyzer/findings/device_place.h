/* Says in a finding where in device code its core dump stood. */
#ifndef CUTRACE_ANALYZER_FINDINGS_DEVICE_PLACE_H
#define CUTRACE_ANALYZER_FINDINGS_DEVICE_PLACE_H

#include "analyzer/findings/finding.h"

void fault_dump_describe(struct finding *finding);
void hang_dump_describe(struct finding *finding);

#endif
