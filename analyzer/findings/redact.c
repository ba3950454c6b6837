/*
 * A redacted report is built anew, from the fields that are named here. No sentence of the original
 * is copied and nothing points back into it, so whatever a rule or an output gains later stays out.
 */
#include <string.h>

#include "analyzer/dump/dump.h"
#include "analyzer/findings/collective.h"
#include "analyzer/findings/fault.h"
#include "analyzer/findings/holders.h"
#include "analyzer/findings/redact.h"
#include "analyzer/findings/redact_text.h"
#include "analyzer/model/job.h"
#include "analyzer/model/traceback.h"
#include "common/text.h"

struct copier {
    struct arena *arena;
    const struct redactor *redactor;
    GHashTable *copies; /* of processes and stacks, by their originals */
};

#define MAKE(copier, type, ...)                                                                    \
    ((type *)arena_copy((copier)->arena, &(type){__VA_ARGS__}, sizeof(type)))

static void set_variable(const struct copier *copier, struct process *process, const char *name,
                         const char *value)
{
    g_ptr_array_add(process->environment,
                    MAKE(copier, struct event_environment, .name = name, .value = value));
}

static void copy_process(const struct copier *copier, const struct process *process,
                         struct trace *trace)
{
    struct process *copy = trace_process(trace, trace->processes->len + 1);
    copy->pid = process->pid;
    copy->host = redactor_host(copier->redactor, process->host);
    copy->launches = process->launches;
    int rank = process_rank(process);
    if (rank >= 0) {
        set_variable(copier, copy, "RANK", arena_printf(copier->arena, "%d", rank));
        set_variable(copier, copy, "WORLD_SIZE", arena_printf(copier->arena, "%d", rank + 1));
    }
    const char *worker = process_worker(process);
    if (worker && g_str_has_prefix(worker, "gw") && !worker[2 + strspn(worker + 2, G_CSET_DIGITS)])
        set_variable(copier, copy, "PYTEST_XDIST_WORKER", arena_text(copier->arena, worker));
    g_hash_table_insert(copier->copies, (void *)process, copy);
}

static struct trace *copy_trace(const struct copier *copier, const struct trace *trace)
{
    static const char *const gaps[] = {
        [GAP_FLOW] = "a part of the list of calls is missing",
        [GAP_STATE] = "a part of the record is missing, which could hide an error",
        [GAP_HOOKING] = "some calls went unrecorded, which could hide an error or its cause"};
    struct trace *copy = arena_adopt(copier->arena, trace_create(""), trace_release);
    copy->host = redactor_host(copier->redactor, trace->host);
    copy->finished = trace->finished;
    copy->pid = trace->pid;
    copy->exit_code = trace->exit_code;
    copy->exit_signal = trace->exit_signal;
    copy->events_lost = trace->events_lost;
    FOR_EACH (const struct gap, gap, trace->gaps)
        trace_add_gap(copy, gap->kind, "%s", gaps[MIN(gap->kind, GAP_HOOKING)]);
    FOR_EACH (const struct process, process, trace->processes)
        copy_process(copier, process, copy);
    return copy;
}

/* A rule may describe a process that never used CUDA, and so is in no trace's list. */
static const struct process *find_process(const struct copier *copier,
                                          const struct process *process)
{
    if (!g_hash_table_contains(copier->copies, process)) {
        struct trace *trace = g_hash_table_lookup(copier->copies, process->trace);
        copy_process(copier, process, trace);
        g_ptr_array_set_size(trace->processes, (gint)trace->processes->len - 1);
        g_hash_table_remove_all(trace->process_keys);
    }
    return g_hash_table_lookup(copier->copies, process);
}

static struct frame *copy_frame(const struct copier *copier, const struct frame *frame)
{
    const struct redactor *redactor = copier->redactor;
    return MAKE(copier, struct frame, .symbol = "",
                .function = redactor_name(redactor, frame->function),
                .qualified = redactor_name(redactor, frame->qualified),
                .file = redactor_file(redactor, frame->file), .line = frame->line,
                .object = redactor_file(redactor, frame->object),
                .offset = *frame->object ? frame->offset : 0, .is_script = frame->is_script,
                .is_julia = frame->is_julia, .of_main = frame->of_main);
}

