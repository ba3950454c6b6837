/* Failing calls of cuBLAS, cuDNN and their kin, which are counted as the driver's are. */
#include "preload/recorder/faults/sticky_error.h"
#include "preload/recorder/libraries/cupti.h"
#include "preload/recorder/libraries/library_errors.h"
#include "preload/recorder/libraries/math_watch.h"
#include "preload/recorder/map.h"

/* A search at every new shape must not fill the table, so past this one place is one failure. */
#define FAILURES_BY_ARGUMENTS 2048

static PER_PROCESS uint32_t distinct_failures;

static void record_failure(const struct math_result *told, struct record *record)
{
    struct math_description description;
    math_describe(told, &description);
    if (LOAD(distinct_failures) < FAILURES_BY_ARGUMENTS)
        record->image = (uint32_t)(hash_text(description.hash, told->reason) >> 32);
    bool is_new;
    uint32_t id = error_count(record, &is_new);
    math_watch_failure(id, id && is_new, &description.operands);
    if (!id || !is_new)
        return;
    ADD(distinct_failures, 1);
    EMIT(math_error, .id = id, .call = told->symbol, .code = told->result,
         .status = description.status, .path = told->path, .is_declared = description.is_declared,
         .arguments = description.arguments, .reason = told->reason,
         .has_own_log = told->has_own_log,
         .cause = told->driver_failed ? thread_current()->runtime.last_error : 0,
         .stack = record->stack, .after_snapshot = LOAD(page->header.failed),
         .exiting = threads_exiting(), .launches = LOAD(page->header.launches));
}

void math_hook_returned(const struct math_result *told)
{
    struct record record = {.args = told->frame,
                            .caller = told->caller,
                            .entry = MATH_ENTRY,
                            .result = told->result,
                            .name = told->symbol};
    record_stack(&record);
    if (told->result)
        record_failure(told, &record);
    else
        errors_note_success(&record);
}
