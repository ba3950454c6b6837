/* process-crashed and process-killed. Which death counts is decided in weigh(). */
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "analyzer/model/process_exits.h"
#include "analyzer/model/test_spans.h"
#include "analyzer/rules/faults/unfinished_work.h"
#include "analyzer/rules/job/death_cause.h"
#include "analyzer/rules/job/last_activity.h"
#include "analyzer/rules/rules.h"
#include "common/text.h"
#include "format/api.h"

enum weight {
    ORDINARY,
    MINOR,      /* a warning */
    SUSPICIOUS, /* an error if the command failed */
    GRAVE,
};

struct death {
    const struct process_exit *process_exit;
    struct trace *trace;
    const struct process *process; /* NULL if it left no other record */
    bool recorded;                 /* it made CUDA calls, and was still that program */
    bool soon_before_end;
};

static bool is_crash(const struct process_exit *process_exit)
{
    int signal = process_exit->signal;
    return (signal == SIGSEGV || signal == SIGBUS || signal == SIGABRT || signal == SIGILL ||
            signal == SIGFPE || signal == SIGTRAP || signal == SIGSYS);
}

/* A terminal, a closed pipe or a lost connection sends these. */
static bool is_everyday(int signal)
{
    return signal == SIGINT || signal == SIGQUIT || signal == SIGHUP || signal == SIGPIPE;
}

static const char *signal_name(struct arena *arena, int signal)
{
    static const char *const names[] = {
        "HUP",  "INT",  "QUIT", "ILL",    "TRAP",   "ABRT",  "BUS",  "FPE",  "KILL", "USR1", "SEGV",
        "USR2", "PIPE", "ALRM", "TERM",   "STKFLT", "CHLD",  "CONT", "STOP", "TSTP", "TTIN", "TTOU",
        "URG",  "XCPU", "XFSZ", "VTALRM", "PROF",   "WINCH", "IO",   "PWR",  "SYS"};
    return signal >= 1 && signal <= (int)G_N_ELEMENTS(names)
               ? arena_printf(arena, "SIG%s", names[signal - 1])
               : arena_printf(arena, "signal %d", signal);
}

/* The latest with that id that was active in that time; one with a page is better than one without.
 */
static const struct process *find_process(const struct trace *trace, int pid, uint64_t from,
                                          uint64_t to)
{
    const struct process *best = NULL;
    FOR_EACH (const struct process, process, trace->processes) {
        const GPtrArray *starts = process_events(process, EVENT_process);
        uint64_t time = starts->len ? ((struct event *)starts->pdata[0])->time : process->last_time;
        if (process->pid != (uint32_t)pid || (time && (time < from || time > to)))
            continue;
        if (!best || process->progress.present > best->progress.present ||
            (process->progress.present == best->progress.present && time > best->last_time))
            best = process;
    }
    return best;
}

static enum weight weigh_crash(const struct process_exit *process_exit)
{
    if (process_exit->death_test)
        return ORDINARY;
    return process_exit->told_to_end ? MINOR : GRAVE;
}

static enum weight weigh_kill(const struct process_exit *process_exit)
{
    bool from_above = process_exit->sender != SENDER_UNKNOWN &&
                      process_exit->sender != SENDER_SELF && process_exit->sender != SENDER_OTHER;
    if (from_above || process_exit->told_to_end ||
        (process_exit->parent_ended && process_exit->has_pdeathsig) || process_exit->death_test ||
        is_everyday(process_exit->signal))
        return ORDINARY;
    if (process_exit->signal == SIGTERM)
        return process_exit->sender || process_exit->unseen_senders ? ORDINARY : SUSPICIOUS;
    if (process_exit->unseen_senders && process_exit->sender == SENDER_UNKNOWN)
        return MINOR;
    return process_exit->sender == SENDER_OTHER || process_exit->parent_ended ? SUSPICIOUS : GRAVE;
}

