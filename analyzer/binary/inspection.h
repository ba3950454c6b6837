/* What cutrace inspect prints. */
#ifndef CUTRACE_ANALYZER_BINARY_INSPECTION_H
#define CUTRACE_ANALYZER_BINARY_INSPECTION_H

#include <stdio.h>

#include "analyzer/binary/arch_fit.h"

struct inspection {
    const char *path;
    const struct binary *binary;
    const struct fit *fits;
    unsigned fit_count;
    const char *no_gpu; /* why there is nothing to judge it for; otherwise NULL */
};

void inspection_write_text(const struct inspection *inspection, FILE *out);
void inspection_write_json(const struct inspection *inspection, FILE *out);

#endif
