#include "analyzer/rules/rules.h"

void rule_ranks(struct report *report)
{
    (void)report;
}