static struct compiled_from *copy_compiled(const struct copier *copier,
                                           const struct compiled_from *from)
{
    if (!from)
        return NULL;
    struct compiled_from *copy =
        MAKE(copier, struct compiled_from, arena_list(copier->arena), arena_list(copier->arena));
    FOR_EACH (const char, name, from->operators)
        g_ptr_array_add(copy->operators, (void *)redactor_name(copier->redactor, name));
    FOR_EACH (const struct frame, frame, from->frames)
        g_ptr_array_add(copy->frames, copy_frame(copier, frame));
    return copy;
}

/* It is folded here, since the copy's frames have no folders to tell whose they are. */
static struct traceback *copy_traceback(const struct copier *copier,
                                        const struct traceback *traceback)
{
    struct traceback *copy =
        MAKE(copier, struct traceback, .frames = arena_list(copier->arena),
             .of_main = traceback->of_main, .compiled = copy_compiled(copier, traceback->compiled),
             .operation = redactor_name(copier->redactor, traceback->operation),
             .node = redactor_name(copier->redactor, traceback->node),
             .forward_is_later = traceback->forward_is_later);
    FOR_EACH (const struct frame, frame, traceback->frames) {
        struct frame *clean = copy_frame(copier, frame);
        g_ptr_array_add(copy->frames, clean);
        if (frame == traceback->site)
            copy->site = clean;
    }
    return copy;
}

/* The frames from the site outwards, ready made as a script's are, with no address behind them. */
static const struct stack *copy_stack(const struct copier *copier, const struct stack *stack,
                                      const char *symbol)
{
    struct stack *copy = g_hash_table_lookup(copier->copies, stack);
    const struct frame *site = copy ? NULL : stack_site(stack, symbol);
    if (!site)
        return copy;
    copy = MAKE(copier, struct stack, .script = arena_list(copier->arena));
    g_ptr_array_add(copy->script, copy_frame(copier, site));
    g_autoptr(GPtrArray) frames = stack_frames(stack, symbol);
    guint at = 0;
    if (g_ptr_array_find(frames, site, &at))
        while (++at < frames->len)
            g_ptr_array_add(copy->script, copy_frame(copier, frames->pdata[at]));
    /* Without their folders, outer frames can look more like the user's than the site does. */
    if (stack_site(copy, NULL) != copy->script->pdata[0])
        g_ptr_array_set_size(copy->script, 1);
    const struct traceback *traceback = stack_traceback(stack, symbol);
    struct traceback *folded = copy_traceback(copier, traceback);
    if (traceback->forward) {
        struct traceback *forward =
            copy_traceback(copier, stack_traceback(traceback->forward, NULL));
        GPtrArray *outwards = arena_list(copier->arena);
        FOR_EACH (struct frame, frame, forward->frames)
            g_ptr_array_insert(outwards, 0, frame);
        folded->forward = MAKE(copier, struct stack, .script = outwards, .traceback = forward);
    }
    copy->traceback = folded;
    g_hash_table_insert(copier->copies, (void *)stack, copy);
    return copy;
}

/* A mangled name stays only if there is nothing to take out of it. */
static const char *copy_symbol(const struct copier *copier, const char *symbol)
{
    if (!symbol)
        return NULL;
    g_autofree char *name = demangle(symbol);
    const char *clean = redactor_name(copier->redactor, name);
    return strcmp(clean, name) == 0 ? redactor_name(copier->redactor, symbol) : clean;
}

static const struct event_snapshot_op *copy_op(const struct copier *copier,
                                               const struct event_snapshot_op *op)
{
    return MAKE(copier, struct event_snapshot_op, .stream = op->stream, .index = op->index,
                .kind = op->kind, .call = redactor_name(copier->redactor, op->call),
                .issued_by = op->issued_by, .launch = op->launch, .occurrence = op->occurrence,
                .grid_x = op->grid_x, .grid_y = op->grid_y, .grid_z = op->grid_z,
                .block_x = op->block_x, .block_y = op->block_y, .block_z = op->block_z,
                .shared = op->shared, .graph = op->graph, .size = op->size, .range = "");
}

