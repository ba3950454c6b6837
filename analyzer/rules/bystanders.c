/* A command that fails is evidence against an error, unless it failed for another's sake. */
#include <signal.h>

#include "analyzer/job.h"
#include "analyzer/libraries/account.h"
#include "analyzer/lives.h"
#include "analyzer/rules/calls.h"
#include "analyzer/tests.h"

static bool asks_to_end(int signal)
{
    return signal == SIGINT || signal == SIGTERM || signal == SIGHUP;
}

static bool was_ended_by_launcher(const struct process *process)
{
    const struct trace *trace = process->trace;
    const struct life *last = NULL;
    const GPtrArray *deaths = lives_deaths(trace);
    FOR_EACH (const struct life, life, deaths)
        if ((uint32_t)life->pid == process->pid && life->ended >= process->last_time && !last)
            last = life;
    if (last && last->shortage == SHORTAGE_NONE && last->sender != SENDER_SELF)
        return asks_to_end(last->signal) || last->signal == SIGKILL;
    return false;
}

bool failure_may_be_of(const struct process *process)
{
    const struct trace *trace = process->trace;
    if (!trace_command_failed(trace))
        return false;
    /* A runner goes on after a test fails, and a pool's worker after it has passed the error up. */
    if (process_tests(process)->len)
        return true;
    if (process->pid == trace->pid && asks_to_end(trace->exit_signal))
        return false;
    return process_rank(process) < 0 ||
           !(process_succeeded(process) || was_ended_by_launcher(process));
}
