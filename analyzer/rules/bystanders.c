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
    const struct life *life = lives_find(trace_lives(process->trace)->deaths, process);
    return life && life->shortage == SHORTAGE_NONE && life->sender != SENDER_SELF &&
           (asks_to_end(life->signal) || life->signal == SIGKILL);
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
