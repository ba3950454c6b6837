/* The options of a run. */
#ifndef CUTRACE_CLI_OPTIONS_H
#define CUTRACE_CLI_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

enum { SUPPRESS_FILES_MAX = 32 };

struct options {
    char **command; /* ends with NULL */
    const char *output;
    const char *keep_in; /* in place of the working folder */
    const char *json;
    const char *junit;
    const char *suppress[SUPPRESS_FILES_MAX + 1]; /* ends with NULL */
    const char *on_error;                         /* for a shell */
    const char *relay;
    uint64_t max_size;   /* bytes */
    double hang_timeout; /* seconds, or 0 */
    bool hang_kill;
    const char *mode;
    const char *cupti;      /* auto, on or off */
    int64_t error_exitcode; /* negative when not given */
    bool deep;
    const char *marks;
    bool all_calls;
    bool kernel_times;
    bool help;
    bool version;
};

struct options options_default(void);
bool options_parse(int argc, char **argv, struct options *options, char **error);
void options_print_help(void);

#endif
