/* Every test that the flow channel tells of. The verdict knows only some
 * (analyzer/model/test_spans.h). */
#ifndef CUTRACE_ANALYZER_OUTPUT_TIMELINE_TEST_HISTORY_H
#define CUTRACE_ANALYZER_OUTPUT_TIMELINE_TEST_HISTORY_H

#include "analyzer/model/test_spans.h"

struct test_history;

struct test_history *test_history_create(struct arena *arena);
void test_history_add(struct test_history *history, const struct process *process,
                      const struct event_test_change *change);

/* NULL if none was running. The name lasts as long as the arena. */
const char *test_history_at(const struct test_history *history, const struct process *process,
                            uint64_t time);
/* struct test_span, earliest first, with the phases of a test joined. */
const GPtrArray *test_history_spans(const struct test_history *history,
                                    const struct process *process);

#endif
