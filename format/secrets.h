/* Takes passwords and tokens out of the user's text before it is stored or shown. */
#ifndef CUTRACE_FORMAT_SECRETS_H
#define CUTRACE_FORMAT_SECRETS_H

#include <stddef.h>

/*
 * Puts *** in place of each secret, and returns the new size, which is never larger. A NUL parts
 * two arguments of a command, as in /proc/PID/cmdline. Every other byte stays.
 *
 * A secret is the value of an option, variable, header or JSON member whose name says so, the
 * password in a URL, a private key, or a token in the shape of a well-known service's.
 *
 * It allocates nothing, and is safe in a signal handler.
 */
size_t secrets_mask(char *text, size_t size);

/*
 * The same for a command. It also masks the value of each variable in `environment` whose name says
 * that it is a secret, wherever the shell has put that value.
 */
size_t secrets_mask_command(char *text, size_t size, char *const *environment);

/* As secrets_mask(), for one string. Returns it. */
char *secrets_mask_string(char *text);

#endif
