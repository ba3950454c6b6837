/* out-of-memory: a call ran out of GPU memory, or of host memory that can be pinned. */
#include <inttypes.h>

#include "analyzer/model/error_history.h"
#include "analyzer/model/frames.h"
#include "analyzer/model/tensors.h"
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/memory/group_holders.h"
#include "analyzer/rules/memory/shortage_cause.h"
#include "analyzer/rules/rules.h"
#include "analyzer/rules/survival.h"
#include "common/text.h"
#include "format/cuda_codes.h"

enum { LATER_SHOWN = 2, NEIGHBOURS_SHOWN = 4, WORTH_A_NOTE = 1 << 20 };

static bool wants_host_memory(const struct error *error)
{
    enum api_role role = call_role(error->event->call);
    return role == ROLE_ALLOC_HOST || role == ROLE_HOST_REGISTER;
}

static bool is_from_same_function(const struct error *error, const struct event_retry *retry)
{
    const struct process *process = error->process;
    const struct frame *failed = stack_site(process_stack(process, error->event->stack), NULL);
    const struct frame *retried = stack_site(process_stack(process, retry->stack), NULL);
    return failed && retried && g_str_equal(failed->object, retried->object) &&
           g_str_equal(failed->function, retried->function);
}

static bool had_fault(const struct process *process)
{
    FOR_EACH (const struct snapshot, snapshot, process->snapshots)
        if (api_error_is_sticky(snapshot->event->code))
            return true;
    return false;
}

/* The program went on without the memory. A later use of the null address overrules this. */
static bool did_without(const struct error *error)
{
    const struct process *process = error->process;
    bool worked_on = process->launches > error->event->launches;
    if (!process_may_have_failed_command(process))
        return error_is_torch_limit(error) || error_was_retried(error, false) ||
               (worked_on && !had_fault(process));
    if (error_was_surely_survived(error) && !had_fault(process))
        return true;
    /* The command failed, so a small and unrelated allocation is no proof. */
    FOR_EACH (const struct event_retry, retry, error->retries)
        if (retry->count >= error->count && (retry->same_target || !retry->compared) &&
            (retry_has_same_site(error, retry) ||
             (worked_on && is_from_same_function(error, retry))))
            return true;
    return false;
}

static bool is_inside(const struct stack *stack, const char *path)
{
    for (size_t i = 0; stack && i < stack->count; i++)
        if (stack->addresses[i].object &&
            g_str_equal(file_name(stack->addresses[i].object->path), file_name(path)))
            return true;
    return false;
}

/* A library's call failed for it, for good. What that cleans up then is no sign of recovery. */
static bool stopped_library(const struct error *error)
{
    const struct process *process = error->process;
    if (process->launches > error->event->launches || !process_failed_with_command(process))
        return false;
    FOR_EACH (const struct event, event, process_events(process, EVENT_math_error)) {
        const struct event_math_error *call = &event->as.math_error;
        const struct error_history *history = process_error_history(process, call->id);
        if (event->thread == error->thread && event->time >= error->time && history &&
            !history->retried_closely &&
            is_inside(process_stack(process, error->event->stack), call->path))
            return true;
    }
    return false;
}

static bool is_from_torch(const struct error *error)
{
    const char *owner = pool_owner_of_stack(process_stack(error->process, error->event->stack));
    return error->event->code == ERROR_OUT_OF_MEMORY && !g_strcmp0(owner, POOL_OF_TORCH);
}

static bool had_context_on(const struct process *process, const char *uuid, uint64_t time)
{
    FOR_EACH (const struct event, end, process_events(process, EVENT_exit))
        if (end->time < time)
            return false;
    FOR_EACH (const struct event, made, process_events(process, EVENT_context)) {
        const struct event_device *device = process_device(process, made->as.context.device);
        const struct context *context = process_context(process, made->as.context.id);
        if (made->time < time && device && g_str_equal(device->uuid, uuid) &&
            !(context && context->ended && context->ended < time))
            return true;
    }
    return false;
}

