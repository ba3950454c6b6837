/* What the launcher stores about libraries in a trace. A failure sets *error; free() it. */
#ifndef CUTRACE_ANALYZER_LIBRARIES_RECORD_H
#define CUTRACE_ANALYZER_LIBRARIES_RECORD_H

#include <stdbool.h>

/* Works out, from this machine's files, why each library won or failed, and stores that. */
bool trace_store_libraries(const char *trace, bool exit_code_nonzero, char **error);

#endif
