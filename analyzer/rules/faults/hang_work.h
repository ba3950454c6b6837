/* Works out from a stall which work is stuck, what it holds back, and who waits for it. */
#ifndef CUTRACE_ANALYZER_RULES_FAULTS_HANG_WORK_H
#define CUTRACE_ANALYZER_RULES_FAULTS_HANG_WORK_H

#include "analyzer/findings/finding.h"
#include "analyzer/model/stall.h"

/* The driver blocks a launch behind about a thousand entries. In old traces half are marks. */
enum { FULL_STREAM = 400 };

struct hang_work {
    const struct stall *stall;
    const struct snapshot *snapshot; /* the stall's work, with what the recorder added later */
    const struct order *order;
    GPtrArray *streams;           /* struct event_snapshot_stream: those that may be stuck */
    GPtrArray *culprits;          /* what they were running, most likely first */
    GPtrArray *waiters;           /* struct thread_call */
    const struct snapshot *fault; /* one that ended this work, or NULL */
    bool resumed;                 /* the work finished in the end */
};

const struct hang_work *hang_work_create(struct arena *arena, const struct stall *stall);

/* Whether a fault would have gone unheard, and no later check ruled one out. */
bool hang_work_may_be_fault(const struct hang_work *work);

bool hang_work_is_hang(const struct hang_work *work);
/* False for a stream at a wait, where an idle program may keep it until it has something for it. */
bool hang_work_is_due(const struct hang_work *work);

/* Whether the op is a wait for an event behind unconfirmed work. */
bool hang_work_waits_for_stream(const struct hang_work *work, const struct event_snapshot_op *op);

/* Adds notes on what is queued, and on the threads; and sets the test and the first call. */
void hang_work_describe(struct finding *finding, const struct hang_work *work);

bool launches_block(const struct process *process);

/* "SIGINT" or "SIGTERM" */
const char *stall_signal_name(const struct stall *stall);

#endif
