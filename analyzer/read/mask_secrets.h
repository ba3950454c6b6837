/* Keeps secrets out of the model, for traces from a cutrace that stored them. */
#ifndef CUTRACE_ANALYZER_READ_MASK_SECRETS_H
#define CUTRACE_ANALYZER_READ_MASK_SECRETS_H

#include "analyzer/model/event.h"
#include "analyzer/model/model.h"

/* Passes on the event, or a copy without secrets if it holds text of the user's. */
void event_pass_masked(const struct event *event, void (*handle)(const struct event *, void *),
                       void *data);

/* The same, in place, for what comes from the trace's other files. */
void trace_mask_secrets(struct trace *trace);

#endif
