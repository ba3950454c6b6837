/* One of LTTng-UST's ring buffers, as the consumer and the programs share it. */
#ifndef CUTRACE_CLI_LTTNG_SHIM_RING_REPAIR_H
#define CUTRACE_CLI_LTTNG_SHIM_RING_REPAIR_H

#include <stdbool.h>
#include <stdint.h>

struct ring;

/* NULL unless the file is a ring of events, laid out as we expect. */
struct ring *ring_map(int file);

/* Whether the next packet to be read is full, yet unfinished. `position` tells it from others. */
bool ring_is_stalled(struct ring *ring, uint64_t *position);

/*
 * Finishes that packet, less what was never written of it. No writer may be left in it. Unless
 * `at_any_cost`, does nothing while its events' layouts are unknown.
 */
void ring_repair(struct ring *ring, bool at_any_cost);

#endif
