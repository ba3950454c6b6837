/*
 * kernel-exception: a kernel set a flag in mapped host memory, as CUDA.jl's do when they throw.
 * The driver sees nothing wrong, and a healthy program may use such a flag for its own ends.
 */
#include "analyzer/model/frames.h"
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/faults/suspects.h"
#include "analyzer/rules/rules.h"

enum { PLAIN_FLAG_SIZE = 8, DETAILED_FLAG_SIZE = 48 };
enum { WORD_STATUS, WORD_LOCK, WORD_THREAD, WORD_BLOCK = WORD_THREAD + 3, WORD_COUNT = 8 };

static bool says_exception(const struct event_flag_set *flag)
{
    const uint64_t *words = flag->fields.data;
    /* The status of a plain flag is all 8 bytes. */
    return flag->fields.count >= 2 && words[WORD_STATUS] == 1 &&
           (flag->size != PLAIN_FLAG_SIZE || words[1] == 0);
}

static bool holds_thrower_of(const struct event_flag_set *flag, const struct event_snapshot_op *op)
{
    const uint64_t *words = flag->fields.data;
    if (flag->size != DETAILED_FLAG_SIZE || flag->fields.count < WORD_COUNT ||
        (words[WORD_LOCK] != 1 && words[WORD_LOCK] != 2))
        return false;
    const uint32_t limits[] = {op->block_x, op->block_y, op->block_z,
                               op->grid_x,  op->grid_y,  op->grid_z};
    for (size_t i = 0; i < G_N_ELEMENTS(limits); i++)
        if (words[WORD_THREAD + i] < 1 || words[WORD_THREAD + i] > limits[i])
            return false;
    return true;
}

static bool could_have_started(const struct snapshot *snapshot, const struct event_snapshot_op *op)
{
    const struct event_snapshot_stream *stream = snapshot_stream(snapshot, op->stream);
    return op->state != OP_REFUSED && (!stream || op->after <= stream->done);
}

/* With `located`, empty unless the flag names a thread that one of the kernels had. */
static GPtrArray *find_suspects(struct arena *arena, const struct snapshot *snapshot, bool located)
{
    GPtrArray *given = arena_list(arena), *suspects = arena_list(arena);
    FOR_EACH (const struct event_snapshot_op, op, snapshot->ops)
        if (op->kind <= OP_GRAPH && op->has_flag && could_have_started(snapshot, op))
            g_ptr_array_add(given, culprit_create(arena, snapshot, op));
    given = suspects_expand_graphs(arena, snapshot, given);
    bool found = !located;
    FOR_EACH (struct culprit, culprit, given) {
        bool holds = holds_thrower_of(snapshot->flag, culprit->op);
        found |= holds;
        if (!located || holds || culprit->op->kind == OP_GRAPH)
            g_ptr_array_add(suspects, culprit);
    }
    return found ? suspects : arena_list(arena);
}

static bool ran_a_graph(const struct snapshot *snapshot)
{
    FOR_EACH (const struct event_snapshot_op, op, snapshot->ops)
        if (op->kind == OP_GRAPH && !op->has_flag && could_have_started(snapshot, op))
            return true;
    return false;
}

/* The recorder often sees the flag at a later launch; the program looks after its last sync. */
static bool seen_in_finalizer(const struct snapshot *snapshot)
{
    const struct process *process = snapshot->process;
    const struct event_flag_cleared *cleared = snapshot->flag_cleared;
    if (cleared && cleared->sync_stack)
        return cleared->exiting || stack_in_cleanup(process_stack(process, cleared->sync_stack)) ||
               stack_in_cleanup(process_stack(process, cleared->poll_stack));
    return snapshot->event->exiting ||
           stack_in_cleanup(process_stack(process, snapshot->event->stack)) ||
           stack_in_cleanup(process_stack(process, snapshot->flag->poll_stack));
}

static bool was_never_waited_for(const struct snapshot *snapshot)
{
    enum api_role role = call_role(snapshot->flag->call);
    /* A program that looks at the flag clears it, so a sighting at a launch tells it nothing. */
    return !*snapshot->flag->call || (snapshot->process->progress.exited && !api_role_syncs(role));
}

