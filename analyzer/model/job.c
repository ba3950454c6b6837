#include "analyzer/model/job.h"

#include <jansson.h>
#include <string.h>

#include "common/json.h"
#include "format/time_units.h"

/* Ranks that seem to start further apart than this have clocks that differ. */
#define START_SPREAD_S 5

static int number_in(const json_t *object, const char *name)
{
    json_int_t number = json_integer_value(json_object_get(object, name));
    return (int)CLAMP(number, 0, JOB_SIZE_MAX);
}

bool trace_membership(const struct trace *trace, struct membership *membership)
{
    const json_t *job = json_object_get(trace->manifest, "job");
    *membership = (struct membership){.launcher = json_text_at(job, "launcher"),
                                      .job = json_text_at(job, "id"),
                                      .step = json_text_at(job, "step"),
                                      .rank = number_in(job, "rank"),
                                      .size = number_in(job, "size"),
                                      .restarts = number_in(job, "restarts")};
    return membership->rank < membership->size;
}

/* Below a shell that Slurm started, only the tasks of the steps that it starts in turn are ranks.
 */
static const char *look_up(const void *source, const char *name)
{
    const struct process *process = source;
    const char *shell = json_string_value(json_object_get(process->trace->manifest, "shell_task"));
    if (shell && g_str_equal(name, "SLURM_PTY_PORT"))
        return NULL;
    if (shell && g_str_equal(name, "SLURM_STEP_ID")) {
        const char *task = process_variable(process, "SLURM_TASK_PID");
        if (!task || g_str_equal(task, shell))
            return NULL;
    }
    return process_variable(process, name);
}

bool process_membership(const struct process *process, struct membership *membership)
{
    return membership_find(look_up, process, membership) ||
           trace_membership(process->trace, membership);
}

char *membership_key(const struct membership *membership)
{
    return g_strdup_printf("%s %s %s %d", membership->launcher, membership->job, membership->step,
                           membership->size);
}

bool trace_used_nccl(const struct trace *trace)
{
    FOR_EACH (const struct process, process, trace->processes)
        if (process->collectives)
            return true;
    return false;
}

int process_rank(const struct process *process)
{
    struct membership membership;
    return process_membership(process, &membership) ? membership.rank : -1;
}

const char *process_worker(const struct process *process)
{
    const char *name = process_variable(process, "PYTEST_XDIST_WORKER");
    return name && *name ? name : NULL;
}

bool traces_share_clock(const struct trace *a, const struct trace *b)
{
    const char *boot = json_text_at(a->manifest, "boot");
    return a == b || (*boot && strcmp(boot, json_text_at(b->manifest, "boot")) == 0);
}

/* How far the file server's clock was ahead of the host's. */
static uint64_t skew_of(const struct trace *trace)
{
    const json_t *job = json_object_get(trace->manifest, "job");
    return (uint64_t)json_integer_value(json_object_get(job, "clock_skew"));
}

static uint64_t start_of(const struct trace *trace)
{
    return (uint64_t)json_integer_value(json_object_get(trace->manifest, "started")) * SECOND +
           skew_of(trace);
}

/* These launchers start all their ranks at once. torchrun's nodes may be minutes apart. */
static uint64_t lag_of_start(const struct trace *trace, GHashTable *firsts)
{
    struct membership membership;
    if (!trace_membership(trace, &membership) || !*membership.job || membership.restarts ||
        membership_is_by(&membership, LAUNCHER_TORCHRUN))
        return 0;
    g_autofree char *key = membership_key(&membership);
    const struct trace *first = g_hash_table_lookup(firsts, key);
    if (!first) {
        g_hash_table_insert(firsts, g_steal_pointer(&key), (void *)trace);
        return 0;
    }
    uint64_t lag = start_of(first) - start_of(trace);
    return MIN(lag, -lag) > START_SPREAD_S * SECOND ? lag : 0;
}

void job_align_clocks(const GPtrArray *traces)
{
    g_autoptr(GHashTable) firsts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) boots = g_hash_table_new(g_str_hash, g_str_equal);
    FOR_EACH (struct trace, trace, traces) {
        /* Only events carry the offset. */
        if (!trace->clock_offset)
            continue;
        const char *boot = json_text_at(trace->manifest, "boot");
        const struct trace *neighbour = g_hash_table_lookup(boots, boot);
        if (neighbour) {
            trace->clock_offset = neighbour->clock_offset;
            continue;
        }
        uint64_t correction = skew_of(trace) + lag_of_start(trace, firsts);
        trace->clock_offset = (int64_t)((uint64_t)trace->clock_offset + correction);
        if (*boot)
            g_hash_table_insert(boots, (void *)boot, trace);
    }
}

uint64_t job_time(const struct trace *trace, uint64_t time)
{
    return time + (uint64_t)trace->clock_offset;
}
