#include "analyzer/rules/rules.h"

void rule_deaths(struct report *report)
{
    (void)report;
}
