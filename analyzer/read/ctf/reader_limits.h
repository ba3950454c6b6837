/* Ends the calling process when it takes too much memory, or works for long without a result. */
#ifndef CUTRACE_ANALYZER_READ_CTF_READER_LIMITS_H
#define CUTRACE_ANALYZER_READ_CTF_READER_LIMITS_H

enum { EXIT_STUCK = 100, EXIT_TOO_LARGE };

/* `end` gets one of those, in a signal handler, and does not return. */
void watchdog_start(void (*end)(int status));
void watchdog_feed(void);

#endif