static void note_neighbours(struct finding *finding, const struct event_device *device)
{
    g_autoptr(GString) list = g_string_new(NULL);
    unsigned count = 0;
    FOR_EACH (const struct process, other, finding->process->trace->processes)
        if (other != finding->process && had_context_on(other, device->uuid, finding->time) &&
            ++count <= NEIGHBOURS_SHOWN)
            g_string_append_printf(list, "%s%u", count > 1 ? ", " : "", other->pid);
    if (count)
        finding_note(finding, "other processes of this run had used that GPU by then: %s%s",
                     list->str, count > NEIGHBOURS_SHOWN ? " and more" : "");
}

static void detail_bytes(struct finding *finding, const char *name, uint64_t bytes)
{
    finding_detail(finding, name, arena_printf(finding->arena, "%" PRIu64, bytes));
}

/* What the memory was like when the error was last not made good. */
struct moment {
    struct event_memory_usage usage;
    bool is_first;
    uint64_t times_raised; /* by PyTorch, as far as was recorded */
};

static struct moment find_moment(const struct error *error)
{
    static const struct event_error_memory unknown;
    const struct event_error_memory *first = error->memory ? error->memory : &unknown;
    struct moment moment = {
        {.asked = first->asked, .free = first->free, .total = first->total, .held = first->held},
        .is_first = true};
    FOR_EACH (const struct event, event, process_events(error->process, EVENT_memory_usage)) {
        const struct event_memory_usage *usage = &event->as.memory_usage;
        if (usage->error != error->event->id || !usage->total)
            continue;
        moment.times_raised += usage->by_torch != 0;
        bool is_later = moment.usage.error;
        if (usage->by_torch || !is_later || (!moment.usage.by_torch && error->retries->len)) {
            moment.usage = *usage;
            moment.is_first = !is_later && !usage->by_torch;
        }
    }
    return moment;
}

static void account_for_gpu(struct finding *finding, const struct error *error,
                            const struct moment *moment)
{
    const struct event_memory_usage *usage = &moment->usage;
    const struct event_device *device = process_device(error->process, error->event->device);
    uint64_t used = usage->total - MIN(usage->free, usage->total);
    /* A pool's allocations count as held before they take any memory. */
    uint64_t held = MIN(usage->held, used), rest = used - held;
    uint64_t cached = usage->reserved - MIN(usage->tensors, usage->reserved);
    finding_note(finding, "%s%s had %s of %s free%s",
                 error->count > 1 && moment->is_first ? "the first time, " : "",
                 device ? describe_device(finding->arena, device) : "the GPU",
                 finding_size(finding, usage->free), finding_size(finding, usage->total),
                 error_is_torch_limit(error) ? ", but PyTorch stopped at its own limit" : "");
    finding_note(finding, "this process held %s in allocations%s", finding_size(finding, held),
                 usage->reserved
                     ? arena_printf(finding->arena, ": PyTorch had %s in tensors and %s cached",
                                    finding_size(finding, usage->tensors),
                                    finding_size(finding, cached))
                     : "");
    if (rest >= WORTH_A_NOTE)
        finding_note(
            finding,
            "other processes, and this one's context, code and memory pools, held the other %s",
            finding_size(finding, rest));
    detail_bytes(finding, "free", usage->free);
    detail_bytes(finding, "total", usage->total);
    detail_bytes(finding, "held", held);
    detail_bytes(finding, "held_elsewhere", rest);
    if (usage->reserved) {
        detail_bytes(finding, "tensors", usage->tensors);
        detail_bytes(finding, "cached", cached);
    }
    if (device)
        note_neighbours(finding, device);
    finding->holders = holders_group(finding->arena, error->process, usage);
    shortage_explain(finding, error, usage);
}

