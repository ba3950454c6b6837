/* What `cutrace explain` says about error codes. Each table ends with an empty row. */
#ifndef CUTRACE_ANALYZER_EXPLAIN_TABLES_H
#define CUTRACE_ANALYZER_EXPLAIN_TABLES_H

#include <stddef.h>

/* A number that means different things in the two APIs has a row for each. */
struct code_text {
    int number;
    const char *driver_name, *runtime_name; /* NULL where the row is not about that API */
    const char *finding;                    /* a related id, or NULL */
    const char *meaning, *cause, *fix;
};

#define RETIRED_CAUSE "Only old releases returned this; CUDA 12 and 13 just keep the name."
#define RETIRED_FIX                                                                                \
    "Check that the number is a CUDA result and not another library's, and that no old CUDA "      \
    "library is being loaded."

extern const struct code_text codes_start[], codes_objects[], codes_running[];

#endif