static enum weight weigh(const struct death *death)
{
    const struct process_exit *process_exit = death->process_exit;
    if (process_exit->sender == SENDER_CUTRACE)
        return ORDINARY;
    if (process_exit->oom_scope)
        return death->recorded || (process_exit->began && !process_exit->replaced) ? GRAVE
                                                                                   : SUSPICIOUS;
    if (!process_exit->signal && (!death->recorded || death->process->progress.exited))
        return ORDINARY;
    enum weight weight =
        is_crash(process_exit) ? weigh_crash(process_exit) : weigh_kill(process_exit);
    if (!process_exit->signal)
        return MIN(weight, MINOR);
    if (death->recorded)
        return weight;
    /* Programs that have nothing to do with CUDA may crash, as probes do. */
    if ((!process_exit->began || process_exit->replaced) &&
        (!process_exit->parent_uses_cuda || process_exit->signal != SIGKILL))
        return ORDINARY;
    return MIN(weight,
               death->soon_before_end || process_exit->signal == SIGKILL ? SUSPICIOUS : MINOR);
}

/* Ending it is the only cure for a process that lives on after a fault. */
static struct finding *find_reason_to_end(const struct report *report, const struct death *death)
{
    int signal = death->process_exit->signal;
    struct finding *fault = find_fatal_error(report, death->process, death->process_exit->ended);
    if ((signal == SIGTERM || signal == SIGKILL) && fault && !fault->api &&
        api_error_is_sticky(fault->code))
        return fault;
    return signal == SIGTERM ? find_fatal_hang(report, death->process) : NULL;
}

/* What a process did to itself follows from its error. So does being stopped for one. */
static struct finding *find_cause(const struct report *report, const struct death *death)
{
    const struct process_exit *process_exit = death->process_exit;
    if (!death->process || process_exit->oom_scope)
        return NULL;
    if (is_crash(process_exit) || process_exit->sender == SENDER_SELF || !process_exit->signal)
        return find_fatal_error(report, death->process, process_exit->ended);
    return find_reason_to_end(report, death);
}

static const char *describe_sender(struct arena *arena, const struct process_exit *process_exit)
{
    if (process_exit->sender == SENDER_SELF || process_exit->sender == SENDER_CUTRACE)
        return process_exit->sender == SENDER_SELF ? "the process itself" : "cutrace";
    if (process_exit->sender == SENDER_UNKNOWN || !process_exit->sender_pid)
        return process_exit->sender == SENDER_USER ? "the terminal" : NULL;
    return arena_printf(arena, "%sprocess %d%s%s%s",
                        process_exit->sender_pid == process_exit->parent ? "its parent, " : "",
                        process_exit->sender_pid, *process_exit->sender_name ? " (" : "",
                        process_exit->sender_name, *process_exit->sender_name ? ")" : "");
}

static void note_memory(struct finding *finding, const struct process_exit *process_exit)
{
    g_autoptr(GString) text = g_string_new(NULL);
    if (process_exit->size) {
        g_string_append_printf(text, "; it held %s when last seen",
                               finding_size(finding, process_exit->size));
        finding_detail(finding, "resident_bytes",
                       arena_printf(finding->arena, "%" PRIu64, process_exit->size));
    }
    if (process_exit->limit)
        g_string_append_printf(text, "; its cgroup may use %s",
                               finding_size(finding, process_exit->limit));
    if (process_exit->total)
        g_string_append_printf(text, "; the host had %s of %s available",
                               finding_size(finding, process_exit->available),
                               finding_size(finding, process_exit->total));
    if (text->len)
        finding_note(finding, "host memory: %s", text->str + strlen("; "));
}

static void describe_oom_kill(struct finding *finding, const struct process_exit *process_exit)
{
    finding->class = CLASS_RESOURCES;
    if (process_exit->oom_scope != OOM_SCOPE_CGROUP || !process_exit->signal)
        finding->certainty = CERTAINTY_LIKELY;
    finding_detail(finding, "cause", "host-memory");
    finding_note(finding, "the kernel counted an out-of-memory kill %s as it died",
                 process_exit->oom_scope == OOM_SCOPE_CGROUP ? "in its cgroup" : "on this host");
    finding_help(finding, "use fewer workers or smaller batches%s",
                 process_exit->limit ? ", or raise the memory limit of the job or container" : "");
}

