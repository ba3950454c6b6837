#include "analyzer/rules/survival.h"

#include <signal.h>

#include "analyzer/findings/error_links.h"
#include "analyzer/libraries/load_results.h"
#include "analyzer/model/error_history.h"
#include "analyzer/model/job.h"
#include "analyzer/model/process_exits.h"
#include "analyzer/model/process_index.h"
#include "analyzer/model/test_spans.h"
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/job/death_cause.h"
#include "common/sorted.h"

static bool asks_to_end(int signal)
{
    return signal == SIGINT || signal == SIGTERM || signal == SIGHUP;
}

static const struct process_exit *death_of(const struct process *process)
{
    return process_exits_find(process->trace->process_exits->deaths, process);
}

static bool was_ended_by_launcher(const struct process *process)
{
    const struct process_exit *death = death_of(process);
    return death && death->oom_scope == OOM_SCOPE_NONE && death->sender != SENDER_SELF &&
           (asks_to_end(death->signal) || death->signal == SIGKILL);
}

bool process_may_have_failed_command(const struct process *process)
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

static const struct test_span *test_at(const struct process *process, uint64_t time)
{
    const struct test_span *span = process_span_at(process, time);
    return span == process_owner(process) ? NULL : span;
}

bool process_failed_with_command(const struct process *process)
{
    const GPtrArray *tests = process_tests(process);
    bool runs_tests = tests->len && tests->pdata[0] != process_owner(process);
    return process_may_have_failed_command(process) &&
           (runs_tests || !(process_succeeded(process) || was_ended_by_launcher(process)));
}

static const struct event *exit_event(const struct process *process)
{
    const GPtrArray *exits = process_events(process, EVENT_exit);
    return exits->len ? exits->pdata[0] : NULL;
}

uint64_t process_end_time(const struct process *process)
{
    if (exit_event(process))
        return exit_event(process)->time;
    const struct process_exit *death = death_of(process);
    return death ? death->ended : process->last_time;
}

static bool has_event(const struct process *process, enum event_type type, uint64_t from,
                      uint64_t until)
{
    const GPtrArray *events = process_events(process, type);
    guint before =
        COUNT_LEADING(events->len, i, ((const struct event *)events->pdata[i])->time <= from);
    return before < events->len && ((const struct event *)events->pdata[before])->time < until;
}

bool process_began_work(const struct process *process, uint64_t from, uint64_t until)
{
    return has_event(process, EVENT_context, from, until) ||
           has_event(process, EVENT_kernel, from, until);
}

/* Its parent and the command's first process, since a shell between them leaves no record. */
static GHashTable *index_ancestors(const struct process *process)
{
    const struct trace *trace = process->trace;
    GHashTable *ancestors = arena_table(trace->arena, NULL, NULL);
    FOR_EACH (const struct process, other, trace->processes)
        if (other != process &&
            (other->pid == trace->pid || (process->event && other->pid == process->event->ppid)))
            g_hash_table_add(ancestors, (void *)other);
    return ancestors;
}

bool parent_went_on(const struct process *process)
{
    /* A runner goes on whatever becomes of the process of one test. */
    if (process_owner(process))
        return false;
    uint64_t ended = process_end_time(process);
    GHashTableIter ancestors;
    g_hash_table_iter_init(&ancestors, process_index(process, index_ancestors));
    for (void *ancestor; g_hash_table_iter_next(&ancestors, &ancestor, NULL);)
        if (has_event(ancestor, EVENT_init, ended, UINT64_MAX) ||
            process_began_work(ancestor, ended, UINT64_MAX))
            return true;
    return false;
}

bool error_was_in_passing_tests(const struct process *process, uint32_t id)
{
    const struct test_span *owner = process_owner(process);
    return process_error_tests_passed(process, id) ||
           (owner && owner->runner == RUNNER_CTEST && process_succeeded(process));
}

/* The work of the next test says nothing about this one. */
static bool test_went_on(const struct process *process, const struct error_history *history,
                         const struct test_span *test)
{
    if (!test->ended)
        return history->passed;
    return (history->passed && history->first_pass && history->first_pass < test->ended) ||
           process_began_work(process, history->time, test->ended);
}

static bool outlived(const struct process *process, const struct error_history *history)
{
    return process_end_time(process) > history->last_time + AFTERMATH;
}

/* Other threads work on while this one is ending the process. */
static bool may_end_process(const struct process *process, uint32_t thread)
{
    return thread == process->pid || (exit_event(process) && exit_event(process)->thread == thread);
}

bool error_was_survived(const struct process *process, uint32_t id)
{
    const struct error_history *history = process_error_history(process, id);
    if (!history)
        return false;
    if (error_was_in_passing_tests(process, id))
        return true;
    const struct test_span *test = test_at(process, history->time);
    if (test)
        return test_went_on(process, history, test);
    if (history->passed || parent_went_on(process))
        return true;
    /* Without the driver, or before it has asked for it, a program can only go on on the host. */
    if (!process->init || id >= TEST_LIBRARY_ERRORS || process_succeeded(process))
        if (process_carried_on(process, history->last_time) || outlived(process, history))
            return true;
    return (process->launches > history->launches ||
            process_began_work(process, history->last_time, UINT64_MAX)) &&
           (!may_end_process(process, history->thread) || outlived(process, history));
}

bool error_was_surely_survived(const struct error *error)
{
    const struct process *process = error->process;
    const struct error_history *history = process_error_history(process, error->event->id);
    /* A runner's report of a failure prints the test's tensors, which launches kernels. */
    if (!history || test_at(process, history->last_time))
        return false;
    if (history->passed && history->count > 1)
        return call_launches(error->passed->call) || process->launches > error->passed->launches;
    return history->count == 1 && process->launches > history->launches &&
           (history->passed || outlived(process, history));
}

bool error_may_have_failed_command(const struct process *process, uint32_t id)
{
    return process_may_have_failed_command(process) && !error_was_survived(process, id);
}

bool finding_may_have_failed_command(const struct finding *finding)
{
    FOR_EACH (const struct error_link, link, finding_error_links(finding))
        if (error_may_have_failed_command(finding->process, link->error))
            return true;
    return !finding_error_links(finding)->len && process_may_have_failed_command(finding->process);
}
