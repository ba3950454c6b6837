/* kernel-fault and hardware-fault: a sticky error, the work behind it, and all that follows. */
#include <inttypes.h>
#include <string.h>

#include "analyzer/findings/device_place.h"
#include "analyzer/findings/error_links.h"
#include "analyzer/model/frames.h"
#include "analyzer/model/stall.h"
#include "analyzer/model/test_spans.h"
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/faults/argument_evidence.h"
#include "analyzer/rules/faults/cause/cause.h"
#include "analyzer/rules/faults/dump_match.h"
#include "analyzer/rules/faults/graph_memory.h"
#include "analyzer/rules/faults/pinned_reuse.h"
#include "analyzer/rules/faults/sanitizer_hint.h"
#include "analyzer/rules/faults/suspects.h"
#include "analyzer/rules/rules.h"
#include "common/text.h"
#include "format/cuda_codes.h"

struct sticky_code {
    int code;
    enum class class;
    const char *what;
    const char *outside_cause; /* set if the running work need not be to blame */
    const char *help;          /* NULL if compute-sanitizer is the next step */
};

#define HARDWARE_HELP "look for Xid messages in dmesg and check the GPU with nvidia-smi -q"

static const struct sticky_code sticky_codes[] = {
    {ERROR_ILLEGAL_ADDRESS, .what = "made an illegal memory access"},
    {ERROR_ASSERT, .what = "failed an assertion"},
    {ERROR_HARDWARE_STACK, .what = "overran or corrupted its call stack"},
    {ERROR_ILLEGAL_INSTRUCTION, .what = "ran an illegal instruction"},
    {ERROR_MISALIGNED_ADDRESS, .what = "accessed a misaligned address"},
    {ERROR_INVALID_ADDRESS_SPACE, .what = "used an address in the wrong memory space"},
    {ERROR_INVALID_PC, .what = "jumped to an invalid address"},
    {ERROR_LAUNCH_FAILED, .what = "trapped or faulted"},
    {ERROR_TENSOR_MEMORY_LEAK, .what = "ended without freeing its tensor memory",
     .help = "free all tensor memory before the kernel ends"},
    {ERROR_LAUNCH_TIMEOUT, CLASS_CODE, "was stopped by the GPU's watchdog",
     "the watchdog stops whatever runs when its time is up",
     "split long kernels, or use a GPU that drives no display"},
    {ERROR_MPS_CLIENT_TERMINATED, CLASS_ENVIRONMENT, "was stopped by the MPS server",
     "the MPS server ended this client", "the MPS server's log says why it ended the client"},
    {ERROR_EXTERNAL_DEVICE, CLASS_ENVIRONMENT, "was stopped by an error in an external device",
     "the error came from a device outside CUDA that this process waits for",
     "check the device that signals this process's external semaphores"},
    {ERROR_ECC_UNCORRECTABLE, CLASS_HARDWARE, "had an uncorrectable memory (ECC) error",
     .help = HARDWARE_HELP},
    {ERROR_NVLINK_UNCORRECTABLE, CLASS_HARDWARE, "had an uncorrectable NVLink error",
     .help = HARDWARE_HELP},
    {ERROR_CONTAINED, CLASS_HARDWARE, "contained an error",
     "an invalid access to another GPU's memory over NVLink gives this error too", HARDWARE_HELP},
};

static const struct sticky_code *sticky_code(int code)
{
    static const struct sticky_code other = {.what = "faulted"};
    for (size_t i = 0; i < G_N_ELEMENTS(sticky_codes); i++)
        if (sticky_codes[i].code == code)
            return &sticky_codes[i];
    return &other;
}

static bool is_fault(const struct snapshot *snapshot)
{
    return snapshot->event->reason != SNAPSHOT_FLAG && api_error_is_sticky(snapshot->event->code);
}

/* The call that first gave the program the snapshot's error, or NULL. */
static struct error *first_told(const struct snapshot *snapshot)
{
    const struct process *process = snapshot->process;
    if (snapshot->event->reason == SNAPSHOT_ERROR)
        return process_error(process, snapshot->event->error);
    FOR_EACH (struct error, error, process->errors)
        if (error->event->after_snapshot == snapshot->event->id &&
            error->event->code == snapshot->event->code &&
            !stack_is_runtimes_own(process_stack(process, error->event->stack)))
            return error;
    return NULL;
}

/* The kernel driver told of a fault, and the process ended before it could take a snapshot. */
static bool is_from_last_page(const struct snapshot *snapshot)
{
    return snapshot->event->reason == SNAPSHOT_EXIT && !snapshot->event->id;
}

