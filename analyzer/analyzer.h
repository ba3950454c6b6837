/* What the command needs from the analyzer. A failing function sets *error; free() it. */
#ifndef CUTRACE_ANALYZER_ANALYZER_H
#define CUTRACE_ANALYZER_ANALYZER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

enum verdict { VERDICT_HEALTHY, VERDICT_FAILED, VERDICT_UNKNOWN };

struct report;
struct suppressions;

/* Resolves the trace's host addresses against this machine's files and stores them in it. */
bool trace_store_symbols(const char *trace, char **error);

/* Leaves the note that stays if the loader refuses to start the command. */
void trace_note_start(const char *pages, int pid, const char *program);

/* Works out, from this machine's files, why each library won or failed, and stores that too. */
bool trace_store_libraries(const char *trace, bool exit_code_nonzero, char **error);

/* Reads the files, whose list ends with NULL. */
struct suppressions *suppressions_create(const char *const *paths, char **error);
void suppressions_destroy(struct suppressions *suppressions);

/* Analyses the traces as one job. Returns NULL if one cannot be read. */
struct report *report_create(const char *const *traces, size_t count, char **error);
/* The suppressions may be NULL. They must outlive the report. */
struct report *report_create_with(const char *const *traces, size_t count,
                                  const struct suppressions *suppressions, char **error);
/* A copy that is fit to publish. It must be destroyed before the original. */
struct report *report_redact(const struct report *report);
void report_destroy(struct report *report);

enum verdict report_verdict(const struct report *report);

/* False when a run should print nothing. */
bool report_should_print(const struct report *report);

/* About a screen, in colour on a terminal. */
void report_write_text(const struct report *report, FILE *out);
/* The same with every finding and gap. */
void report_write_full_text(const struct report *report, FILE *out);
/* A line with their number, or nothing. */
void report_write_suppressed(const struct report *report, FILE *out);
void report_write_junit(const struct report *report, FILE *out);
void report_write_json(const struct report *report, FILE *out);

#endif
