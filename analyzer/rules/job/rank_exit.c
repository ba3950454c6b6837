#include "analyzer/rules/job/rank_exit.h"

#include "analyzer/model/job.h"
#include "analyzer/model/process_exits.h"
#include "analyzer/model/stall.h"
#include "analyzer/model/test_spans.h"
#include "common/text.h"

/* A launcher takes a few seconds to end the other ranks. A wrapper has nothing left to do. */
#define LAUNCHER_LAG_NS UINT64_C(5000000000)
#define WRAPPER_LAG_NS UINT64_C(1000000000)

/* A wrapper exits so for a child that something else has ended. */
static bool is_own_failure(int code)
{
    return code > 0 && code != TIMED_OUT && (code <= SIGNALLED || code == UINT8_MAX);
}

/* A process that started another rank too is the launcher. */
static bool is_child_of_launcher(const struct process *process)
{
    int rank = process_rank(process);
    FOR_EACH (const struct process, other, process->trace->processes)
        if (process->event && other->event && other->event->ppid == process->event->ppid &&
            process_rank(other) >= 0 && process_rank(other) != rank)
            return true;
    return false;
}

static bool was_interrupted(const struct trace *trace)
{
    FOR_EACH (const struct process, process, trace->processes)
        FOR_EACH (const struct stall, stall, process->stalls)
            if (stall->signal)
                return true;
    return false;
}

/* A rank may run a CUDA program, ignore its failure and live on. */
static bool ended_its_rank(const struct process *process, uint64_t time)
{
    const struct trace *trace = process->trace;
    if (process->pid == trace->pid || is_child_of_launcher(process))
        return true;
    struct membership own, its;
    bool inside = trace_membership(trace, &own) && process_membership(process, &its) &&
                  own.size == its.size && g_str_equal(own.launcher, its.launcher);
    uint64_t ended = trace->process_exits->ended;
    return is_own_failure(trace->exit_code) && ended &&
           ended < time + (inside ? WRAPPER_LAG_NS : LAUNCHER_LAG_NS) && !was_interrupted(trace);
}

static void add_exit(struct arena *arena, GPtrArray *exits, const struct process *process,
                     const struct process_exit *process_exit)
{
    struct membership own;
    /* Inside a launcher, the command's status is the rank's. */
    int code = process_exit ? process_exit->exit_code : 0;
    if (trace_membership(process->trace, &own) &&
        (!process_exit || !trace_command_failed(process->trace)))
        code = process->progress.exited ? process->trace->exit_code : 0;
    if (!is_own_failure(code) || (process_exit && process_exit->told_to_end))
        return;
    struct rank_exit exit = {process, process_exit ? process_exit->ended : process->last_time,
                             code};
    if (ended_its_rank(process, exit.time))
        g_ptr_array_add(exits, arena_copy(arena, &exit, sizeof exit));
}

/* One that never exited has outlasted the others, whenever it was last heard of. */
static uint64_t end_of(const struct process *process)
{
    return process->progress.exited ? process->last_time : UINT64_MAX;
}

const GPtrArray *rank_exits_find(const struct report *report)
{
    struct arena *arena = report->arena;
    GPtrArray *exits = arena_list(arena);
    FOR_EACH (const struct trace, trace, report->traces) {
        g_autoptr(GHashTable) last = g_hash_table_new(g_str_hash, g_str_equal);
        FOR_EACH (struct process, process, trace->processes) {
            struct membership membership;
            if (!process->progress.present || !process_membership(process, &membership))
                continue;
            g_autofree char *job = membership_key(&membership);
            const char *key =
                arena_printf(arena, "%s %d %d", job, membership.restarts, membership.rank);
            const struct process *other = g_hash_table_lookup(last, key);
            if (!other || end_of(process) > end_of(other))
                g_hash_table_insert(last, (void *)key, process);
        }
        GHashTableIter iterator;
        g_hash_table_iter_init(&iterator, last);
        for (void *process; g_hash_table_iter_next(&iterator, NULL, &process);)
            add_exit(arena, exits, process,
                     process_exits_find(trace->process_exits->exits, process));
    }
    return exits;
}

struct finding *rank_exit_describe(struct arena *arena, const struct rank_exit *exit, int rank)
{
    const struct process *process = exit->process;
    struct finding *finding = finding_create(arena, FINDING_PROCESS_EXITED, process, exit->time);
    const char *name = process->command->len ? file_name(process->command->pdata[0]) : "a process";
    finding->certainty = CERTAINTY_LIKELY;
    finding->test = process_last_test(process);
    finding_identify(finding, "%s %d", name, exit->code);
    finding_title(finding, "rank %d (%s) exited with %d, and left other ranks waiting", rank, name,
                  exit->code);
    finding_detail(finding, "exit_code", arena_printf(arena, "%d", exit->code));
    finding_note(finding, "no CUDA error explains its exit");
    finding_help(finding, "look in that rank's own output for an exception or a message");
    return finding;
}
