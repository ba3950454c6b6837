/* Tells the launcher how processes begin and end. All of it is safe in a signal handler. */
#ifndef CUTRACE_PRELOAD_NEWS_H
#define CUTRACE_PRELOAD_NEWS_H

#include "format/news.h"

#pragma GCC visibility push(hidden)

/* Fills in the sender, and the time if it is 0. Never waits, and leaves errno alone. */
void news_send(struct news_item news, const char *program);

/* The process has asked for a CUDA library. */
void news_join(uint64_t journal);
void news_leave(int code);

/* family.c: finds the functions that it passes calls on to. */
void family_prepare(void);

#pragma GCC visibility pop

#endif
