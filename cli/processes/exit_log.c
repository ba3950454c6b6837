#include "cli/processes/exit_log.h"

#include <signal.h>

/* Of each kind: the first half and the latest. */
enum { KEPT = 512 };

void exit_log_deinit(struct exit_log *exit_log)
{
    for (int kind = 0; kind < EXIT_KINDS; kind++)
        g_queue_clear_full(&exit_log->kinds[kind], g_free);
}

void exit_log_add(struct exit_log *exit_log, const struct process_exit *process_exit)
{
    bool member = process_exit->began && !process_exit->replaced;
    bool ordinary = process_exit->sender == SENDER_ANCESTOR ||
                    process_exit->sender == SENDER_OF_GROUP || process_exit->signal == SIGPIPE ||
                    process_exit->death_test;
    if (!member && !process_exit->shortage && (ordinary || !process_exit->parent_joined) &&
        !process_exit->began)
        return;
    enum exit_kind kind = process_exit->exit_code            ? EXIT_KIND_FAILURE
                          : ordinary                         ? EXIT_KIND_ORDINARY
                          : member || process_exit->shortage ? EXIT_KIND_CUDA_DEATH
                                                             : EXIT_KIND_OTHER_DEATH;
    GQueue *queue = &exit_log->kinds[kind];
    g_queue_push_tail(queue, g_memdup2(process_exit, sizeof *process_exit));
    if (queue->length > KEPT) {
        g_free(g_queue_pop_nth(queue, KEPT / 2));
        exit_log->dropped += kind == EXIT_KIND_CUDA_DEATH;
    }
}

bool exit_log_has(const struct exit_log *exit_log, pid_t pid, uint64_t since)
{
    for (int kind = 0; kind < EXIT_KINDS; kind++) {
        for (const GList *at = exit_log->kinds[kind].tail; at; at = at->prev) {
            const struct process_exit *process_exit = at->data;
            if (process_exit->pid == pid && process_exit->ended >= since)
                return true;
        }
    }
    return false;
}

json_t *exit_log_to_json(const struct exit_log *exit_log)
{
    json_t *list = json_array();
    for (int kind = 0; kind < EXIT_KINDS; kind++)
        for (const GList *at = exit_log->kinds[kind].head; at; at = at->next)
            json_array_append_new(list, process_exit_to_json(at->data));
    return list;
}
