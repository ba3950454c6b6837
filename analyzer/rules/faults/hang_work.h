/* Works out from a sighting which work is stuck, what it holds back, and who waits for it. */
#ifndef CUTRACE_ANALYZER_RULES_FAULTS_HANG_WORK_H
#define CUTRACE_ANALYZER_RULES_FAULTS_HANG_WORK_H

#include "analyzer/findings/finding.h"
#include "analyzer/model/stall.h"

struct stuck {
    const struct sighting *sighting;
    const struct snapshot *snapshot; /* the sighting, in the form that faults have */
    const struct order *order;
    GPtrArray *streams;           /* struct sighted_stream: those that may be stuck */
    GPtrArray *culprits;          /* what they were running, most likely first */
    GPtrArray *waiters;           /* struct sighted_thread */
    const struct snapshot *fault; /* one that ended this work, or NULL */
    bool resumed;                 /* the work finished in the end */
};

const struct stuck *stuck_create(struct arena *arena, const struct process *process,
                                 const struct sighting *sighting);

bool stuck_is_hang(const struct stuck *stuck);

/* Whether the op is a wait for an event behind unconfirmed work. */
bool stuck_waits_for_stream(const struct stuck *stuck, const struct event_snapshot_op *op);

/* Whether its newest sighting is of a hang that has not ended. */
bool process_is_stuck(struct arena *arena, const struct process *process);

/* Adds notes on what is queued, and on the threads; and sets the test and the first call. */
void stuck_describe(struct finding *finding, const struct stuck *stuck);

/* "SIGINT" or "SIGTERM" */
const char *sighting_signal_name(const struct sighting *sighting);

#endif
