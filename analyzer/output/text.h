/* Parts of the text report, for the outputs that embed it. Their lines are printable(). */
#ifndef CUTRACE_ANALYZER_OUTPUT_TEXT_H
#define CUTRACE_ANALYZER_OUTPUT_TEXT_H

#include <stdio.h>

#include "analyzer/findings/report.h"

/* "error[id]: title", and then indented lines. */
void text_write_finding(const struct report *report, const struct finding *finding, FILE *out);

/* All that follows the findings: the gaps, the suppressed, the verdict and the traces. */
void text_write_closing(const struct report *report, FILE *out);

/* The same as text_write_finding(), for g_free(). */
char *text_of_finding(const struct report *report, const struct finding *finding);

#define TRACEBACK_INDENT "      "
#define TRACEBACK_WHOLE G_MAXUINT

/* Whether a traceback would say more than stack_describe_site(). `kernel` is as there. */
bool text_has_traceback(const struct report *report, const struct stack *stack, const char *kernel);
/* At most `limit` lines of source, and one for the operator. The stack may be NULL. */
void text_put_traceback(FILE *out, const struct report *report, const struct stack *stack,
                        const char *kernel, unsigned limit);

/* text_update.c. For g_free(): the lines of `text` that `earlier` lacks, if any. */
char *text_of_update(const struct finding *finding, const char *text, const char *earlier);

/* A stream that appends to the string. */
FILE *text_open(GString *string);

/* Every line goes through here, since anything in it may come from the trace. Shortens `kernel`. */
G_GNUC_PRINTF(3, 4) void text_put(FILE *out, const char *kernel, const char *format, ...);

#endif
