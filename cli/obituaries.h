/* A bounded list of deaths, in which those that matter less cannot crowd out the others. */
#ifndef CUTRACE_CLI_OBITUARIES_H
#define CUTRACE_CLI_OBITUARIES_H

#include "analyzer/lives.h"

enum obituary_kind {
    OBITUARY_ORDINARY,
    OBITUARY_OF_STRANGER,
    OBITUARY_OF_MEMBER,
    OBITUARY_OF_EXIT,
    OBITUARY_KINDS
};

/* All zeros is an empty list. */
struct obituaries {
    GQueue kinds[OBITUARY_KINDS]; /* struct life */
    uint64_t dropped;             /* of members */
};

void obituaries_deinit(struct obituaries *obituaries);
void obituaries_add(struct obituaries *obituaries, const struct life *life);
bool obituaries_have(const struct obituaries *obituaries, pid_t pid, uint64_t since);
json_t *obituaries_to_json(const struct obituaries *obituaries);

#endif
