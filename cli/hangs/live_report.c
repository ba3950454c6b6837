#include "cli/hangs/live_report.h"

#include "analyzer/findings/collective.h"
#include "analyzer/rules/faults/hang_live.h"
#include "cli/live/announce.h"
#include "cli/storage/announced.h"
#include "cli/storage/deliver.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_NO_HANG = 3, DEADLINE_SECONDS = 120 };
enum { FLUSH_ATTEMPTS = 8, FLUSH_PAUSE_US = 250 * 1000 };

/* The names of the newest kernels and stacks may still be in LTTng's buffers. */
static struct report *analyse(const char *trace, const GArray *keys)
{
    for (int attempt = 1;; attempt++) {
        g_autofree char *error = NULL;
        struct report *report = deliver_analyse_run(trace, &error);
        if (attempt == FLUSH_ATTEMPTS && !report)
            fprintf(stderr, "cutrace: GPU work is stuck, and the trace cannot be read: %s\n",
                    error);
        if (attempt == FLUSH_ATTEMPTS || (report && report_has_caught_up(report, keys)))
            return report;
        report_destroy(report);
        g_usleep(FLUSH_PAUSE_US);
    }
}

/* Only the other ranks' traces can say whom a call of NCCL's waits for. */
static void print_hangs(const struct workspace *workspace, const struct report *hangs)
{
    const char *job = workspace->job.path;
    g_autofree char *ignored = NULL;
    struct report *whole =
        job && report_has_collective(hangs, true) ? deliver_analyse(&job, 1, &ignored) : NULL;
    deliver_text(whole && report_has_collective(whole, false) ? whole : hangs);
    report_destroy(whole);
}

static int report_hangs(const struct workspace *workspace, const GArray *keys, bool timed_out)
{
    bool kills = timed_out && workspace->options->hang_kill;
    struct report *report = analyse(workspace->trace, keys);
    if (!report)
        return EXIT_FAILURE;
    const struct report *hangs =
        report_of_hangs(report, keys, workspace->named ? workspace->named : "");
    if (hangs && !kills && hangs->findings->len &&
        job_folder_may_print(&workspace->job, "hang", PRIORITY_CONSEQUENCE)) {
        print_hangs(workspace, hangs);
        fputs("cutrace: the command is still running\n", stderr);
        if (timed_out)
            announce_hangs(workspace, report, hangs->findings);
    }
    int status = hangs ? EXIT_SUCCESS : EXIT_NO_HANG;
    report_destroy(report);
    return status;
}

void live_report_start(struct live_report *live_report, const struct workspace *workspace,
                       const GArray *keys, bool timed_out, bool symbols)
{
    bool kills = timed_out && workspace->options->hang_kill;
    pid_t pid = announced_fork_analysis();
    if (pid == 0) {
        int status = keys->len ? report_hangs(workspace, keys, timed_out) : EXIT_NO_HANG;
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
    if (live_report->pid)
        announced_end_analysis(live_report->pid);
    *live_report = (struct live_report){0};
}
