/* Remembers the latest signals that the job sent or was sent, to tell who ended a process. */
#ifndef CUTRACE_CLI_SENDERS_H
#define CUTRACE_CLI_SENDERS_H

#include "analyzer/lives.h"
#include "format/news.h"

enum { SENDERS_KEPT = 4096 };

/* All zeros is a valid value. */
struct senders {
    struct news_item sent[SENDERS_KEPT];
    uint64_t count;
    uint64_t stopped; /* when cutrace began to end the job, or 0 */
};

void senders_add(struct senders *senders, const struct news_item *news);

/* Fills in the sender and `told_to_end`. `group` is the process's when last seen, or 0. */
void senders_explain(const struct senders *senders, pid_t group, struct life *life);

#endif
