#include "cli/senders.h"

#include "cli/procfs.h"

#include <signal.h>

/* Launchers wait this long before they follow SIGTERM with SIGKILL. */
#define GRACE SECONDS(120)
/* A process may change its group unseen. */
#define JUST_BEFORE SECONDS(2)
/* Within a group, the signal may reach the process before it reaches us. */
#define JUST_AFTER SECONDS(1)

void senders_add(struct senders *senders, const struct news_item *news)
{
    if (news->kind == NEWS_INTERRUPT && news->other == getpid() && !senders->stopped)
        senders->stopped = news->time;
    senders->sent[senders->count++ % SENDERS_KEPT] = *news;
}

static enum sender relation(const struct news_item *news, pid_t group, const struct life *life)
{
    if (news->kind == NEWS_INTERRUPT)
        return news->time < life->ended + JUST_AFTER ? SENDER_USER : SENDER_UNKNOWN;
    if (news->time > life->ended)
        return SENDER_UNKNOWN;
    if (news->other < 0)
        return news->other == -group || news->other == -life->pid ||
                       (!group && news->time + JUST_BEFORE > life->ended) || news->other == -1
                   ? SENDER_OF_GROUP
                   : SENDER_UNKNOWN;
    if (news->other != life->pid)
        return SENDER_UNKNOWN;
    if (news->pid == life->pid)
        return SENDER_SELF;
    return news->kind == NEWS_SIGNAL_DOWN || news->pid == life->parent ? SENDER_ANCESTOR
                                                                       : SENDER_OTHER;
}

static bool asks_to_end(int signal)
{
    return signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT;
}

void senders_explain(const struct senders *senders, pid_t group, struct life *life)
{
    if (senders->stopped && senders->stopped <= life->ended) {
        life->sender = SENDER_CUTRACE;
        return;
    }
    /* Oldest first, since a process that passes a signal on to itself is not where it came from. */
    for (uint64_t i = senders->count - MIN(senders->count, SENDERS_KEPT); i < senders->count; i++) {
        const struct news_item *news = &senders->sent[i % SENDERS_KEPT];
        enum sender sender =
            news->time + GRACE > life->ended ? relation(news, group, life) : SENDER_UNKNOWN;
        bool before_its_time = news->time < life->began && news->other != life->pid;
        if (sender == SENDER_UNKNOWN || before_its_time)
            continue;
        life->told_to_end |= asks_to_end(news->value) && sender != SENDER_SELF;
        if (life->sender != SENDER_UNKNOWN || (life->signal && news->value != life->signal))
            continue;
        life->sender = sender;
        life->sender_pid = sender == SENDER_USER ? news->other : news->pid;
        g_strlcpy(life->sender_name, news->name, sizeof life->sender_name);
    }
}