static const char *why_untold(const struct snapshot *snapshot)
{
    const struct process *process = snapshot->process;
    if (snapshot->event->reason == SNAPSHOT_RELEASE)
        return "the program was never told: it released the context without waiting for the GPU";
    if (snapshot->event->reason == SNAPSHOT_EXIT || process->progress.exited)
        return "the program was never told: it exited without waiting for the GPU";
    return process->trace->finished ? "the program was never told: no call returned the error"
                                    : "the program has not been told yet: its next call will fail";
}

static void describe_telling(struct finding *finding, const struct snapshot *snapshot,
                             const struct error *told)
{
    const struct event_snapshot *event = snapshot->event;
    if (event->reason == SNAPSHOT_ABORT) {
        finding->when = event->exiting ? WHEN_UNREPORTED : WHEN_RUNNING;
        finding_note(
            finding, "%s",
            event->exiting
                ? "the program was never told: it was exiting without waiting for the GPU"
            : finding->dump
                ? "no call returned the error: after a core dump, the driver ends the process"
                : "no call returned an error: the driver ended the process");
        return;
    }
    if (is_from_last_page(snapshot)) {
        finding->when = WHEN_UNREPORTED;
        finding_note(finding, "no call returned the error before the record ends");
        finding_help(finding, "synchronize sooner after the launch, to get the error's details");
        return;
    }
    if (!told && event->reason == SNAPSHOT_ERROR) {
        finding->when = event->exiting ? WHEN_FINALIZER : WHEN_RUNNING;
        return;
    }
    if (!told) {
        finding->when = WHEN_UNREPORTED;
        finding_note(finding, "%s", why_untold(snapshot));
        return;
    }
    finding_seen_by(finding, told);
    bool at_work = event->reason == SNAPSHOT_ERROR || event->reason == SNAPSHOT_IDLE;
    finding->when = at_work && !event->exiting ? error_when(told) : WHEN_FINALIZER;
    const struct culprit *only = finding->culprits->len == 1 ? finding->culprits->pdata[0] : NULL;
    const char *delay = "";
    if (only && only->op->launch && told->event->launches > only->op->launch) {
        uint64_t later = told->event->launches - only->op->launch;
        delay = arena_printf(finding->arena, " %" PRIu64 " launch%s later", later,
                             later == 1 ? "" : "es");
    }
    finding_note(finding, "first reported%s%s by %s", delay,
                 finding->when == WHEN_FINALIZER ? " in clean-up" : "",
                 finding_first_call(finding));
}

static void blame_hardware(struct finding *finding, const struct snapshot *snapshot)
{
    const struct process *process = snapshot->process;
    const struct sticky_code *kind = sticky_code(finding->code);
    const struct context *context = process_context(process, snapshot->event->context);
    const struct event_device *device = context ? process_device(process, context->event->device)
                                        : process->devices->len == 1 ? process->devices->pdata[0]
                                                                     : NULL;
    finding_title(finding, "%s %s (%d)", device ? describe_device(finding->arena, device) : "a GPU",
                  kind->what, finding->code);
    if (device) {
        finding_note(finding, "its UUID is %s", device->uuid);
        finding_detail(finding, "gpu_uuid", device->uuid);
        /* Two broken GPUs are two causes. */
        finding_identify(finding, "%s", device->uuid);
    }
    if (kind->outside_cause)
        finding_note(finding, "%s", kind->outside_cause);
    finding->certainty = kind->outside_cause || !device ? CERTAINTY_LIKELY : CERTAINTY_PROVEN;
    finding_help(finding, "%s", kind->help);
}

static bool uses_mps(const struct process *process)
{
    FOR_EACH (const struct event_device, device, process->devices)
        if (device->mps)
            return true;
    FOR_EACH (const struct event_environment, variable, process->environment)
        if (g_str_has_prefix(variable->name, "CUDA_MPS_"))
            return true;
    return false;
}

static bool is_one_replay(const GPtrArray *culprits)
{
    const struct culprit *first = culprits->pdata[0];
    FOR_EACH (const struct culprit, culprit, culprits)
        if (culprit->op->stream != first->op->stream || culprit->op->index != first->op->index)
            return false;
    return first->node || first->op->kind == OP_GRAPH;
}

