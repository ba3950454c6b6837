/* What several rules need to know about a failed call. */
#ifndef CUTRACE_ANALYZER_RULES_FAILED_CALL_H
#define CUTRACE_ANALYZER_RULES_FAILED_CALL_H

#include "analyzer/findings/report.h"
#include "format/api.h"

/* ROLE_OTHER for a function newer than the headers. */
enum api_role call_role(const char *call);
bool call_releases(const char *call);

#define NOTE_RETRIED "a later call of the same kind succeeded"
#define NOTE_TEST_PASSED "the test that got it passed"

/*
 * Whether a call of its kind succeeded after it last came. If `closely`, that call must have done
 * the failed one's job: this is what every rule means by recovery.
 */
bool error_was_retried(const struct error *error, bool closely);
bool retry_has_same_site(const struct error *error, const struct event_retry *retry);

/* Whether its site got the same error for another kernel, and went on to succeed. */
bool error_is_tolerated(const struct error *error);

bool call_launches(const char *call);
bool call_allocates(const char *call);

/* Whether it stopped a launch: also a lookup that the runtime made in order to launch. */
bool error_stopped_launch(const struct error *error);

/* "main at bins.cu:41", or NULL. */
const char *describe_site(struct arena *arena, const struct stack *stack);
/* ", from main at bins.cu:41", or nothing. */
const char *describe_origin(struct arena *arena, const struct stack *stack);
/* The runtime function that the program called, or else the driver's. */
const char *describe_call(struct arena *arena, const struct error *error);
/* "thread 41 (the main thread)" */
const char *describe_thread(const struct process *process, uint32_t thread);

/* Claims an error that follows from the finding. */
void finding_absorb(struct finding *finding, struct error *error);

enum when error_when(const struct error *error);

/* Claims the error for a new finding that points at its call. */
struct finding *report_add_for_error(struct report *report, enum finding_kind kind,
                                     struct error *error);

void finding_note_driver_log(struct finding *finding, const struct error *error);

/* "GPU 0 (NVIDIA H100, sm_90)" */
const char *describe_device(struct arena *arena, const struct event_device *device);
unsigned device_arch(const struct event_device *device);

#endif
