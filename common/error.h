/* Returned errors. The first one set in *error stays; the caller frees it. */
#ifndef CUTRACE_COMMON_ERROR_H
#define CUTRACE_COMMON_ERROR_H

#include <stdbool.h>

__attribute__((format(printf, 2, 3))) void error_set(char **error, const char *format, ...);
__attribute__((format(printf, 2, 3))) void error_set_errno(char **error, const char *format, ...);

#define FAIL(...) (error_set(__VA_ARGS__), false)
#define FAIL_ERRNO(...) (error_set_errno(__VA_ARGS__), false)

#endif