static enum when when_noticed(const struct snapshot *snapshot)
{
    if (!snapshot->flag_cleared && was_never_waited_for(snapshot))
        return WHEN_UNREPORTED;
    return seen_in_finalizer(snapshot) ? WHEN_FINALIZER : WHEN_RUNNING;
}

static bool was_set_once(const struct snapshot *snapshot)
{
    FOR_EACH (const struct snapshot, other, snapshot->process->snapshots)
        if (other != snapshot && other->flag && other->flag->flag == snapshot->flag->flag)
            return false;
    FOR_EACH (const struct event_flag_cleared, clear, snapshot->process->flag_clears)
        if (clear->flag == snapshot->flag->flag && clear->times > 1)
            return false;
    return true;
}

/* A result that a healthy program passes this way is not one that a finalizer finds and discards.
 */
static bool behaves_like_exception(const struct snapshot *snapshot)
{
    return snapshot->flag->size == PLAIN_FLAG_SIZE && snapshot->flag_cleared &&
           was_set_once(snapshot) && seen_in_finalizer(snapshot);
}

static void describe_noticing(struct finding *finding, const struct snapshot *snapshot)
{
    const char *call = snapshot->flag->call;
    finding->when = when_noticed(snapshot);
    if (*call) {
        finding->first_seen.call =
            arena_printf(finding->arena, "%.*s", api_stem_length(call), call);
        finding->first_seen.stack = process_stack(snapshot->process, snapshot->event->stack);
        finding_note(finding, "the exception flag was first seen set during %s",
                     finding_first_call(finding));
    }
    if (finding->when == WHEN_UNREPORTED)
        finding_note(finding, "the program exited with the flag still set");
    else if (finding->when == WHEN_FINALIZER)
        finding_note(finding, "the program saw it during clean-up, where it may not fail the run");
}

static void add_exception(struct report *report, const struct snapshot *snapshot)
{
    const struct event_flag_set *flag = snapshot->flag;
    GPtrArray *suspects = find_suspects(report->arena, snapshot, true);
    bool located = suspects->len > 0;
    bool strong = located || flag->evidence & (FLAG_JULIA | FLAG_IN_GLOBAL);
    if (!strong && !behaves_like_exception(snapshot))
        return;

    struct finding *finding =
        report_add(report, FINDING_KERNEL_EXCEPTION, snapshot->process, snapshot->time);
    finding->culprits = located ? suspects : find_suspects(report->arena, snapshot, false);
    suspects_rank(finding->culprits);
    if (located) {
        const uint64_t *at = flag->fields.data + WORD_THREAD;
        finding_note(finding,
                     "thrown by thread (%u, %u, %u) of block (%u, %u, %u), counting from 1",
                     (unsigned)at[0], (unsigned)at[1], (unsigned)at[2], (unsigned)at[3],
                     (unsigned)at[4], (unsigned)at[5]);
    }
    describe_noticing(finding, snapshot);
    guint notes = finding->notes->len;
    finding_note_blind_spots(finding, snapshot);
    if (!strong)
        finding_note(finding, "the flag acts like CUDA.jl's, but may mean something else here");
    if (ran_a_graph(snapshot))
        finding_note(finding, "a graph ran as well, and one of its kernels may have set the flag");
    finding_weigh_culprits(finding, finding->notes->len > notes);

    guint count = finding->culprits->len;
    if (count == 1)
        finding_title(finding, "%s %sthrew an exception on the GPU", finding->kernel,
                      finding->certainty == CERTAINTY_PROVEN ? "" : "probably ");
    else if (count)
        finding_title(finding, "one of %u launches threw an exception on the GPU", count);
    else
        finding_title(finding, "a kernel threw an exception on the GPU, in no recorded launch");
    if (finding->when != WHEN_RUNNING || count != 1)
        finding_help(finding, "synchronize and check the flag right after the launch (CUDA.@sync "
                              "in Julia), so that the exception is raised there");
    if (flag->evidence & FLAG_JULIA)
        finding_help(finding, "for a stack trace from the GPU, run julia with -g2");
    else if (!finding->help->len)
        finding_help(finding, "look for the kernel's own message in the program's output");
}

void rule_kernel_exception(struct report *report, const struct process *process)
{
    FOR_EACH (const struct snapshot, snapshot, process->snapshots)
        if (snapshot->flag && says_exception(snapshot->flag))
            add_exception(report, snapshot);
}