static void describe_kill(struct finding *finding, const struct process_exit *process_exit,
                          const char *sender)
{
    finding->class = CLASS_ENVIRONMENT;
    if (process_exit->oom_scope) {
        describe_oom_kill(finding, process_exit);
    } else if (!process_exit->signal) {
        finding->certainty = CERTAINTY_LIKELY;
        finding->may_hide_error =
            !process_exit->unseen_senders || trace_command_failed(finding->process->trace);
        finding_note(finding, "its status is unknown: no parent collected it in cutrace's sight");
    } else if (process_exit->signal == SIGXCPU || process_exit->signal == SIGXFSZ) {
        finding_help(finding, "it reached a limit; see: ulimit -%c",
                     process_exit->signal == SIGXCPU ? 't' : 'f');
    } else if (!sender) {
        finding_note(finding, process_exit->unseen_senders
                                  ? "the sender is unknown, and may have been its parent"
                                  : "the sender is unknown: no other process of the job was seen "
                                    "to send it");
        finding_help(finding, "look in the scheduler's log and the kernel's (dmesg)");
    }
    note_memory(finding, process_exit);
}

static const struct process *add_process(const struct death *death)
{
    const struct process_exit *process_exit = death->process_exit;
    uint64_t key = process_exit->ended;
    while (g_hash_table_contains(death->trace->process_keys, &key))
        key++;
    struct process *process = trace_process(death->trace, key);
    process->pid = (uint32_t)process_exit->pid;
    process->last_time = process_exit->ended;
    if (*process_exit->name)
        g_ptr_array_add(process->command, (void *)process_exit->name);
    return process;
}

static const char *find_test(const struct death *death)
{
    const struct process_exit *process_exit = death->process_exit;
    const char *own = death->recorded ? process_last_test(death->process) : NULL;
    const struct process *parent =
        own ? NULL : find_process(death->trace, process_exit->parent, 0, process_exit->ended);
    return parent ? process_test_at(parent, process_exit->ended, 0) : own;
}

static const char *describe_subject(struct arena *arena, const struct death *death)
{
    const struct process_exit *process_exit = death->process_exit;
    if (death->recorded && death->process->command->len && !process_exit->forked)
        return file_name(death->process->command->pdata[0]);
    if (*process_exit->name && (!process_exit->forked || process_exit->replaced))
        return process_exit->name;
    return arena_printf(arena, "a worker of %s",
                        *process_exit->parent_name ? process_exit->parent_name : "the job");
}

static struct finding *add_finding(struct report *report, const struct death *death,
                                   enum weight weight)
{
    const struct process_exit *process_exit = death->process_exit;
    bool crash = is_crash(process_exit);
    bool described = death->process && !process_exit->replaced;
    struct finding *finding =
        report_add(report, crash ? FINDING_PROCESS_CRASHED : FINDING_PROCESS_KILLED,
                   described ? death->process : add_process(death), process_exit->ended);
    struct arena *arena = finding->arena;
    if (weight == MINOR || (weight == SUSPICIOUS && !trace_command_failed(death->trace)))
        finding->severity = SEVERITY_WARNING;
    if (finding->process->progress.exited)
        finding->when = WHEN_FINALIZER;
    finding->test = find_test(death);

    const char *subject = describe_subject(arena, death),
               *signal = signal_name(arena, process_exit->signal);
    finding_identify(finding, "%s %d %d", subject, process_exit->signal,
                     process_exit->oom_scope != OOM_SCOPE_NONE);
    /* Where a kill finds a process is chance. */
    const char *during = finding_note_last_activity(finding, crash);
    if (finding->when == WHEN_FINALIZER && !*during)
        during = " while it exited";
    if (process_exit->oom_scope)
        finding_title(finding, "%s was killed%s: out of host memory", subject, during);
    else if (!process_exit->signal)
        finding_title(finding, "%s ended%s without exiting", subject, during);
    else
        finding_title(finding, "%s %s %s%s", subject, crash ? "crashed with" : "was killed by",
                      signal, during);

