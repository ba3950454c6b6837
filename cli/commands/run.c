#include "cli/commands/run.h"

#include "analyzer/analyzer.h"
#include "analyzer/device_code/store.h"
#include "analyzer/read/checksums.h"
#include "cli/commands/latest_trace.h"
#include "cli/job/rank_compare.h"
#include "cli/job/rank_report.h"
#include "cli/job/relay.h"
#include "cli/live/announce.h"
#include "cli/live/on_error.h"
#include "cli/lttng/session.h"
#include "cli/lttng/supervisor.h"
#include "cli/processes/monitor.h"
#include "cli/run/child.h"
#include "cli/run/environment.h"
#include "cli/run/unrecorded.h"
#include "cli/storage/deliver.h"
#include "cli/storage/free_space.h"
#include "cli/storage/manifest.h"
#include "cli/storage/workspace.h"
#include "common/error.h"
#include "common/file_tree.h"
#include "common/read_file.h"
#include "common/spinner.h"
#include "format/trace_layout.h"

#include <fcntl.h>
#include <glib.h>
#include <sys/wait.h>
#include <unistd.h>

struct run {
    const struct options *options;
    struct workspace workspace;
    struct supervisor supervisor;
    struct relay relay;
    json_t *manifest;
    pid_t pid;
    int exec_error; /* the errno with which the command could not be run, or 0 */
    int status;     /* how we will end, as a wait status */
};

static void complain(char **error)
{
    deliver_complaint(*error);
    g_clear_pointer(error, g_free);
}