static void explain_marks(struct finding *finding, const struct snapshot *snapshot, bool is_open)
{
    const struct process *process = snapshot->process;
    const struct event_context *unmarked = NULL;
    bool counted = false;
    FOR_EACH (const struct event_snapshot_stream, stream, snapshot->streams) {
        const struct context *context = process_context(process, stream->context);
        if (context && context->event->marks != MARKS_ON && !stream->counted)
            unmarked = context->event;
        counted |= stream->counted;
    }
    if (unmarked) {
        const char *why = unmarked->marks == MARKS_OFF ? "off" : "unavailable";
        if (unmarked->marks_error)
            why = arena_printf(finding->arena, "%s with %s", why,
                               finding_keep(finding, format_result(unmarked->marks_error)));
        finding_note(finding, "marks were %s, so the suspects are the launches since the last sync",
                     why);
    }
    if (finding->culprits->len < 2 || !is_open)
        return;
    const struct culprit *first = finding->culprits->pdata[0];
    if (first->node && finding->certainty == CERTAINTY_CANDIDATES &&
        strcmp(process->trace->mode, "deep") != 0)
        finding_help(finding, "to find the node, run again with --mode deep");
    if (is_one_replay(finding->culprits))
        return;
    if (unmarked && unmarked->marks == MARKS_OFF)
        finding_help(finding, "to narrow it down, run again without --marks off");
    else if (!unmarked && !counted && strcmp(process->trace->mode, "light") == 0)
        finding_help(finding, "to narrow it down, run again with --mode standard");
    else if (!process_variable(process, "CUDA_LAUNCH_BLOCKING"))
        finding_help(finding, "to narrow it down, run again with CUDA_LAUNCH_BLOCKING=1, unless "
                              "the kernels must run side by side");
}

static bool is_dump_alone(const struct snapshot *snapshot)
{
    return snapshot->event->reason == SNAPSHOT_ABORT && !snapshot->event->id;
}

static bool note_doubts(struct finding *finding, const struct snapshot *snapshot)
{
    guint before = finding->notes->len;
    if (!is_dump_alone(snapshot))
        finding_note_blind_spots(finding, snapshot);
    fault_note_other_kernel(finding, snapshot);
    if (!finding->code)
        finding_note(finding, "%s, so the kind of fault is unknown",
                     finding->dump                 ? "the core dump gives no error code"
                     : is_from_last_page(snapshot) ? "the driver signalled a fault but gave no code"
                                                   : "there is no core dump to read");
    if (uses_mps(snapshot->process))
        finding_note(finding, "under MPS, a fault in another process can give this error too");
    if (sticky_code(finding->code)->outside_cause)
        finding_note(finding, "%s", sticky_code(finding->code)->outside_cause);
    FOR_EACH (const struct culprit, culprit, finding->culprits) {
        if (culprit->op->kind == OP_UNKNOWN) {
            finding_note(finding, "%s is newer than cutrace, which cannot tell what it does",
                         culprit->name);
            break;
        }
    }
    FOR_EACH (const struct snapshot, earlier, snapshot->process->snapshots) {
        if (earlier->event->id == snapshot->event->id)
            break;
        const struct context *context = process_context(earlier->process, earlier->event->context);
        if (is_fault(earlier) && !(context && context->ended && context->ended <= snapshot->time)) {
            finding_note(finding, "the earlier fault in this process may have spread to here");
            break;
        }
    }
    return finding->notes->len > before;
}

static void give_title(struct finding *finding, const struct snapshot *snapshot,
                       const struct explanation *explanation, bool dump_fits)
{
    guint count = finding->culprits->len;
    bool has_culprit = dump_fits && finding->certainty != CERTAINTY_CANDIDATES;
    const char *what = has_culprit ? explanation->what : explanation->plainly;
    if (!has_culprit && count && explanation->what != explanation->plainly)
        g_ptr_array_insert(
            finding->notes, 0,
            (void *)arena_printf(finding->arena, "if it was the first of those, it %s%s",
                                 explanation->is_guess ? "probably " : "", explanation->what));
    if (!what)
        what = sticky_code(finding->code)->what;
    if (finding->code)
        what = arena_printf(finding->arena, "%s (%d)", what, finding->code);
    if (!dump_fits) {
        finding->kernel = finding_keep(finding, demangle(finding->dump->kernel));
        finding_identify(finding, "%s", finding->kernel);
        finding_title(finding, "%s %s", finding->kernel, what);
    } else if (has_culprit) {
        bool sure = finding->certainty == CERTAINTY_PROVEN && !explanation->is_guess;
        finding_title(finding, "%s %s%s", finding->kernel, sure ? "" : "probably ", what);
    } else if (count && is_one_replay(finding->culprits)) {
        const struct culprit *last = finding->culprits->pdata[count - 1];
        finding_title(finding, "one of %u nodes in a graph launch %s%s", count - last->is_remainder,
                      last->is_remainder ? "probably " : "", what);
    } else if (count) {
        finding_title(finding, "one of %s%u operations in flight %s",
                      snapshot_unlisted(snapshot) ? "over " : "", count, what);
    } else {
        finding_title(finding, "some work on the GPU %s", what);
    }
}

