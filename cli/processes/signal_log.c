#include "cli/processes/signal_log.h"

#include "common/procfs.h"

#include <signal.h>

/* Launchers wait this long before they follow SIGTERM with SIGKILL. */
#define GRACE (120 * SECOND)
/* A process may change its group unseen. */
#define JUST_BEFORE (2 * SECOND)
/* Within a group, the signal may reach the process before it reaches us. */
#define JUST_AFTER SECOND

void signal_log_add(struct signal_log *signal_log, const struct process_event *event)
{
    if (event->kind == PROC_INTERRUPT && event->other == getpid() && !signal_log->stopped)
        signal_log->stopped = event->time;
    signal_log->sent[signal_log->count++ % SIGNALS_KEPT] = *event;
}

static enum sender relation(const struct process_event *event, pid_t group,
                            const struct process_exit *process_exit)
{
    if (event->kind == PROC_INTERRUPT)
        return event->time < process_exit->ended + JUST_AFTER ? SENDER_USER : SENDER_UNKNOWN;
    if (event->time > process_exit->ended)
        return SENDER_UNKNOWN;
    if (event->other < 0)
        return event->other == -group || event->other == -process_exit->pid ||
                       (!group && event->time + JUST_BEFORE > process_exit->ended) ||
                       event->other == -1
                   ? SENDER_OF_GROUP
                   : SENDER_UNKNOWN;
    if (event->other != process_exit->pid)
        return SENDER_UNKNOWN;
    if (event->pid == process_exit->pid)
        return SENDER_SELF;
    return event->kind == PROC_SIGNAL_TO_DESCENDANT || event->pid == process_exit->parent
               ? SENDER_ANCESTOR
               : SENDER_OTHER;
}

static bool asks_to_end(int signal)
{
    return signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT;
}

void signal_log_explain(const struct signal_log *signal_log, pid_t group,
                        struct process_exit *process_exit)
{
    if (signal_log->stopped && signal_log->stopped <= process_exit->ended) {
        process_exit->sender = SENDER_CUTRACE;
        return;
    }
    /* Oldest first, since a process that passes a signal on to itself is not where it came from. */
    for (uint64_t i = signal_log->count - MIN(signal_log->count, SIGNALS_KEPT);
         i < signal_log->count; i++) {
        const struct process_event *event = &signal_log->sent[i % SIGNALS_KEPT];
        enum sender sender = event->time + GRACE > process_exit->ended
                                 ? relation(event, group, process_exit)
                                 : SENDER_UNKNOWN;
        bool before_its_time =
            event->time < process_exit->began && event->other != process_exit->pid;
        if (sender == SENDER_UNKNOWN || before_its_time)
            continue;
        process_exit->told_to_end |= asks_to_end(event->value) && sender != SENDER_SELF;
        if (process_exit->sender != SENDER_UNKNOWN ||
            (process_exit->signal && event->value != process_exit->signal))
            continue;
        process_exit->sender = sender;
        process_exit->sender_pid = sender == SENDER_USER ? event->other : event->pid;
        g_strlcpy(process_exit->sender_name, event->name, sizeof process_exit->sender_name);
    }
}
