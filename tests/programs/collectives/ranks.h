/* A job of several ranks on one GPU, with a launcher and a watchdog of its own. */
#ifndef CUTRACE_TESTS_PROGRAMS_COLLECTIVES_RANKS_H
#define CUTRACE_TESTS_PROGRAMS_COLLECTIVES_RANKS_H

#include "tests/fakes/nccl/nccl.h"
#include "tests/programs/core/support.h"

enum { ELEMENTS = 1024, BUFFER_SIZE = 64 << 20 };

extern struct job {
    int rank, size;
    comm_t world;
    CUdeviceptr from, to;
} job;

/*
 * Returns in each of `size` children, and exits once they have; the first to fail ends the others.
 * With RANK and WORLD_SIZE set, this process is that one rank. With UNRANKED, the children do not
 * get those variables.
 */
void start_ranks(int size);
/* The id is passed through the working folder. */
struct unique_id share_id(void);
void join_world(void);

/*
 * When a rank has not called this for WATCHDOG_MS, its watchdog does what WATCHDOG says: `signal`
 * calls abort(), `comm` aborts the communicator and exits with 1, and `none` waits for 20 s.
 */
void feed_watchdog(void);
/* For 20 s, and keeps its watchdog fed. */
void stay_away(void);
/* Exits with 1 on a failure. */
void must(int result);
int leave_world(void);

#endif
