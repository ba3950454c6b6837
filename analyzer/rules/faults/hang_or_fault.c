/*
 * Where the driver's word of a fault cannot be overheard, work that stands still with no thread
 * waiting for it may as well have faulted. Neither is claimed, and the verdict is unknown.
 */
#include "analyzer/rules/rules.h"

void rule_hang_or_fault(struct report *report)
{
    FOR_EACH (struct finding, finding, report->findings) {
        if (!finding_is(finding, FINDING_HANG) || !finding->may_hide_error)
            continue;
        finding->kind = FINDING_UNFINISHED_WORK;
        finding->id = finding_kinds[finding->kind].id;
        finding->severity = finding_kinds[finding->kind].severity;
        finding->when = WHEN_UNREPORTED;
        finding_identify(finding, "%s", finding->id);
        finding_title(finding, "%s, and is either still running or has faulted", finding->title);
        g_ptr_array_set_size(finding->help, 0);
        finding_help(finding, "on this system only a call can tell which: synchronize after the "
                              "launch, and check the result");
    }
}
