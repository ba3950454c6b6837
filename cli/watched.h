/* One recorded process under watch: its stall, and the sightings that are kept of it. */
#ifndef CUTRACE_CLI_WATCHED_H
#define CUTRACE_CLI_WATCHED_H

#include "cli/stall.h"
#include "cli/workspace.h"

struct watched {
    const struct workspace *workspace;
    char *path; /* of its page */
    uint64_t key;
    pid_t pid; /* as the process knows it */
    bool alive;
    struct stall *stall;

    int signal; /* the last that interrupted the run */
    uint64_t signal_time;
    bool untold; /* `open` is a hang that the user has yet to hear of */

    /* The stall that the newest sighting is of, while it lasts. */
    struct arena *arena;
    struct sighting *open;
    GArray *open_streams; /* struct stream_watch, as they were */
    uint64_t open_length;
    unsigned sightings;

    uint64_t live_time;    /* when its live sighting was written, or 0 */
    uint64_t state_events; /* as of the last look */
};

/* NULL while the page is still being made. */
struct watched *watched_create(const struct workspace *workspace, const char *path);
void watched_destroy(struct watched *watched);

/* `others_active` is when any process last got something done. */
void watched_look(struct watched *watched, uint64_t now, uint64_t others_active);
void watched_interrupt(struct watched *watched, int signal, uint64_t now, uint64_t others_active);
/* Once the process or the command has ended. `asked` is for an end by SIGINT or SIGTERM. */
void watched_finish(struct watched *watched, bool asked);

/* Whether its work has stood still for --hang-timeout, and still does. */
bool watched_timed_out(const struct watched *watched);
void watched_note_kill(struct watched *watched);

bool watched_is_alive(const struct watched *watched);

#endif
