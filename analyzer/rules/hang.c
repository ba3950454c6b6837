#include "analyzer/rules/rules.h"

void rule_hang(struct report *report, const struct process *process)
{
    (void)report, (void)process;
}