/* One launch helper can be given a null pointer by one caller and a bad index by another. */
static void identify_bad_pointers(struct finding *finding)
{
    const struct culprit *first = finding->culprits->len ? finding->culprits->pdata[0] : NULL;
    /* Weaker evidence, such as a struct's padding, varies between runs. */
    if (!first || first->evidence != EVIDENCE_STRONG)
        return;
    FOR_EACH (const struct argument, argument, first->arguments) {
        FOR_EACH (const struct pointer, pointer, argument->pointers) {
            /* Whether it was freed early can depend on timing. */
            enum target target = pointer_is_freed(pointer) ? TARGET_FREED : pointer->target;
            if (pointer->suspicious && (target == TARGET_NULL || target == TARGET_FREED ||
                                        target == TARGET_HOST || target == TARGET_OTHER_GPU))
                finding_identify(finding, "%u %s", argument->index, target_name(target));
        }
    }
}

/* A copy can be refused an access too, even within a live buffer. */
static bool arose_in_a_kernel(const struct snapshot *snapshot)
{
    return !snapshot->access &&
           (snapshot->exception || snapshot->event->code != ERROR_ILLEGAL_ADDRESS);
}

static void blame_work(struct finding *finding, const struct snapshot *snapshot)
{
    const struct sticky_code *kind = sticky_code(finding->code);
    bool able = suspects_of_fault(finding->arena, snapshot, finding->culprits);
    if (!able && !kind->outside_cause && (!finding->culprits->len || arose_in_a_kernel(snapshot))) {
        GPtrArray *ended = suspects_shown_as_ended(finding->arena, snapshot);
        able = ended->len;
        finding->culprits = able ? ended : finding->culprits;
    }
    finding->culprits = suspects_expand_graphs(finding->arena, snapshot, finding->culprits);
    bool dump_fits = !finding->dump || fault_dump_narrow(finding);
    finding->fault = fault_read(finding->arena, snapshot);
    evidence_weigh(finding, snapshot);
    fault_match_culprits(finding, snapshot);
    graph_memory_blame(finding, snapshot);
    suspects_rank(finding->culprits);
    evidence_describe(finding, snapshot);
    if (finding->dump)
        fault_dump_describe(finding);
    struct explanation explanation = fault_explain(finding, snapshot);

    if (is_dump_alone(snapshot))
        finding_note(finding, "only the core dump tells of this, so no launch can be named");
    else if (!finding->culprits->len)
        finding_note(finding, "no recorded work was in flight, so no launch can be named");
    else if (!dump_fits)
        finding_note(finding, "the launch in the core dump is none of those recorded; one of "
                              "them may have started it from the GPU");
    else if (!able)
        finding_note(finding, "only work that should not cause this error was in flight");
    finding_weigh_culprits(finding, note_doubts(finding, snapshot) || !able || !dump_fits);
    identify_bad_pointers(finding);
    give_title(finding, snapshot, &explanation, dump_fits);
    pinned_reuse_hint(finding, snapshot);
    finding_note_graph_limits(finding, snapshot);
    explain_marks(finding, snapshot,
                  explanation.is_open || finding->certainty == CERTAINTY_CANDIDATES);
    bool has_line = finding->dump && dump_site(finding->dump);
    if (finding->code == ERROR_ASSERT && !has_line && explanation.is_open)
        finding_help(finding, "the assertion's own message, in the program's output, has its line");
    if (kind->help)
        finding_help(finding, "%s", kind->help);
    else if (!has_line)
        sanitizer_suggest(finding, snapshot, explanation.is_open);
}

static struct finding *add_fault(struct report *report, const struct snapshot *recorded,
                                 const struct dump *dump)
{
    struct event_snapshot event = *recorded->event;
    struct snapshot completed = *recorded;
    const struct snapshot *snapshot = &completed;
    completed.event = &event;
    if (dump && !event.code)
        event.code = dump->result;

    enum class class = sticky_code(event.code)->class;
    struct finding *finding =
        report_add(report, class == CLASS_HARDWARE ? FINDING_HARDWARE_FAULT : FINDING_KERNEL_FAULT,
                   snapshot->process, snapshot->time);
    finding->dump = dump;
    finding->class = class;
    finding->code = snapshot->event->code;
    finding_identify(finding, "%d", finding->code);
    (class == CLASS_HARDWARE ? blame_hardware : blame_work)(finding, snapshot);
    struct error *told = first_told(snapshot);
    describe_telling(finding, snapshot, told);
    if (told && !told->claimed) {
        told->claimed = true;
        finding->follow_on += told->count - 1;
        finding_add_follow_on_error(finding, told->event->id, told->event->code);
    }
    return finding;
}