static struct culprit *copy_culprit(const struct copier *copier, const struct culprit *culprit)
{
    struct culprit *copy =
        MAKE(copier, struct culprit, .op = copy_op(copier, culprit->op),
             .stack = copy_stack(copier, culprit->stack, culprit->symbol),
             .name = redactor_name(copier->redactor, culprit->name),
             .symbol = copy_symbol(copier, culprit->symbol), .position = culprit->position,
             .arguments = arena_list(copier->arena), .evidence = culprit->evidence,
             .in_dump = culprit->in_dump, .node = culprit->node,
             .replay_stack = copy_stack(copier, culprit->replay_stack, NULL));
    if (culprit->stream)
        copy->stream = MAKE(copier, struct event_snapshot_stream, .stream = culprit->stream->stream,
                            .kind = culprit->stream->kind);
    if (culprit->graph)
        copy->graph = MAKE(copier, struct event_snapshot_graph, .nodes = culprit->graph->nodes);
    return copy;
}

static const struct dump *copy_dump(const struct copier *copier, const struct dump *dump)
{
    if (!dump)
        return NULL;
    struct dump *copy = MAKE(
        copier, struct dump, .exception = redactor_name(copier->redactor, dump->exception),
        .kernel = copy_symbol(copier, dump->kernel), .block = dump->block, .thread = dump->thread,
        .suspect_threads = dump->suspect_threads, .function = copy_symbol(copier, dump->function),
        .offset_known = dump->offset_known, .offset = dump->offset,
        .approximate = dump->approximate, .frames = arena_list(copier->arena));
    FOR_EACH (const struct dump_frame, frame, dump->frames) {
        struct dump_frame *clean =
            MAKE(copier, struct dump_frame, .file = redactor_file(copier->redactor, frame->file),
                 .line = frame->line, .function = copy_symbol(copier, frame->function),
                 .inlined = frame->inlined);
        g_ptr_array_add(copy->frames, clean);
        if (frame == dump->user_frame)
            copy->user_frame = clean;
    }
    return copy;
}

/* Addresses, sizes and an assertion's text stay out. */
static struct fault *copy_fault(const struct copier *copier, const struct fault *fault)
{
    if (!fault)
        return NULL;
    struct fault *copy = MAKE(copier, struct fault, .kind = fault->kind, .access = fault->access,
                              .from_record = fault->from_record, .cause = fault->cause,
                              .is_guess = fault->is_guess, .source = arena_list(copier->arena));
    if (fault->argument)
        copy->argument = MAKE(copier, struct argument, .index = fault->argument->index);
    FOR_EACH (const struct device_frame, frame, fault->source)
        g_ptr_array_add(copy->source,
                        MAKE(copier, struct device_frame,
                             .function = redactor_name(copier->redactor, frame->function),
                             .file = redactor_file(copier->redactor, frame->file),
                             .line = frame->line, .offset = frame->offset));
    return copy;
}

static struct holders *copy_holders(const struct copier *copier, const struct holders *holders)
{
    if (!holders)
        return NULL;
    struct holders *copy = MAKE(copier, struct holders, .lines = arena_list(copier->arena));
    FOR_EACH (const struct holder, holder, holders->lines)
        g_ptr_array_add(copy->lines,
                        MAKE(copier, struct holder, .kind = holder->kind, .owner = holder->owner,
                             .site = holder->site ? copy_frame(copier, holder->site) : NULL,
                             .caller = holder->caller ? copy_frame(copier, holder->caller) : NULL,
                             .callee = holder->callee ? copy_frame(copier, holder->callee) : NULL,
                             .bytes = holder->bytes, .count = holder->count,
                             .leaked = holder->leaked));
    return copy;
}

/* Counts stay out, as they give a model's size away. */
static struct collective *copy_collective(const struct copier *copier,
                                          const struct collective *collective)
{
    if (!collective)
        return NULL;
    struct collective *copy =
        MAKE(copier, struct collective, .communicator = collective->communicator,
             .size = collective->size, .sequence = collective->sequence,
             .groups = arena_list(copier->arena), .rows = arena_list(copier->arena));
    FOR_EACH (const struct rank_group, group, collective->groups) {
        struct rank_group *clean =
            MAKE(copier, struct rank_group, .ranks = rank_set_create(copier->arena),
                 .text = group->function ? arena_printf(copier->arena, "called %s", group->function)
                                         : "had not made the call",
                 .function = group->function, .state = group->state,
                 .stack = copy_stack(copier, group->stack, NULL));
        rank_set_add_all(clean->ranks, group->ranks);
        g_ptr_array_add(copy->groups, clean);
    }
    return copy;
}

