/* Tells a packet that a killed process has left unfinished from one whose writer is only slow. */
#ifndef CUTRACE_CLI_LTTNG_SHIM_STALL_H
#define CUTRACE_CLI_LTTNG_SHIM_STALL_H

#include "format/session_state.h"

enum { RINGS_MAX = 128 };

struct stall {
    uint64_t since;
    /* The writers that were in an event when the stall was seen, and which one. */
    bool was_writing[SESSION_WRITERS];
    uint32_t written[SESSION_WRITERS];
};

uint64_t now_ms(void);

/* Until then no packet needs looking at. */
bool stall_is_possible(void);

/* Call it just after seeing the unfinished packet. */
void stall_begin(struct stall *stall);

/* If the packet is still as it was after this says so, nobody is going to finish it. */
bool stall_is_final(const struct stall *stall);

/* Whether it has lasted far longer than anybody needs for a packet. */
bool stall_is_overdue(const struct stall *stall);

/* Tells the controller that every ring has been looked at once more. */
void stall_end_round(bool stalled);

#endif