/* A fault reaches other contexts too, and each takes a snapshot. A new fault needs new work. */
static bool is_echo(struct arena *arena, const struct snapshot *snapshot,
                    const struct snapshot *earlier)
{
    if (snapshot->event->code != earlier->event->code)
        return false;
    g_autoptr(GPtrArray) suspects = g_ptr_array_new();
    if (!suspects_of_fault(arena, snapshot, suspects))
        return true;
    FOR_EACH (const struct culprit, suspect, suspects)
        if (suspect->op->time > earlier->event->time)
            return false;
    return true;
}

/* Stands in for a snapshot that the trace lacks. */
static struct finding *add_bare_fault(struct report *report, const struct process *process,
                                      uint64_t time, struct event_snapshot event,
                                      const struct dump *dump)
{
    return add_fault(report, snapshot_create(process, &event, time), dump);
}

static struct finding *add_fault_of_page(struct report *report, const struct process *process)
{
    struct event_snapshot event = {.reason = SNAPSHOT_EXIT};
    const struct progress *progress = &process->progress;
    if (!progress->work)
        return add_bare_fault(report, process, progress->faulted, event, NULL);
    struct snapshot snapshot = *progress->work;
    snapshot.event = &event;
    snapshot.time = progress->faulted;
    return add_fault(report, &snapshot, NULL);
}

static struct finding *add_fault_of_error(struct report *report, const struct error *error)
{
    struct event_snapshot event = {.reason = SNAPSHOT_ERROR,
                                   .code = error->event->code,
                                   .error = error->event->id,
                                   .context = error->event->context};
    return add_bare_fault(report, error->process, error->time, event, NULL);
}

/* With no dump to show for it, the driver may have ended the process for another reason. */
static bool aborted_in_work(struct arena *arena, const struct snapshot *snapshot,
                            const struct dump *dump)
{
    if (snapshot->event->reason != SNAPSHOT_ABORT)
        return false;
    g_autoptr(GPtrArray) suspects = g_ptr_array_new();
    suspects_of_fault(arena, snapshot, suspects);
    return dump || suspects->len || snapshot_unlisted(snapshot);
}

static bool is_dump_of(const struct dump *dump, const struct snapshot *snapshot)
{
    return dump && (!snapshot->event->code || snapshot->event->code == dump->result);
}

void rule_kernel_fault(struct report *report, const struct process *process)
{
    g_autoptr(GHashTable) causes = g_hash_table_new(NULL, NULL); /* by snapshot id */
    const struct snapshot *latest = NULL;
    struct finding *first = NULL, *current = NULL;
    bool asked = process->dump_requested;
    const char *dump_problem = asked ? NULL : process->dump_problem;
    const struct dump *dump = asked ? NULL : process->dump;
    FOR_EACH (const struct snapshot, snapshot, process->snapshots) {
        if (!is_fault(snapshot) && (asked || !aborted_in_work(report->arena, snapshot, dump)))
            continue;
        if (!latest || !is_echo(report->arena, snapshot, latest)) {
            current = add_fault(report, snapshot,
                                is_dump_of(dump, snapshot) ? g_steal_pointer(&dump) : NULL);
            latest = snapshot;
        }
        first = first ? first : current;
        g_hash_table_insert(causes, GUINT_TO_POINTER(snapshot->event->id), current);
    }
    if (dump && !first)
        first = add_bare_fault(report, process, process->last_time,
                               (struct event_snapshot){.reason = SNAPSHOT_ABORT}, dump);
    if (dump_problem && current)
        finding_note(current, "%s", dump_problem);
    FOR_EACH (struct error, error, process->errors) {
        /* Two threads can get the error before either has taken the snapshot. */
        if (error->claimed ||
            !(error->event->after_snapshot || api_error_is_sticky(error->event->code)))
            continue;
        if (!first && api_error_is_sticky(error->event->code))
            first = add_fault_of_error(report, error);
        struct finding *cause =
            g_hash_table_lookup(causes, GUINT_TO_POINTER(error->event->after_snapshot));
        cause = cause ? cause : first;
        if (!cause || error->claimed)
            continue;
        error->claimed = true;
        if (!error_is_benign(error))
            finding_absorb(cause, error);
    }
    if (!first && !asked && process->progress.faulted && !process->progress.exited)
        add_fault_of_page(report, process);
}
