/* One recorded process under watch: its timer, and the stalls that are stored for it. */
#ifndef CUTRACE_CLI_HANGS_PROCESS_WATCH_H
#define CUTRACE_CLI_HANGS_PROCESS_WATCH_H

#include "cli/hangs/stall_capture.h"
#include "cli/storage/workspace.h"

struct process_watch {
    const struct workspace *workspace;
    char *path; /* of its page */
    uint64_t key;
    pid_t pid; /* as the process knows it */
    bool alive;
    struct page_header header; /* as of the last look */
    struct stall_timer *timer;
    struct counter_watch *counters;

    int signal; /* the last that interrupted the run */
    uint64_t signal_time;
    bool unreported; /* `open` is a hang that has yet to be printed */

    /* The newest stall that was stored, while it lasts. */
    struct stall_capture *open;
    GArray *open_streams; /* struct stream_watch, as they were */
    uint64_t open_length;
    bool open_on_host;
    unsigned stored;
    bool store_failed; /* so no analysis can find `open` */

    uint64_t live_time;    /* when its live stall was written, or 0 */
    bool live_stuck;       /* if not, that only shows other hosts its NCCL calls */
    uint64_t state_events; /* as of the last look */
};

/* NULL while the page is still being made. */
struct process_watch *process_watch_create(const struct workspace *workspace, const char *path);
void process_watch_destroy(struct process_watch *watched);

/* `others_active` is when any process last got something done. */
void process_watch_look(struct process_watch *watched, uint64_t now, uint64_t others_active);
/* Reads only the page's header. */
void process_watch_glance(struct process_watch *watched);
void process_watch_interrupt(struct process_watch *watched, int signal, uint64_t now,
                             uint64_t others_active);
/* Once the process or the command has ended. `asked` is for an end by SIGINT or SIGTERM. */
void process_watch_finish(struct process_watch *watched, bool asked);

/* Whether its work has stood still for --hang-timeout, and still does. */
bool process_watch_timed_out(const struct process_watch *watched);
void process_watch_note_kill(struct process_watch *watched);

bool process_watch_is_alive(const struct process_watch *watched);

#endif
