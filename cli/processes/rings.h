/* The launcher's end of format/event_ring.h. */
#ifndef CUTRACE_CLI_PROCESSES_RINGS_H
#define CUTRACE_CLI_PROCESSES_RINGS_H

#include "format/event_ring.h"

/* Either is NULL where the system allows none. */
struct rings {
    struct event_ring *file, *fallback;
    char *path;
    int lock;
};

/* Names the fallback in the command's environment. False, with errno, if there is neither. */
bool rings_init(struct rings *rings, const char *pages, char ***environment);
void rings_deinit(struct rings *rings);

/* In the order of time where both have some. */
void rings_read(const struct rings *rings, process_event_handler *handle, void *data);
uint64_t rings_lost(const struct rings *rings);

#endif
