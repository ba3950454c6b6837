#include "analyzer/rules/rules.h"

void rule_tests(struct report *report)
{
    (void)report;
}
