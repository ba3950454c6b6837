/* Reads the process log into the model: its events, the gaps among them, and the exits. */
#include <inttypes.h>

#include "analyzer/model/process_exits.h"
#include "analyzer/read/load.h"
#include "common/process_log.h"
#include "format/trace_layout.h"

static const char *describe_obstacle(struct arena *arena, const struct process_event *event)
{
    switch (event->unrecorded.obstacle) {
    case OBSTACLE_NO_PRELOAD_VARIABLE:
        return "was started without cutrace's entry in LD_PRELOAD";
    case OBSTACLE_NO_PAGES_VARIABLE:
        return "was started without " ENV_PAGES;
    case OBSTACLE_OTHER_USER:
        return arena_printf(arena, "was started as user %u", event->unrecorded.user);
    case OBSTACLE_OTHER_ROOT:
        return "was started under a root or mounts that hide cutrace's library";
    case OBSTACLE_ISOLATED:
        return "was started with a /dev/shm and an IPC namespace of its own";
    case OBSTACLE_SANDBOX:
        return "was started under a seccomp filter that forbids cutrace's system calls";
    case OBSTACLE_STATIC:
        return "is statically linked and ignores LD_PRELOAD";
    case OBSTACLE_32_BIT:
        return "is a 32-bit program";
    case OBSTACLE_OTHER_LIBC:
        return "is not linked to glibc";
    case OBSTACLE_PRIVILEGED:
        return "gains privileges (set-uid, set-gid or file capabilities) and ignores LD_PRELOAD";
    default:
        return "ran out of cutrace's sight";
    }
}

static void add_unrecorded(struct trace *trace, const struct process_event *event)
{
    const char *name = event->name, *reason = describe_obstacle(trace->arena, event);
    enum obstacle obstacle = event->unrecorded.obstacle;
    int pid = event->pid;
    if (obstacle == OBSTACLE_INNER_RUN)
        trace_add_gap(trace, GAP_STATE,
                      "an inner cutrace took over the recording of %s (process %d), so its use of "
                      "CUDA is only in that one's report",
                      name, pid);
    else if (obstacle == OBSTACLE_OUTLIVED && event->unrecorded.uses_cuda)
        trace_add_gap(trace, GAP_HOOKING,
                      "process %d (%s) outlived the command, and its later calls were not recorded",
                      pid, name);
    else if (obstacle == OBSTACLE_OUTLIVED)
        trace_add_gap(trace, GAP_FLOW,
                      "process %d (%s) outlived the command, so any later use of CUDA there was "
                      "not recorded",
                      pid, name);
    else if (event->unrecorded.is_command)
        trace_add_gap(trace, GAP_HOOKING, "%s %s, so its own calls were not recorded", name,
                      reason);
    else if (event->unrecorded.uses_cuda)
        trace_add_gap(trace, GAP_STATE, "%s (process %d) %s, so its use of CUDA was not recorded",
                      name, pid, reason);
    else /* A script that fails at its first CUDA call may be gone before anyone looks. */
        trace_add_gap(
            trace,
            event->unrecorded.interprets && trace_command_failed(trace) ? GAP_STATE : GAP_FLOW,
            "%s (process %d) %s, so any use of CUDA there was not recorded", name, pid, reason);
}

static void add_losses(struct trace *trace)
{
    uint64_t events = 0, deaths = 0, failures = 0;
    FOR_EACH (const struct process_event, event, trace->process_events) {
        if (event->kind == PROC_LOST) {
            events = MAX(events, event->lost.events);
            deaths = MAX(deaths, event->lost.deaths);
            failures = MAX(failures, event->lost.failures);
        }
    }
    if (events)
        trace_add_gap(trace, GAP_STATE,
                      "cutrace fell behind the command's processes and lost %" PRIu64
                      " of their reports, so a death or an unrecorded process may have been missed",
                      events);
    if (deaths)
        trace_add_gap(trace, GAP_STATE,
                      "so many processes died that %" PRIu64
                      " between the first and the last are not reported",
                      deaths);
    /* None of these is an error unless the command failed. */
    if (failures && trace_command_failed(trace))
        trace_add_gap(trace, GAP_STATE,
                      "so many processes failed that %" PRIu64
                      " between the first and the last were not examined",
                      failures);
}

void trace_read_process_events(struct trace *trace)
{
    /* The launcher may be in the middle of an event, and an unfinished run has a gap anyway. */
    if (!process_log_read(trace->arena, trace->path, trace->process_events) && trace->finished)
        trace_add_gap(trace, GAP_HOOKING,
                      PROCESS_LOG_FILE " is damaged, so a death or a gap may have been missed");
    FOR_EACH (const struct process_event, event, trace->process_events) {
        if (event->kind == PROC_GAP)
            trace_add_gap(trace, GAP_HOOKING, "process %d (%s): %s%s%s", event->pid,
                          event->process_name, event->name, *event->message ? ": " : "",
                          event->message);
        else if (event->kind == PROC_UNRECORDED)
            add_unrecorded(trace, event);
    }
    add_losses(trace);
    process_exits_derive(trace);
}
