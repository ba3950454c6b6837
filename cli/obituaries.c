#include "cli/obituaries.h"

#include <signal.h>

/* Of each kind: the first half and the latest. */
enum { KEPT = 512 };

void obituaries_deinit(struct obituaries *obituaries)
{
    for (int kind = 0; kind < OBITUARY_KINDS; kind++)
        g_queue_clear_full(&obituaries->kinds[kind], g_free);
}

void obituaries_add(struct obituaries *obituaries, const struct life *life)
{
    bool member = life->began && !life->replaced;
    bool ordinary = life->sender == SENDER_ANCESTOR || life->sender == SENDER_OF_GROUP ||
                    life->signal == SIGPIPE || life->death_test;
    if (!member && !life->shortage && (ordinary || !life->parent_joined) && !life->began)
        return;
    enum obituary_kind kind = life->exit_code            ? OBITUARY_OF_EXIT
                              : ordinary                 ? OBITUARY_ORDINARY
                              : member || life->shortage ? OBITUARY_OF_MEMBER
                                                         : OBITUARY_OF_STRANGER;
    GQueue *queue = &obituaries->kinds[kind];
    g_queue_push_tail(queue, g_memdup2(life, sizeof *life));
    if (queue->length > KEPT) {
        g_free(g_queue_pop_nth(queue, KEPT / 2));
        obituaries->dropped += kind == OBITUARY_OF_MEMBER;
    }
}

bool obituaries_have(const struct obituaries *obituaries, pid_t pid, uint64_t since)
{
    for (int kind = 0; kind < OBITUARY_KINDS; kind++) {
        for (const GList *at = obituaries->kinds[kind].tail; at; at = at->prev) {
            const struct life *life = at->data;
            if (life->pid == pid && life->ended >= since)
                return true;
        }
    }
    return false;
}

json_t *obituaries_to_json(const struct obituaries *obituaries)
{
    json_t *list = json_array();
    for (int kind = 0; kind < OBITUARY_KINDS; kind++)
        for (const GList *at = obituaries->kinds[kind].head; at; at = at->next)
            json_array_append_new(list, life_to_json(at->data));
    return list;
}
