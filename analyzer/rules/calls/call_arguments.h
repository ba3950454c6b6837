/* The arguments of a refused driver call, with what its arrays and descriptors held. */
#ifndef CUTRACE_ANALYZER_RULES_CALLS_CALL_ARGUMENTS_H
#define CUTRACE_ANALYZER_RULES_CALLS_CALL_ARGUMENTS_H

#include "analyzer/findings/finding.h"
#include "format/api.h"

/* A parameter, or a field of the descriptor that `parameter` points to. */
struct call_argument {
    const char *parameter, *field; /* `field` may be NULL */
    enum api_kind kind;
    struct words values;
    bool is_array;
    uint64_t count; /* of an array, of which `values` may have only the first */
};

/*
 * Lists the arguments in a note. If one breaks a documented limit, adds that to the title, gives
 * help, and returns true.
 */
bool finding_explain_arguments(struct finding *finding, const struct error *error);

/* By the name of its field, or else of its parameter. NULL if there is none. */
const struct call_argument *call_argument_find(const GPtrArray *arguments, const char *name);

/* "2002", "-3" or "0x7f00" */
const char *call_value_describe(struct arena *arena, enum api_kind kind, uint64_t value);

/* argument_limits.c. Names each value that breaks a documented limit, and says whether one does. */
bool finding_name_broken_limits(struct finding *finding, const char *call,
                                const GPtrArray *arguments);

#endif
