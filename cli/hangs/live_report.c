#include "cli/hangs/live_report.h"

#include "analyzer/findings/report.h"
#include "analyzer/rules/faults/hang_work.h"
#include "cli/storage/deliver.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_NO_HANG = 3, DEADLINE_SECONDS = 120 };
enum { FLUSH_ATTEMPTS = 8, FLUSH_PAUSE_US = 250 * 1000 };

static bool is_among(const struct process *process, const GArray *keys)
{
    for (guint i = 0; i < keys->len; i++)
        if (g_array_index(keys, uint64_t, i) == process->key)
            return true;
    return false;
}

static bool has_all_events(const struct trace *trace, const GArray *keys)
{
    FOR_EACH (const struct process, process, trace->processes)
        if (is_among(process, keys) && process->events_read < process->progress.state_events)
            return false;
    return true;
}

/* The names of the newest kernels and stacks may still be in LTTng's buffers. */
static struct report *analyse(const char *trace, const GArray *keys)
{
    for (int attempt = 1;; attempt++) {
        g_autofree char *error = NULL;
        struct report *report = deliver_analyse(&trace, 1, &error);
        if (attempt == FLUSH_ATTEMPTS && !report)
            fprintf(stderr, "cutrace: GPU work is stuck, and the trace cannot be read: %s\n",
                    error);
        if (attempt == FLUSH_ATTEMPTS || (report && has_all_events(report->traces->pdata[0], keys)))
            return report;
        report_destroy(report);
        g_usleep(FLUSH_PAUSE_US);
    }
}

static bool is_hang_of(const struct finding *finding, const struct process *process)
{
    return finding_is(finding, FINDING_HANG) && g_ptr_array_find(finding->processes, process, NULL);
}

static bool is_suppressed(const struct report *report, const struct process *process)
{
    FOR_EACH (const struct finding, finding, report->suppressed)
        if (is_hang_of(finding, process))
            return true;
    return false;
}

/* A hang that follows from another rank's failure has no finding, and that failure stands for it.
 */
static void keep_findings_of(struct report *report, const GPtrArray *stuck)
{
    GPtrArray *hangs = arena_list(report->arena), *errors = arena_list(report->arena);
    FOR_EACH (struct finding, finding, report->findings) {
        bool wanted = false;
        FOR_EACH (const struct process, process, stuck)
            wanted |= is_hang_of(finding, process);
        if (finding->severity == SEVERITY_ERROR)
            g_ptr_array_add(wanted ? hangs : errors, finding);
    }
    report->findings = hangs->len ? hangs : errors;
    report->suppressed = arena_list(report->arena);
}

static void tell(struct report *report, const struct workspace *workspace, const GPtrArray *stuck)
{
    struct trace *trace = report->traces->pdata[0];
    keep_findings_of(report, stuck);
    g_ptr_array_set_size(trace->gaps, 0);
    trace->path = workspace->named ? workspace->named : "";
    if (!report->findings->len ||
        !job_folder_may_print(&workspace->job, "hang", PRIORITY_CONSEQUENCE))
        return;
    deliver_text(report);
    fputs("cutrace: the command is still running\n", stderr);
}

static int raise_live_report(const struct workspace *workspace, const GArray *keys, bool kills)
{
    struct report *report = analyse(workspace->trace, keys);
    if (!report)
        return EXIT_FAILURE;
    const struct trace *trace = report->traces->pdata[0];
    GPtrArray *stuck = arena_list(report->arena);
    FOR_EACH (struct process, process, trace->processes)
        if (is_among(process, keys) && process_is_stuck(report->arena, process) &&
            !is_suppressed(report, process))
            g_ptr_array_add(stuck, process);
    int status = stuck->len ? EXIT_SUCCESS : EXIT_NO_HANG;
    if (stuck->len && !kills)
        tell(report, workspace, stuck);
    report_destroy(report);
    return status;
}

void live_report_start(struct live_report *live_report, const struct workspace *workspace,
                       const GArray *keys, bool kills, bool symbols)
{
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        int status = keys->len ? raise_live_report(workspace, keys, kills) : EXIT_NO_HANG;
        g_autofree char *ignored = NULL;
        if (symbols)
            trace_store_symbols(workspace->trace, &ignored);
        _exit(status);
    }
    if (pid < 0 && keys->len)
        perror("cutrace: GPU work is stuck, and no process can be made to analyse it");
    *live_report =
        (struct live_report){MAX(pid, 0), keys->len > 0, kills,
                             g_get_monotonic_time() + (gint64)DEADLINE_SECONDS * G_USEC_PER_SEC};
}

bool live_report_asks_to_kill(struct live_report *live_report)
{
    int status = 0;
    if (live_report->pid && waitpid(live_report->pid, &status, WNOHANG) == 0) {
        if (g_get_monotonic_time() > live_report->deadline)
            kill(live_report->pid, SIGKILL);
        return false;
    }
    bool kills = live_report->kills && status != W_EXITCODE(EXIT_NO_HANG, 0);
    *live_report = (struct live_report){0};
    return kills;
}

void live_report_cancel(struct live_report *live_report)
{
    if (live_report->pid) {
        kill(live_report->pid, SIGKILL);
        waitpid(live_report->pid, NULL, 0);
    }
    *live_report = (struct live_report){0};
}