    const char *sender = describe_sender(arena, process_exit);
    if (process_exit->signal)
        finding_detail(finding, "signal", signal);
    if (sender) {
        finding_detail(finding, "sender", sender);
        finding_note(finding, "the signal came from %s", sender);
    }
    if (!death->recorded)
        finding_note(finding, "it had made no CUDA call%s%s",
                     *process_exit->parent_name ? "; its parent is " : "",
                     process_exit->parent_name);
    if (process_exit->code)
        finding_note(finding, "its own handler for the signal exited with %d", process_exit->code);
    if (!crash)
        describe_kill(finding, process_exit, sender);
    else if (!finding->help->len)
        finding_help(finding, "for the host's stack, use a debugger, a core file (ulimit -c) or "
                              "python -X faulthandler");
    if (death->recorded)
        finding_help(finding, "for its last calls, run: cutrace log --pid %d --last 20 %s",
                     process_exit->pid, finding_trace(finding));
    if (described && death->process->progress.failed)
        finding_note(finding, "the process had had a fault on the GPU before");
    return finding;
}

/* The job itself had no more use for the process, and did not end with it as under timeout(1). */
static bool was_dismissed(const struct death *death)
{
    const struct process_exit *process_exit = death->process_exit;
    const struct trace *trace = death->trace;
    bool by_job = process_exit->sender == SENDER_ANCESTOR ||
                  process_exit->sender == SENDER_OF_GROUP || process_exit->sender == SENDER_OTHER ||
                  (process_exit->parent_ended && process_exit->has_pdeathsig);
    return process_exit->death_test ||
           (by_job && !trace->exit_signal && trace->exit_code != TIMED_OUT &&
            trace->exit_code != SIGNALLED + process_exit->signal);
}

static void settle_cut_off(struct report *report, const struct death *death, enum weight weight)
{
    const struct process_exit *process_exit = death->process_exit;
    struct finding *note = death->recorded ? unfinished_work_find(report, death->process) : NULL;
    if (!note)
        return;
    const char *sender = describe_sender(report->arena, process_exit);
    if (process_exit->signal)
        unfinished_work_explain(note, arena_printf(report->arena, "it was ended by %s%s%s",
                                                   signal_name(report->arena, process_exit->signal),
                                                   sender ? " from " : "", sender ? sender : ""));
    bool needless = weight == ORDINARY ? was_dismissed(death) && !unfinished_work_is_suspect(note)
                                       : weight > MINOR && !unfinished_work_stalled(note);
    if (needless)
        g_ptr_array_remove(report->findings, note);
    else if (weight > MINOR)
        note->may_hide_error = false;
}

static void consider(struct report *report, const struct death *death)
{
    const struct process_exit *process_exit = death->process_exit;
    enum weight weight = weigh(death);
    struct finding *cause = weight == ORDINARY ? NULL : find_cause(report, death);
    settle_cut_off(report, death, cause ? GRAVE : weight);
    if (!cause) {
        if (weight != ORDINARY)
            add_finding(report, death, weight);
        return;
    }
    bool elsewhere = !arose_in_last_test(cause);
    if (process_exit->signal && !finding_has_detail(cause, "signal")) {
        finding_detail(cause, "signal", signal_name(report->arena, process_exit->signal));
        finding_note(cause, "the process then died of %s%s%s",
                     signal_name(report->arena, process_exit->signal), elsewhere ? " in " : "",
                     elsewhere ? process_last_test(death->process) : "");
    }
    bool own_matter = is_crash(process_exit) && (process_exit->signal != SIGABRT ||
                                                 !abort_is_ending_of(cause, process_exit->ended));
    own_matter |= !is_crash(process_exit) && process_exit->signal &&
                  process_exit->sender != SENDER_SELF && !finding_has_trait(cause, TRAIT_STALL);
    /* This one stays only if its cause is suppressed: see suppressions_apply(). */
    if ((elsewhere || own_matter) && report->suppressions)
        finding_detail(add_finding(report, death, weight), "follows_from", cause->fingerprint);
}

void rule_deaths(struct report *report)
{
    FOR_EACH (struct trace, trace, report->traces) {
        const struct process_exits *process_exits = trace->process_exits;
        FOR_EACH (const struct process_exit, process_exit, process_exits->deaths) {
            struct death death = {.process_exit = process_exit,
                                  .trace = trace,
                                  .soon_before_end =
                                      process_exit->ended + AFTERMATH > process_exits->ended};
            if (process_exit->began)
                death.process = find_process(trace, process_exit->pid, process_exit->began,
                                             process_exit->ended);
            death.recorded =
                death.process && death.process->progress.present && !process_exit->replaced;
            consider(report, &death);
        }
    }
}