/* Our own files must not take a closed stream's number. The command still finds it closed. */
static void reserve_standard_streams(void)
{
    int fd;
    while ((fd = open("/dev/null", O_RDWR | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO)
        continue;
    if (fd >= 0)
        close(fd);
}

/* What fails here is the user's to correct, and the command is not run. */
static bool accept_options(struct run *run, struct options *options, char **error)
{
    if (options->output && free_space_is_full(options->output)) {
        g_autofree char *notice =
            g_strdup_printf("the disk that holds %s is full, so the run is recorded as without -o",
                            options->output);
        deliver_complaint(notice);
        options->output = NULL;
    }
    return relay_init(&run->relay, options, error) &&
           workspace_init(&run->workspace, options, error) && deliver_prepare(options, error);
}

static bool start_recording(struct run *run, char **error)
{
    if (!session_check_limits(error) || !workspace_prepare(&run->workspace, error))
        return false;
    /* If we are killed, the supervisor must leave the trace for the relay's sender. */
    bool temporary = run->workspace.temporary;
    run->workspace.temporary &= !run->options->relay;
    bool started = supervisor_init(&run->supervisor, &run->workspace, error);
    run->workspace.temporary = temporary;
    return started;
}

static bool start(struct run *run, const struct child *child, char **error)
{
    const char *program = run->options->command[0];
    run->pid = child->pid;
    run->manifest = manifest_create(run->options, child->pid);
    manifest_add_job(run->manifest, &run->workspace.job, run->options);
    if (!manifest_write(run->manifest, run->workspace.trace, error))
        return false;

    process_monitor_note_command(child->pid, program);
    deliver_release_descriptors(run->options);
    run->exec_error = child_start(child);
    return !run->exec_error;
}

/* False if the command never ran. */
static bool execute(struct run *run, char **error)
{
    g_auto(GStrv) environment = environment_create(run->options, &run->workspace, error);
    if (!environment || !relay_start(&run->relay, &run->workspace, run->supervisor.pid, error))
        return false;
    struct child child;
    process_monitor_prepare(&run->workspace, &environment);
    if (!child_init(&child, run->options->command, environment, error))
        return false;
    bool started = start(run, &child, error);
    if (started) {
        run->status = child_wait(&child, &run->workspace);
        job_folder_set_busy(&run->workspace.job, true);
        process_monitor_finish(run->pid, run->status);
    }
    child_deinit(&child);
    return started;
}

/* Checksums serve a later reader, so a trace gets them only once it is known to be kept or sent. */
static void store_manifest(struct run *run, bool with_checksums)
{
    char *error = NULL;
    if (with_checksums)
        json_object_set_new(run->manifest, "files", checksums_create(run->workspace.trace));
    if (!manifest_write(run->manifest, run->workspace.trace, &error))
        complain(&error);
}

static void finish_trace(struct run *run)
{
    char *error = NULL;
    if (!supervisor_stop(&run->supervisor, &error))
        manifest_add_gap(run->manifest, g_steal_pointer(&error));
    if (!workspace_collect(&run->workspace, &error))
        manifest_add_gap(run->manifest, g_steal_pointer(&error));
    if (!process_monitor_store(&run->workspace, &error))
        manifest_add_gap(run->manifest, g_steal_pointer(&error));
    if (!device_code_store(run->workspace.scratch, run->workspace.trace, false, &error))
        complain(&error);
    manifest_finish(run->manifest, run->status);
    store_manifest(run, run->options->output || run->options->relay);
}

/* Returns why the trace has not reached the relay, or NULL. */
static char *complete_trace(struct run *run, const struct report *report, bool kept)
{
    char *error = NULL, *unsent = NULL;
    /* Addresses can be resolved only against this machine's files. */
    if (report && (kept || run->options->relay) &&
        !trace_save_symbols(report->traces->pdata[0], &error))
        complain(&error);
    if (run->options->relay)
        relay_finish(&run->relay, &unsent);
    return unsent;
}

static void complain_of_relay(const struct run *run, const char *cause, const char *trace)
{
    if (!job_folder_may_print(&run->workspace.job, "relay", PRIORITY_ASIDE))
        return;
    char *message = g_strdup_printf("cannot stream to the relay %s: %s; the trace is kept in %s",
                                    run->options->relay, cause, trace);
    complain(&message);
}

/* Analyses the trace, and moves a temporary one to where it stays if it is worth keeping. */
static struct report *analyse(struct run *run)
{
    const struct options *options = run->options;
    const char *trace = options->output ? run->workspace.named : run->workspace.trace;
    char *error = NULL;
    if (!trace_store_libraries(trace, WEXITSTATUS(run->status) != 0, &error))
        complain(&error);
    struct report *report = deliver_analyse_run(trace, &error);
    bool kept = options->output || !report || report_should_print(report) ||
                rank_may_be_awaited(&run->workspace.job, report);
    g_autofree char *unsent = complete_trace(run, report, kept), *moved = NULL;
    if (!report) {
        g_autofree char *reason = g_strconcat("cannot analyse the trace: ", error, NULL);
        report = report_create_unknown(reason, trace, run->status);
        run->status = status_without_verdict(options, run->status);
        g_free(error);
    }

    if (!options->output && (kept || unsent)) {
        if (!options->relay)
            store_manifest(run, true);
        supervisor_release_trace(&run->supervisor);
        moved = workspace_keep_trace(&run->workspace, options->command[0], run->pid);
        trace = moved;
        latest_trace_remember(trace);
        report_rename_trace(report, trace);
    }
    if (unsent)
        complain_of_relay(run, unsent, trace);
    return report;
}

static void conclude(struct run *run)
{
    const struct options *options = run->options;
    const struct job_folder *job = &run->workspace.job;
    /* A launcher's SIGTERM to every rank must not silence the one that failed. */
    if (!job->is_rank) {
        signals_allow_interrupt();
        progress_start();
    }
    struct report *report = analyse(run);
    progress_stop();
    job_folder_set_busy(job, rank_report_has_cause(report));
    char *error = NULL;
    enum verdict verdict = report_verdict(report);
    if (job->is_rank) {
        rank_report_deliver(job, options, report, run->status != 0, &verdict, &error);
    } else {
        deliver_text(report);
        deliver_files(options, report, &error);
        announce_final(options, report);
    }

    if (error) {
        complain(&error);
        /* Whoever asked for a report must not take its absence for a pass. */
        if (run->status == 0)
            run->status = W_EXITCODE(EXIT_LAUNCHER_FAILED, 0);
    }
    if (verdict == VERDICT_FAILED && options->error_exitcode >= 0)
        run->status = W_EXITCODE(options->error_exitcode, 0);
    report_destroy(report);
}

static bool has_many_pages(const char *trace)
{
    enum { MANY = 2000 };
    struct arena *arena = arena_create();
    guint count = list_folder(arena, arena_printf(arena, "%s/" TRACE_PAGES, trace))->len;
    arena_destroy(arena);
    return count >= MANY;
}

/* Ends our helpers, and removes our temporary files. */
static void release(struct run *run)
{
    relay_deinit(&run->relay);
    manifest_destroy(run->manifest);
    if (run->workspace.temporary && has_many_pages(run->workspace.trace) &&
        supervisor_leave_removing(&run->supervisor))
        run->workspace.temporary = false;
    supervisor_deinit(&run->supervisor);
    workspace_remove_temporary_files(&run->workspace);
}

static void record(struct run *run)
{
    g_autofree char *cause = NULL;
    if (run->workspace.job.membership.rank <= 0) {
        if (run->options->output)
            latest_trace_remember(run->workspace.trace);
        else
            latest_trace_note_run(run->options);
    }
    rank_report_prepare(&run->workspace.job, run->options);
    bool recording = start_recording(run, &cause);
    if (recording && execute(run, &cause)) {
        finish_trace(run);
        conclude(run);
        on_error_finish();
        release(run);
        return;
    }
    if (recording)
        supervisor_stop(&run->supervisor, NULL);
    release(run);
    run->status = run->exec_error ? run_refused_by_exec(&run->workspace, run->exec_error)
                                  : run_unrecorded(&run->workspace, cause);
}

int run_command(const struct options *options)
{
    struct options possible = *options;
    struct run run = {.options = &possible, .status = W_EXITCODE(EXIT_LAUNCHER_FAILED, 0)};
    reserve_standard_streams();
    signals_hold();

    g_autofree char *error = NULL;
    if (accept_options(&run, &possible, &error)) {
        record(&run);
    } else {
        g_autofree char *reason = g_strconcat("the command was not run: ", error, NULL);
        deliver_complaint(error);
        deliver_withdraw(options, reason);
        workspace_discard_trace(&run.workspace);
    }
    workspace_deinit(&run.workspace);
    return child_imitate_exit(run.status);
}
