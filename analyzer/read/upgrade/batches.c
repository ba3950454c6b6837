/* Format 1 kept a thread's unwritten launches as whole events, where later ones keep rows. */
#include <string.h>

#include "analyzer/read/upgrade/upgrade.h"

struct page_launch {
    struct event_launch event; /* its pointers mean nothing outside the process */
    char call[32];
    uint8_t args[128];
};

_Static_assert(sizeof(struct page_launch) == 256, "format 1's layout must not change");

bool upgrade_batch(const struct page *page, const struct page_chunk *batch, struct event event,
                   event_handler *handle, void *data)
{
    /* Format 2 had a flag in this place, which it set before its first batch. */
    if (page->header.format)
        return false;
    struct page_launch launch;
    for (size_t i = 0; i < batch->used / sizeof launch; i++) {
        memcpy(&launch, batch->ops + i * sizeof launch, sizeof launch);
        launch.call[sizeof launch.call - 1] = 0;
        launch.event.call = launch.call;
        launch.event.args =
            (struct bytes){launch.args, MIN(launch.event.args.count, sizeof launch.args)};
        event.time = launch.event.time;
        event.as.launch = launch.event;
        handle(&event, data);
    }
    return true;
}
