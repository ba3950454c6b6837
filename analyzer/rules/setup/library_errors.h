/* What the rules about compilers, NVML and the driver's set-up share. */
#ifndef CUTRACE_ANALYZER_RULES_SETUP_LIBRARY_ERRORS_H
#define CUTRACE_ANALYZER_RULES_SETUP_LIBRARY_ERRORS_H

#include "analyzer/findings/report.h"

struct library_error {
    const struct event_tool_error *event;
    const struct process *process;
    uint64_t time, count;
    uint32_t thread;
    bool recovered; /* such a call succeeded after it last came */
};

/* In the order of time. The arena owns the list. */
GPtrArray *library_errors(struct arena *arena, const struct process *process);

/* A finding that points at the call, with its result as a detail. */
struct finding *report_add_for_library(struct report *report, enum finding_kind kind,
                                       const struct library_error *failure);

/* "NVRTC" and "NVRTC_ERROR_COMPILATION (6)" */
const char *library_kind_name(enum library_kind kind);
const char *library_result_name(struct arena *arena, const struct event_tool_error *event);

/* Whether the process launched work after it. */
bool library_error_was_survived(const struct library_error *failure);

/* The first such finding of the process, or NULL. */
struct finding *report_find(const struct report *report, const struct process *process,
                            enum finding_kind kind);

/* driver_versions.c */

/* As it was first seen at or after `time`, or else last. NULL if it never was. */
const struct event_machine *machine_at(const struct process *process, uint64_t time);

/* "580.95.05" from ".../libcuda.so.580.95.05", or "". */
const char *driver_file_version(const char *file);

/* Notes on a driver library and the kernel module, and the details for both. */
void finding_note_driver_versions(struct finding *finding, const char *file,
                                  const struct event_machine *machine);

/* Says how to make a library of the driver's, which did not fit, agree with the kernel module. */
void finding_help_match_module(struct finding *finding, const char *family, const char *path,
                               const char *file, const struct event_machine *machine);

/* Says how to take the library's folder off LD_LIBRARY_PATH. False if it is not on it. */
bool finding_help_drop_folder(struct finding *finding, const char *family, const char *path);

#endif
