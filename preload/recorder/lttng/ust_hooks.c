/* What LTTng-UST must be told of the process: which buffer to write to, and when it forks. */
#include <lttng/ust-fork.h>
#include <lttng/ust-getcpu.h>
#include <sched.h>
#include <signal.h>

#include "format/trace_layout.h"
#include "preload/recorder/lttng/ust_attach.h"

/* Exported by liblttng-ust-common, which installs no header for them. */
void lttng_ust_urcu_before_fork(void);
void lttng_ust_urcu_after_fork_child(void);

static __thread sigset_t signals_before_fork;

static int buffer_for_cpu(void)
{
    int cpu = sched_getcpu();
    unsigned buffer = cpu < 0 ? 0 : cpu % TRACE_BUFFERS;
    /* The program's own tracepoints come here too. */
    return (int)(this_writer && this_writer->writing ? writer_claim_buffer(buffer) : buffer);
}

void ust_share_buffers(void)
{
    lttng_ust_getcpu_override(buffer_for_cpu);
}

void ust_before_fork(void)
{
    lttng_ust_before_fork(&signals_before_fork);
}

void ust_after_fork_in_parent(void)
{
    lttng_ust_after_fork_parent(&signals_before_fork);
}

/*
 * LTTng's own hook for the child would start two threads in it and cost 10 ms. The child can go on
 * writing to the buffers that it inherited, so it only needs the locks back, which is all that the
 * parent's hook does, and the parent's other threads forgotten.
 */
void ust_after_fork_in_child(void)
{
    lttng_ust_after_fork_parent(&signals_before_fork);
    lttng_ust_urcu_before_fork();
    lttng_ust_urcu_after_fork_child();
}