static void copy_tests(const struct copier *copier, const GPtrArray *tests, GPtrArray *copies)
{
    FOR_EACH (const char, test, tests)
        g_ptr_array_add(copies, (void *)redactor_test(copier->redactor, test));
}

static void copy_first_seen(const struct copier *copier, const struct finding *finding,
                            struct finding *copy)
{
    const struct redactor *redactor = copier->redactor;
    copy->first_seen.call = redactor_name(redactor, finding->first_seen.call);
    copy->first_seen.subject = finding->first_seen.subject ? copy->first_seen.call : NULL;
    copy->first_seen.stack =
        copy_stack(copier, finding->first_seen.stack, finding->first_seen.symbol);
    copy->first_seen.thread = finding->first_seen.thread;
    copy->first_seen.test = redactor_test(redactor, finding->first_seen.test);
    copy->first_seen.runtime_call = redactor_name(redactor, finding_runtime_call(finding));
}

static struct finding *copy_finding(const struct copier *copier, const struct finding *finding)
{
    const struct redactor *redactor = copier->redactor;
    struct finding *copy =
        finding_create(copier->arena, finding->kind, find_process(copier, finding->process), 0);
    copy->fingerprint = finding->fingerprint;
    copy->severity = finding->severity;
    copy->class = finding->class;
    copy->certainty = finding->certainty;
    copy->when = finding->when;
    copy->code = finding->code;
    copy->api = redactor_name(redactor, finding->api);
    copy->code_name = redactor_name(redactor, finding->code_name);
    copy->count = finding->count;
    copy->follow_on = finding->follow_on;
    copy->may_hide_error = finding->may_hide_error;
    copy->incidental = finding->incidental;
    copy->kernel = redactor_name(redactor, finding->kernel);
    copy->test = redactor_test(redactor, finding->test);
    copy->victim_count = finding->victim_count;
    copy_tests(copier, finding->tests, copy->tests);
    copy_tests(copier, finding->victims, copy->victims);
    g_ptr_array_set_size(copy->processes, 0);
    FOR_EACH (const struct process, process, finding->processes)
        g_ptr_array_add(copy->processes, (void *)find_process(copier, process));
    FOR_EACH (const struct culprit, culprit, finding->culprits)
        g_ptr_array_add(copy->culprits, copy_culprit(copier, culprit));
    copy->fault = copy_fault(copier, finding->fault);
    copy->holders = copy_holders(copier, finding->holders);
    copy->collective = copy_collective(copier, finding->collective);
    copy->dump = copy_dump(copier, finding->dump);
    copy_first_seen(copier, finding, copy);
    redact_text(redactor, finding, copy);
    return copy;
}

struct report *report_redact(const struct report *report)
{
    struct arena *arena = arena_create();
    const struct copier copier = {arena, redactor_create(arena, report),
                                  arena_table(arena, NULL, NULL)};
    struct report *copy =
        MAKE(&copier, struct report, .arena = arena, .traces = arena_list(arena),
             .findings = arena_list(arena), .suppressed = arena_list(arena),
             .paths = arena_list(arena), .absences = arena_list(arena), .redacted = true);
    FOR_EACH (struct trace, trace, report->traces) {
        struct trace *clean = copy_trace(&copier, trace);
        g_hash_table_insert(copier.copies, trace, clean);
        g_ptr_array_add(copy->traces, clean);
    }
    if (report->absences->len)
        trace_add_gap(copy->traces->pdata[0], GAP_FLOW, "some of the job's ranks have no trace");
    FOR_EACH (const struct finding, finding, report->findings)
        g_ptr_array_add(copy->findings, copy_finding(&copier, finding));
    FOR_EACH (const struct finding, finding, report->suppressed)
        g_ptr_array_add(copy->suppressed, copy_finding(&copier, finding));
    return copy;
}
