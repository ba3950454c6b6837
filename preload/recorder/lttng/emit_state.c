/* Writes to the state channel. */
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#define LTTNG_UST_TRACEPOINT_PROVIDER cutrace_state
#define CHANNEL_EVENTS STATE_EVENTS(TP_STATE_EVENT)
#include "preload/recorder/lttng/tracepoints.h"

#include <unistd.h>

#include "format/host/old_glibc.h"
#include "preload/recorder/dispatch.h"

static struct origin next_origin(const struct thread *thread)
{
    return (struct origin){page->header.process, thread ? thread->id : (uint32_t)gettid(), 0};
}

/* Counted afterwards: an event that its process died in was never recorded, rather than lost. */
#define DEFINE_EMIT(name)                                                                          \
    void emit_##name(const struct event_##name *event)                                             \
    {                                                                                              \
        struct thread *thread = thread_current();                                                  \
        thread_begin_state_event(thread);                                                          \
        struct origin origin = next_origin(thread);                                                \
        lttng_ust_tracepoint(cutrace_state, name, &origin, event);                                 \
        ADD(page->header.state_events, 1);                                                         \
        thread_end_event(thread);                                                                  \
    }
STATE_EVENTS(DEFINE_EMIT)

bool emit_enabled(void)
{
    attach();
    return session_state && lttng_ust_tracepoint_enabled(cutrace_state, process);
}
