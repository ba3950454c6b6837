/* Child processes that run our own code, each with a socket to its parent. */
#ifndef CUTRACE_COMMON_HELPER_PROCESS_H
#define CUTRACE_COMMON_HELPER_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

enum { WAIT_FOREVER = -1 };

/* Like fork(). Each side gets its end of a pair of sockets of that type, such as SOCK_STREAM. */
pid_t helper_fork(int type, int *socket, char **error);

/* The same for messages. The child leaves our session, and closes our other descriptors. */
pid_t helper_fork_detached(const char *name, int *socket, char **error);

/* In a child that is about to exec. Unblocks the signals that the launcher blocks, and sets an
 * alarm. */
void helper_set_deadline(unsigned seconds);

/* Ends a helper at once, and reaps it. Does nothing unless `pid` is above 0. */
void helper_kill(pid_t pid, int socket);

/* A status is a sentence on what went wrong, or NULL for "go on" and "done". */
bool helper_send_status(int socket, const char *problem);

enum helper_status { HELPER_OK, HELPER_FAILED, HELPER_SILENT, HELPER_GONE };

/* Sets `error`, which may be NULL, only for HELPER_FAILED. */
enum helper_status helper_receive_status(int socket, int timeout_ms, char **error);

#endif
