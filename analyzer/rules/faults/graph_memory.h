/* Memory that a graph's own nodes allocate and free. */
#ifndef CUTRACE_ANALYZER_RULES_FAULTS_GRAPH_MEMORY_H
#define CUTRACE_ANALYZER_RULES_FAULTS_GRAPH_MEMORY_H

#include "analyzer/findings/finding.h"

/*
 * Allocations in a graph share addresses, so only its edges say which one a node was given. This
 * points the culprits' arguments at that one.
 */
void graph_memory_join(struct arena *arena, const struct snapshot *snapshot, GPtrArray *culprits);

/* Blames the nodes whose memory their graph can free before they end. Before they are ranked. */
void graph_memory_blame(struct finding *finding, const struct snapshot *snapshot);

#endif
