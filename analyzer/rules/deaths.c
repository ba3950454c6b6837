/* process-crashed and process-killed. docs/deaths.md has the table of which death counts. */
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "analyzer/lives.h"
#include "analyzer/names.h"
#include "analyzer/rules/death_cause.h"
#include "analyzer/rules/last_moments.h"
#include "analyzer/rules/rules.h"
#include "analyzer/rules/unfinished_work.h"
#include "analyzer/tests.h"

enum weight {
    ORDINARY,
    MINOR,      /* a warning */
    SUSPICIOUS, /* an error if the command failed */
    GRAVE,
};

struct death {
    const struct life *life;
    struct trace *trace;
    const struct process *process; /* NULL if it left no other record */
    bool recorded;                 /* it made CUDA calls, and was still that program */
    bool soon_before_end;
};

static bool is_crash(const struct life *life)
{
    int signal = life->signal;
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

static enum weight weigh_crash(const struct life *life)
{
    if (life->death_test)
        return ORDINARY;
    return life->told_to_end ? MINOR : GRAVE;
}

static enum weight weigh_kill(const struct life *life)
{
    bool from_above = life->sender != SENDER_UNKNOWN && life->sender != SENDER_SELF &&
                      life->sender != SENDER_OTHER;
    if (from_above || life->told_to_end || (life->with_parent && life->tied) || life->death_test ||
        is_everyday(life->signal))
        return ORDINARY;
    if (life->signal == SIGTERM)
        return life->sender || life->unseen_senders ? ORDINARY : SUSPICIOUS;
    if (life->unseen_senders && life->sender == SENDER_UNKNOWN)
        return MINOR;
    return life->sender == SENDER_OTHER || life->with_parent ? SUSPICIOUS : GRAVE;
}

static enum weight weigh(const struct death *death)
{
    const struct life *life = death->life;
    if (life->sender == SENDER_CUTRACE)
        return ORDINARY;
    if (life->shortage)
        return death->recorded || (life->began && !life->replaced) ? GRAVE : SUSPICIOUS;
    if (!life->signal && (!death->recorded || death->process->progress.exited))
        return ORDINARY;
    enum weight weight = is_crash(life) ? weigh_crash(life) : weigh_kill(life);
    if (!life->signal)
        return MIN(weight, MINOR);
    if (death->recorded)
        return weight;
    /* Programs that have nothing to do with CUDA may crash, as probes do. */
    if ((!life->began || life->replaced) && (!life->parent_joined || life->signal != SIGKILL))
        return ORDINARY;
    return MIN(weight, death->soon_before_end || life->signal == SIGKILL ? SUSPICIOUS : MINOR);
}

/* What a process did to itself follows from its error. So does being stopped for a hang. */
static struct finding *find_cause(const struct report *report, const struct death *death)
{
    const struct life *life = death->life;
    if (!death->process || life->shortage)
        return NULL;
    if (is_crash(life) || life->sender == SENDER_SELF || !life->signal)
        return find_fatal_error(report, death->process, life->ended);
    return life->signal == SIGTERM ? find_fatal_hang(report, death->process) : NULL;
}

static const char *describe_sender(struct arena *arena, const struct life *life)
{
    if (life->sender == SENDER_SELF || life->sender == SENDER_CUTRACE)
        return life->sender == SENDER_SELF ? "the process itself" : "cutrace";
    if (life->sender == SENDER_UNKNOWN || !life->sender_pid)
        return life->sender == SENDER_USER ? "the terminal" : NULL;
    return arena_printf(arena, "%sprocess %d%s%s%s",
                        life->sender_pid == life->parent ? "its parent, " : "", life->sender_pid,
                        *life->sender_name ? " (" : "", life->sender_name,
                        *life->sender_name ? ")" : "");
}

static void note_memory(struct finding *finding, const struct life *life)
{
    g_autoptr(GString) text = g_string_new(NULL);
    if (life->size) {
        g_string_append_printf(text, "; it held %s when last seen",
                               finding_size(finding, life->size));
        finding_detail(finding, "resident_bytes",
                       arena_printf(finding->arena, "%" PRIu64, life->size));
    }
    if (life->limit)
        g_string_append_printf(text, "; its cgroup may use %s", finding_size(finding, life->limit));
    if (life->total)
        g_string_append_printf(text, "; the host had %s of %s available",
                               finding_size(finding, life->available),
                               finding_size(finding, life->total));
    if (text->len)
        finding_note(finding, "host memory: %s", text->str + strlen("; "));
}

static void describe_shortage(struct finding *finding, const struct life *life)
{
    finding->class = CLASS_RESOURCES;
    if (life->shortage != SHORTAGE_OF_CGROUP || !life->signal)
        finding->certainty = CERTAINTY_LIKELY;
    finding_detail(finding, "cause", "host-memory");
    finding_note(finding, "the kernel counted an out-of-memory kill %s as it died",
                 life->shortage == SHORTAGE_OF_CGROUP ? "in its cgroup" : "on this host");
    finding_help(finding, "use fewer workers or smaller batches%s",
                 life->limit ? ", or raise the memory limit of the job or container" : "");
}

static void describe_kill(struct finding *finding, const struct life *life, const char *sender)
{
    finding->class = CLASS_ENVIRONMENT;
    if (life->shortage) {
        describe_shortage(finding, life);
    } else if (!life->signal) {
        finding->certainty = CERTAINTY_LIKELY;
        finding->may_hide_error =
            !life->unseen_senders || trace_command_failed(finding->process->trace);
        finding_note(finding, "its status is unknown: no parent collected it in cutrace's sight");
    } else if (life->signal == SIGXCPU || life->signal == SIGXFSZ) {
        finding_help(finding, "it reached a limit; see: ulimit -%c",
                     life->signal == SIGXCPU ? 't' : 'f');
    } else if (!sender) {
        finding_note(finding, life->unseen_senders
                                  ? "the sender is unknown, and may have been its parent"
                                  : "the sender is unknown: no other process of the job was seen "
                                    "to send it");
        finding_help(finding, "look in the scheduler's log and the kernel's (dmesg)");
    }
    note_memory(finding, life);
}

static const struct process *add_process(const struct death *death)
{
    const struct life *life = death->life;
    uint64_t key = life->ended;
    while (g_hash_table_contains(death->trace->process_keys, &key))
        key++;
    struct process *process = trace_process(death->trace, key);
    process->pid = (uint32_t)life->pid;
    process->last_time = life->ended;
    if (*life->name)
        g_ptr_array_add(process->command, (void *)life->name);
    return process;
}

static const char *find_test(const struct death *death)
{
    const struct life *life = death->life;
    const char *own = death->recorded ? process_last_test(death->process) : NULL;
    const struct process *parent =
        own ? NULL : find_process(death->trace, life->parent, 0, life->ended);
    return parent ? process_test_at(parent, life->ended, 0) : own;
}

static const char *describe_subject(struct arena *arena, const struct death *death)
{
    const struct life *life = death->life;
    if (death->recorded && death->process->command->len && !life->forked)
        return file_name(death->process->command->pdata[0]);
    if (*life->name && (!life->forked || life->replaced))
        return life->name;
    return arena_printf(arena, "a worker of %s",
                        *life->parent_name ? life->parent_name : "the job");
}

static struct finding *add_finding(struct report *report, const struct death *death,
                                   enum weight weight)
{
    const struct life *life = death->life;
    bool crash = is_crash(life);
    bool described = death->process && !life->replaced;
    struct finding *finding =
        report_add(report, crash ? "process-crashed" : "process-killed",
                   described ? death->process : add_process(death), life->ended);
    struct arena *arena = finding->arena;
    if (weight == MINOR || (weight == SUSPICIOUS && !trace_command_failed(death->trace)))
        finding->severity = SEVERITY_WARNING;
    if (finding->process->progress.exited)
        finding->when = WHEN_FINALIZER;
    finding->test = find_test(death);

    const char *subject = describe_subject(arena, death),
               *signal = signal_name(arena, life->signal);
    finding_identify(finding, "%s %d %d", subject, life->signal, life->shortage != SHORTAGE_NONE);
    /* Where a kill finds a process is chance. */
    const char *during = finding_note_last_moments(finding, crash);
    if (finding->when == WHEN_FINALIZER && !*during)
        during = " while it exited";
    if (life->shortage)
        finding_title(finding, "%s was killed%s: out of host memory", subject, during);
    else if (!life->signal)
        finding_title(finding, "%s ended%s without exiting", subject, during);
    else
        finding_title(finding, "%s %s %s%s", subject, crash ? "crashed with" : "was killed by",
                      signal, during);

    const char *sender = describe_sender(arena, life);
    if (life->signal)
        finding_detail(finding, "signal", signal);
    if (sender) {
        finding_detail(finding, "sender", sender);
        finding_note(finding, "the signal came from %s", sender);
    }
    if (!death->recorded)
        finding_note(finding, "it had made no CUDA call%s%s",
                     *life->parent_name ? "; its parent is " : "", life->parent_name);
    if (life->code)
        finding_note(finding, "its own handler for the signal exited with %d", life->code);
    if (!crash)
        describe_kill(finding, life, sender);
    else if (!finding->help->len)
        finding_help(finding, "for the host's stack, use a debugger, a core file (ulimit -c) or "
                              "python -X faulthandler");
    if (death->recorded)
        finding_help(finding, "for its last calls, run: cutrace log --pid %d --last 20 %s",
                     life->pid, finding_trace(finding));
    if (described && death->process->progress.failed)
        finding_note(finding, "the process had had a fault on the GPU before");
    return finding;
}

/* The job itself had no more use for the process, and did not end with it as under timeout(1). */
static bool was_dismissed(const struct death *death)
{
    const struct life *life = death->life;
    const struct trace *trace = death->trace;
    bool by_job = life->sender == SENDER_ANCESTOR || life->sender == SENDER_OF_GROUP ||
                  life->sender == SENDER_OTHER || (life->with_parent && life->tied);
    return life->death_test || (by_job && !trace->exit_signal && trace->exit_code != TIMED_OUT &&
                                trace->exit_code != SIGNALLED + life->signal);
}

static void settle_cut_off(struct report *report, const struct death *death, enum weight weight)
{
    const struct life *life = death->life;
    struct finding *note = death->recorded ? unfinished_work_find(report, death->process) : NULL;
    if (!note)
        return;
    const char *sender = describe_sender(report->arena, life);
    if (life->signal)
        unfinished_work_explain(note, arena_printf(report->arena, "it was ended by %s%s%s",
                                                   signal_name(report->arena, life->signal),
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
    const struct life *life = death->life;
    enum weight weight = weigh(death);
    struct finding *cause = weight == ORDINARY ? NULL : find_cause(report, death);
    settle_cut_off(report, death, cause ? GRAVE : weight);
    if (!cause) {
        if (weight != ORDINARY)
            add_finding(report, death, weight);
        return;
    }
    bool elsewhere = !arose_in_last_test(cause);
    if (life->signal && !finding_has_detail(cause, "signal")) {
        finding_detail(cause, "signal", signal_name(report->arena, life->signal));
        finding_note(cause, "the process then died of %s%s%s",
                     signal_name(report->arena, life->signal), elsewhere ? " in " : "",
                     elsewhere ? process_last_test(death->process) : "");
    }
    bool own_matter =
        is_crash(life) && (life->signal != SIGABRT || !abort_is_ending_of(cause, life->ended));
    /* This one stays only if its cause is suppressed: see suppressions_apply(). */
    if ((elsewhere || own_matter) && report->suppressions)
        finding_detail(add_finding(report, death, weight), "follows_from", cause->fingerprint);
}

void rule_deaths(struct report *report)
{
    FOR_EACH (struct trace, trace, report->traces) {
        const struct lives *lives = trace_lives(trace);
        FOR_EACH (const struct gap, gap, lives->gaps)
            trace_add_gap(trace, gap->kind, "%s", gap->text);
        FOR_EACH (const struct life, life, lives->deaths) {
            struct death death = {.life = life,
                                  .trace = trace,
                                  .soon_before_end = life->ended + AFTERMATH > lives->ended};
            if (life->began)
                death.process = find_process(trace, life->pid, life->began, life->ended);
            death.recorded = death.process && death.process->progress.present && !life->replaced;
            consider(report, &death);
        }
    }
}
