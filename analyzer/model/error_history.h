/* How often a failure came and what followed, for the driver, the runtime and libraries alike. */
#ifndef CUTRACE_ANALYZER_MODEL_ERROR_HISTORY_H
#define CUTRACE_ANALYZER_MODEL_ERROR_HISTORY_H

#include "analyzer/model/model.h"

struct error_history {
    uint64_t count, time, last_time;
    uint64_t launches; /* the process's count at `time`; UINT64_MAX if it is not known */
    uint32_t thread;
    /* These three are about the last time that it came. */
    bool retried;                   /* a call of its kind then succeeded */
    bool retried_closely;           /* for the same kernel */
    bool passed;                    /* its thread then gave the GPU more work */
    uint64_t first_pass, last_pass; /* times, or 0 */
};

/* `id` is as in a test_error event. NULL if its event was lost. */
const struct error_history *process_error_history(const struct process *process, uint32_t id);

#endif
