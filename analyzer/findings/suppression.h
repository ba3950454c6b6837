/* One line of a suppression file, between the parser and the matcher. */
#ifndef CUTRACE_ANALYZER_FINDINGS_SUPPRESSION_H
#define CUTRACE_ANALYZER_FINDINGS_SUPPRESSION_H

#include <stdbool.h>

#include "analyzer/explain/lookup.h"
#include "common/arena.h"

enum key { KEY_ID, KEY_CODE, KEY_KERNEL, KEY_TEST, KEY_FINGERPRINT, KEY_COUNT };

struct suppression {
    const char *place;            /* "FILE:LINE" */
    const char *globs[KEY_COUNT]; /* NULL where it asks nothing; ids and codes in lower case */
};

struct suppressions {
    struct arena *arena;
    GPtrArray *list;
};

bool test_name_matches(const char *glob, const char *name);

bool code_has_name(const struct code_text *code, const char *glob);

#endif
