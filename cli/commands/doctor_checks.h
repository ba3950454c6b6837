/* What cutrace doctor finds out, in the shape of its JSON output. */
#ifndef CUTRACE_CLI_COMMANDS_DOCTOR_CHECKS_H
#define CUTRACE_CLI_COMMANDS_DOCTOR_CHECKS_H

#include <jansson.h>

json_t *doctor_checks_create(void);
void doctor_checks_destroy(json_t *doctor_checks);

#endif
