/* Works out from a snapshot which GPU work can be to blame. */
#ifndef CUTRACE_ANALYZER_RULES_FAULTS_SUSPECTS_H
#define CUTRACE_ANALYZER_RULES_FAULTS_SUSPECTS_H

#include "analyzer/findings/finding.h"

struct culprit *culprit_create(struct arena *arena, const struct snapshot *snapshot,
                               const struct event_snapshot_op *op);

static inline bool culprit_is_reopened(const struct culprit *culprit)
{
    return culprit->op->kind == OP_KERNEL && (culprit->op->flags & LAUNCH_REOPENED);
}

/*
 * Appends a culprit for each op that can have caused the snapshot's sticky error. False if there
 * was none, and the list has the ops that were in flight but should not have been able to.
 */
bool suspects_of_fault(struct arena *arena, const struct snapshot *snapshot, GPtrArray *culprits);

/* The launches that only their counters show as ended, which one that faults can do too. */
GPtrArray *suspects_shown_as_ended(struct arena *arena, const struct snapshot *snapshot);

/* A new list, with each graph launch replaced by those of its nodes that can be to blame. */
GPtrArray *suspects_expand_graphs(struct arena *arena, const struct snapshot *snapshot,
                                  const GPtrArray *culprits);

/* The kernel nodes that the expanded list leaves out only because of marks that can be late. */
GPtrArray *suspects_behind_late_marks(struct arena *arena, const struct snapshot *snapshot,
                                      const GPtrArray *culprits);

/* Says why the culprits include a whole graph, or several of its nodes even in deep mode. */
void finding_note_graph_limits(struct finding *finding, const struct snapshot *snapshot);

/* Whether a copy or fill can have caused the snapshot's error. */
bool copy_can_fault(const struct snapshot *snapshot, const struct event_snapshot_op *op,
                    bool is_fill);

/* Puts the most likely first. */
void suspects_rank(GPtrArray *culprits);

uint64_t snapshot_unlisted(const struct snapshot *snapshot);

/* Adds a note for each reason that the true culprit could be missing. False if there is none. */
bool finding_note_blind_spots(struct finding *finding, const struct snapshot *snapshot);

/* Sets the certainty from the ranked culprits, and identifies the finding by them. */
void finding_weigh_culprits(struct finding *finding, bool doubt);

#endif
