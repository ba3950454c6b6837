/* Takes CUPTI and gives it back. The recorder decides when. */
#include "cupti_tracer/tracer.h"

#include <stdio.h>

const struct cupti_tracer_host *host;

static bool attach(bool with_times, struct cupti_status *status)
{
    const char *call = "";
    bool attached = (status->code = callbacks_start(&call)) == 0;
    if (attached && with_times)
        status->code = times_start(&call);
    status->state = !attached ? CUPTI_UNUSABLE : status->code ? CUPTI_NO_TIMES : CUPTI_ATTACHED;
    snprintf(status->detail, sizeof status->detail, "%s", status->code ? call : "");
    /* The program may share this copy, and must not find our errors in it. */
    cupti.GetLastError();
    return attached;
}

static void detach(const void *function)
{
    times_stop();
    callbacks_stop();
    /* The driver serves one copy at a time, and stays with ours until that is finalised. */
    if (!library_holds(function))
        cupti.Finalize();
}

const struct cupti_tracer *cutrace_cupti_tracer_open(const struct cupti_tracer_host *recorder)
{
    static const struct cupti_tracer tracer = {library_load, attach, callbacks_follow, times_flush,
                                               times_stop,   detach, range_id,         range_text};
    __atomic_store_n(&host, recorder, __ATOMIC_RELEASE);
    return &tracer;
}
