/* The trace's manifest: what was run, how it ended, and what went unrecorded. */
#ifndef CUTRACE_CLI_STORAGE_MANIFEST_H
#define CUTRACE_CLI_STORAGE_MANIFEST_H

#include "cli/options.h"
#include "cli/storage/job_folder.h"

#include <jansson.h>
#include <sys/types.h>

json_t *manifest_create(const struct options *options, pid_t pid);
void manifest_destroy(json_t *manifest);

/* Adds the rank, if this cutrace is one, and what tells hosts and their clocks apart. */
void manifest_add_job(json_t *manifest, const struct job_folder *job,
                      const struct options *options);

/* Takes the sentence, which may be NULL, and frees it. */
void manifest_add_gap(json_t *manifest, char *sentence);

void manifest_finish(json_t *manifest, int wait_status);
bool manifest_write(const json_t *manifest, const char *trace, char **error);

#endif
