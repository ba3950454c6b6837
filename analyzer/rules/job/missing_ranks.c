#include "analyzer/rules/job/missing_ranks.h"

#include <jansson.h>
#include <string.h>

#include "analyzer/findings/rank_set.h"
#include "analyzer/model/job.h"
#include "common/text.h"

struct roll {
    struct membership membership;
    struct rank_set *present;
    bool outside;                /* cutrace ran the launcher, and not the other way round */
    const struct trace *counted; /* the last whose host is in `seats` */
    int64_t seats;               /* the ranks on recorded hosts, with or without CUDA */
};

struct rolls {
    struct arena *arena;
    GHashTable *keys;
    GPtrArray *list;
};

static struct roll *answer(struct rolls *rolls, const struct membership *membership)
{
    const char *key = arena_adopt(rolls->arena, membership_key(membership), g_free);
    struct roll *roll = g_hash_table_lookup(rolls->keys, key);
    if (!roll) {
        roll = ARENA_NEW(rolls->arena, struct roll);
        *roll = (struct roll){.membership = *membership, .present = rank_set_create(rolls->arena)};
        g_hash_table_insert(rolls->keys, (void *)key, roll);
        g_ptr_array_add(rolls->list, roll);
    }
    rank_set_add(roll->present, membership->rank);
    return roll;
}

static bool job_has(const struct trace *trace, const char *flag)
{
    return json_is_true(json_object_get(json_object_get(trace->manifest, "job"), flag));
}

/* False for a report on one rank, and for a folder in which healthy ranks keep no trace. */
static bool expects_others(const struct report *report, const struct trace *trace)
{
    if (!job_has(trace, "every_rank"))
        return false;
    if (report->traces->len > 1)
        return true;
    return !job_has(trace, "own_folder") && report->paths->len &&
           strcmp(report->paths->pdata[0], trace->path) != 0;
}

static void answer_for_processes(struct rolls *rolls, const struct trace *trace,
                                 const char *own_launcher)
{
    FOR_EACH (const struct process, process, trace->processes) {
        struct membership membership;
        /* Programs set RANK for many reasons, such as a test. */
        if (!process_membership(process, &membership) ||
            membership_is_by(&membership, own_launcher) ||
            membership_is_by(&membership, LAUNCHER_OTHER))
            continue;
        struct roll *roll = answer(rolls, &membership);
        roll->outside = true;
        if (roll->counted != trace)
            roll->seats += membership.local_size;
        roll->counted = trace;
    }
}

static void note_absence(struct report *report, const char *sentence)
{
    g_ptr_array_add(report->absences, (void *)sentence);
    trace_add_gap(report->traces->pdata[0], GAP_STATE, "%s", sentence);
}

static const char *describe_remote(struct arena *arena, const char *ranks, const char *launcher)
{
    const char *remedy =
        strcmp(launcher, LAUNCHER_TORCHRUN) == 0
            ? "record each host's torchrun, and give all the traces to `cutrace report`"
            : arena_printf(arena, "to record every rank, run `%s ... cutrace -o DIR -- PROGRAM`",
                           launcher);
    return arena_printf(arena,
                        "nothing was recorded of %s, and cutrace cannot follow %s to other "
                        "hosts; %s",
                        ranks, launcher, remedy);
}

static const char *describe_absence(struct arena *arena, const struct roll *roll)
{
    const struct membership *job = &roll->membership;
    const char *ranks = arena_printf(arena, "%s of %d",
                                     rank_set_describe_others(roll->present, job->size), job->size);
    return roll->outside ? describe_remote(arena, ranks, job->launcher)
                         : arena_printf(arena, "there is no trace of %s", ranks);
}

static bool is_any(const char *word, const char *const *choices)
{
    g_autofree char *name = g_strndup(word, strcspn(word, "="));
    return g_strv_contains(choices, name);
}

/* What the launcher was asked for, as in -n 8, -n8 or --ntasks=8; otherwise 0. */
static int requested_size(const GPtrArray *command)
{
    static const char *const options[] = {"-n", "-np", "--np", "--ntasks", NULL};
    for (guint i = 1; i < command->len; i++) {
        const char *word = command->pdata[i], *value = g_str_has_prefix(word, "-n") ? word + 2 : "";
        if (is_any(word, options) && strchr(word, '='))
            value = strchr(word, '=') + 1;
        else if (is_any(word, options) && i + 1 < command->len)
            value = command->pdata[i + 1];
        guint64 size;
        if (g_ascii_string_to_unsigned(value, 10, 1, JOB_SIZE_MAX, &size, NULL))
            return (int)size;
    }
    return 0;
}

/* The command's name, if it is a launcher that may have put every rank on another host. */
static const char *remote_launcher(const struct trace *trace)
{
    static const char *const launchers[] = {"mpirun", "mpiexec"};
    static const char *const options[] = {
        "-H",         "-host",        "--host",        "-hosts", "--hosts", "-hostfile",
        "--hostfile", "-machinefile", "--machinefile", "-f",     NULL};
    const char *name = trace->command->len ? file_name(trace->command->pdata[0]) : "";
    if (strcmp(name, LAUNCHER_SLURM) == 0)
        return name;
    if (!HAS_ANY_PREFIX(name, launchers))
        return NULL;
    FOR_EACH (const char, word, trace->command)
        if (is_any(word, options))
            return name;
    return json_is_true(json_object_get(trace->manifest, "in_allocation")) ? name : NULL;
}

/* With no rank on this host, no variable tells of the job. */
static void check_command(struct report *report, const struct trace *trace)
{
    const char *launcher = trace->processes->len ? NULL : remote_launcher(trace);
    if (!launcher)
        return;
    int size = requested_size(trace->command);
    const char *ranks =
        size ? rank_set_describe_others(rank_set_create(report->arena), size) : "any rank";
    note_absence(report, describe_remote(report->arena, ranks, launcher));
}

void missing_ranks_find(struct report *report)
{
    struct arena *arena = report->arena;
    struct rolls rolls = {arena, arena_table(arena, g_str_hash, g_str_equal), arena_list(arena)};
    FOR_EACH (const struct trace, trace, report->traces) {
        struct membership membership;
        if (!trace_membership(trace, &membership)) {
            answer_for_processes(&rolls, trace, "");
            check_command(report, trace);
        } else if (expects_others(report, trace)) {
            answer(&rolls, &membership);
            answer_for_processes(&rolls, trace, membership.launcher);
        }
    }
    FOR_EACH (const struct roll, roll, rolls.list)
        if (MAX(rank_set_count(roll->present), roll->seats) < roll->membership.size)
            note_absence(report, describe_absence(arena, roll));
}