static struct finding *add_shortage(struct report *report, struct error *error)
{
    struct finding *finding = report_add_for_error(report, FINDING_OUT_OF_MEMORY, error);
    struct moment moment = find_moment(error);
    bool by_torch = moment.usage.by_torch || error_is_torch_limit(error);
    const char *call = by_torch ? "PyTorch" : describe_call(report->arena, error);
    const char *kind = wants_host_memory(error)                         ? "pinned host memory"
                       : by_torch || call_allocates(error->event->call) ? "GPU memory"
                                                                        : "memory";
    uint64_t asked = moment.usage.asked;
    if (error_is_torch_limit(error))
        finding->first_seen.subject = "PyTorch's allocator";
    /* The allocator asks the driver again after it has emptied its cache. */
    if (moment.times_raised == 1)
        finding->count = 1;
    finding_identify(finding, "%s", kind);
    finding_identify_site(finding, finding->first_seen.stack, finding->first_seen.symbol);
    if (asked) {
        finding_title(finding, "%s could not get %s of %s", call, finding_size(finding, asked),
                      kind);
        detail_bytes(finding, "asked", asked);
    } else {
        finding_title(finding, "%s ran out of %s", call, kind);
    }
    if (wants_host_memory(error))
        finding_help(finding, "this is the host's RAM, not the GPU's: pin less of it, and check "
                              "free -h and the job's memory limit");
    else if (moment.usage.total)
        account_for_gpu(finding, error, &moment);
    else
        finding_help(finding, "see what uses the GPU with nvidia-smi, and check that ulimit -v "
                              "is unlimited");
    finding_note_driver_log(finding, error);
    return finding;
}

/* PyTorch asks the driver, empties its cache, and asks again. Only the last answer counts. */
static bool is_first_try(const struct error *error, const struct error *next)
{
    return next && next->thread == error->thread &&
           next->event->launches == error->event->launches && error->memory && next->memory &&
           next->memory->asked == error->memory->asked && is_from_torch(error) &&
           is_from_torch(next) && !find_moment(error).times_raised;
}

static void note_later(struct finding *finding, const struct error *error)
{
    const struct event_error_memory *memory = error->memory;
    const char *sizes = "";
    if (memory && memory->asked && memory->total && !wants_host_memory(error))
        sizes =
            arena_printf(finding->arena, " to get %s with %s free",
                         finding_size(finding, memory->asked), finding_size(finding, memory->free));
    finding_note(
        finding, "then %s failed%s%s", describe_call(finding->arena, error), sizes,
        describe_origin(finding->arena, process_stack(error->process, error->event->stack)));
}

void rule_out_of_memory(struct report *report, const struct process *process)
{
    /* Once a kind of memory has run out for good, later failures have the same cause. */
    struct {
        struct finding *finding;
        unsigned later;
    } shortages[2] = {0};
    const GPtrArray *errors = process->errors;
    for (guint i = 0; i < errors->len; i++) {
        struct error *error = errors->pdata[i];
        if (error->claimed || error->event->code != ERROR_OUT_OF_MEMORY)
            continue;
        error->claimed = is_first_try(error, i + 1 < errors->len ? errors->pdata[i + 1] : NULL);
        if (error->claimed)
            continue;
        bool host = wants_host_memory(error);
        bool recovered = error_was_retried(error, true);
        bool expected = error_was_in_passing_tests(process, error->event->id);
        if (expected || ((recovered || did_without(error)) && !stopped_library(error))) {
            struct finding *finding = add_shortage(report, error);
            finding->severity = SEVERITY_WARNING;
            if (recovered || expected)
                finding_note(finding, "%s", recovered ? NOTE_RETRIED : NOTE_TEST_PASSED);
        } else if (!shortages[host].finding) {
            shortages[host].finding = add_shortage(report, error);
            /* Programs do without registered memory, by copying. */
            if (call_role(error->event->call) == ROLE_HOST_REGISTER &&
                !error_may_have_failed_command(process, error->event->id)) {
                shortages[host].finding->severity = SEVERITY_WARNING;
                shortages[host].finding = NULL;
            } else if (error_was_retried(error, false) && !stopped_library(error)) {
                shortages[host].finding->certainty = CERTAINTY_LIKELY;
                finding_note(shortages[host].finding,
                             "no later allocation is known to have made up for it");
            }
        } else {
            /* This one stays only if the first is suppressed: see suppressions_apply(). */
            if (report->suppressions)
                finding_detail(add_shortage(report, error), "follows_from",
                               shortages[host].finding->fingerprint);
            finding_absorb(shortages[host].finding, error);
            if (++shortages[host].later <= LATER_SHOWN)
                note_later(shortages[host].finding, error);
        }
    }
}
