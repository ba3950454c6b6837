/* A bounded list of deaths, in which those that matter less cannot crowd out the others. */
#ifndef CUTRACE_CLI_PROCESSES_EXIT_LOG_H
#define CUTRACE_CLI_PROCESSES_EXIT_LOG_H

#include "analyzer/model/process_exits.h"

enum exit_kind {
    EXIT_KIND_ORDINARY,
    EXIT_KIND_OTHER_DEATH,
    EXIT_KIND_CUDA_DEATH,
    EXIT_KIND_FAILURE,
    EXIT_KINDS
};

/* All zeros is an empty list. */
struct exit_log {
    GQueue kinds[EXIT_KINDS]; /* struct life */
    uint64_t dropped;         /* of members */
};

void exit_log_deinit(struct exit_log *exit_log);
void exit_log_add(struct exit_log *exit_log, const struct process_exit *process_exit);
bool exit_log_has(const struct exit_log *exit_log, pid_t pid, uint64_t since);
json_t *exit_log_to_json(const struct exit_log *exit_log);

#endif
