#include "cli/commands/run.h"

#include "analyzer/analyzer.h"
#include "analyzer/read/checksums.h"
#include "cli/job/rank_report.h"
#include "cli/job/relay.h"
#include "cli/lttng/session.h"
#include "cli/lttng/supervisor.h"
#include "cli/processes/fallback_shm.h"
#include "cli/processes/monitor.h"
#include "cli/run/child.h"
#include "cli/run/environment.h"
#include "cli/run/unrecorded.h"
#include "cli/storage/deliver.h"
#include "cli/storage/free_space.h"
#include "cli/storage/manifest.h"
#include "cli/storage/workspace.h"
#include "common/error.h"
#include "common/executable.h"
#include "common/file_tree.h"
#include "common/spinner.h"
#include "common/text.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

struct run {
    const struct options *options;
    struct workspace workspace;
    struct supervisor supervisor;
    struct relay relay;
    struct fallback_shm *fallback_shm;
    json_t *manifest;
    pid_t pid;
    int status; /* how we will end, as a wait status */
};

static void complain(char **error)
{
    g_autofree char *text = printable(*error);
    progress_stop();
    fprintf(stderr, "cutrace: %s\n", text);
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

static bool start_supervisor(struct run *run, char **error)
{
    /* If we are killed, the keeper must leave the trace for the relay's sender. */
    bool temporary = run->workspace.temporary;
    run->workspace.temporary &= !run->options->relay;
    bool started = supervisor_init(&run->supervisor, &run->workspace, error);
    run->workspace.temporary = temporary;
    return started;
}

static bool prepare(struct run *run, char **error)
{
    const struct options *options = run->options;
    return relay_init(&run->relay, options, error) && session_check_limits(error) &&
           workspace_init(&run->workspace, options, error) && deliver_prepare(options, error) &&
           start_supervisor(run, error);
}

static bool start(struct run *run, const struct child *child, char **error)
{
    const char *program = run->options->command[0];
    run->pid = child->pid;
    run->manifest = manifest_create(run->options, child->pid);
    manifest_add_job(run->manifest, &run->workspace.job, run->options);
    rank_report_prepare(&run->workspace.job, run->options);
    manifest_add_gap(run->manifest, program_find_gap(program));
    if (!manifest_write(run->manifest, run->workspace.trace, error))
        return false;

    trace_note_start(run->workspace.pages, child->pid, program);
    deliver_release_descriptors(run->options);
    int cause = child_start(child);
    if (cause == 0)
        return true;
    run->status = W_EXITCODE(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, 0);
    return FAIL(error, "cannot run %s: %s", program, strerror(cause));
}

/* False if the command never ran. */
static bool execute(struct run *run, char **error)
{
    g_auto(GStrv) environment = environment_create(run->options, &run->workspace, error);
    if (!environment || !relay_start(&run->relay, &run->workspace, run->supervisor.keeper, error))
        return false;
    run->fallback_shm = fallback_shm_create(&run->workspace, &environment);
    struct child child;
    process_monitor_prepare(&run->workspace, run->fallback_shm);
    if (!child_init(&child, run->options->command, environment, error))
        return false;
    bool started = start(run, &child, error);
    if (started) {
        run->status = child_wait(&child, &run->workspace);
        job_folder_set_busy(&run->workspace.job, true);
        process_monitor_finish(&run->workspace, run->manifest, run->pid, run->status);
    }
    child_deinit(&child);
    return started;
}

static void finish_trace(struct run *run)
{
    char *error = NULL;
    if (!supervisor_stop(&run->supervisor, &error))
        manifest_add_gap(run->manifest, g_steal_pointer(&error));
    if (!workspace_collect(&run->workspace, &error))
        manifest_add_gap(run->manifest, g_steal_pointer(&error));
    if (!fallback_shm_store(run->fallback_shm, &run->workspace, &error))
        manifest_add_gap(run->manifest, g_steal_pointer(&error));
    json_object_set_new(run->manifest, "files", checksums_create(run->workspace.trace));
    manifest_finish(run->manifest, run->status);
    if (!manifest_write(run->manifest, run->workspace.trace, &error))
        complain(&error);
}

static void store_symbols(const char *trace)
{
    char *error = NULL;
    if (!trace_store_symbols(trace, &error))
        complain(&error);
}

static void store_libraries(const struct run *run, const char *trace)
{
    char *error = NULL;
    if (!trace_store_libraries(trace, WEXITSTATUS(run->status) != 0, &error))
        complain(&error);
}

/* The report names its trace, so one that stays is moved first and then analysed where it lies. */
static struct report *analyse(struct run *run, char **error)
{
    const struct options *options = run->options;
    g_autofree char *moved = NULL;
    const char *trace = options->output ? run->workspace.named : run->workspace.trace;
    bool symbols_first = options->output || options->relay || deliver_has_files(options);
    if (symbols_first)
        store_symbols(trace);
    /* Only the survey can tell that the loader made the command fail. */
    bool libraries_first = symbols_first || run->status != 0;
    if (libraries_first)
        store_libraries(run, trace);

    g_autofree char *unsent = NULL;
    if (options->relay)
        relay_finish(&run->relay, &unsent);

    if (!options->output) {
        g_autofree char *ignored = NULL;
        struct report *report = deliver_analyse(&trace, 1, &ignored);
        if (report && !unsent && report_verdict(report) == VERDICT_HEALTHY &&
            !report_should_print(report))
            return report;
        report_destroy(report);
        supervisor_release_trace(&run->supervisor);
        moved = workspace_keep_trace(&run->workspace, options->command[0], run->pid);
        trace = moved;
        if (!symbols_first)
            store_symbols(trace);
        if (!libraries_first)
            store_libraries(run, trace);
    }

    if (unsent && job_folder_may_print(&run->workspace.job, "relay", PRIORITY_ASIDE)) {
        char *message =
            g_strdup_printf("cannot stream to the relay %s: %s; the trace is kept in %s",
                            options->relay, unsent, trace);
        complain(&message);
    }

    g_autofree char *cause = NULL;
    struct report *report = deliver_analyse(&trace, 1, &cause);
    if (!report)
        error_set(error, "cannot analyse the trace, which is kept in %s: %s", trace, cause);
    return report;
}

static void conclude(struct run *run)
{
    const struct options *options = run->options;
    char *error = NULL;
    if (!run->workspace.job.is_rank)
        progress_start();
    struct report *report = analyse(run, &error);
    progress_stop();
    const struct job_folder *job = &run->workspace.job;
    job_folder_set_busy(job, report && rank_report_has_cause(report));
    if (report && job->is_rank) {
        rank_report_deliver(job, options, report, run->status != 0, &error);
    } else if (report) {
        deliver_text(report);
        deliver_files(options, report, &error);
    }

    if (error) {
        complain(&error);
        /* Whoever asked for a verdict must not take its absence for a pass. */
        if (run->status == 0 && (deliver_has_files(options) || options->error_exitcode >= 0))
            run->status = W_EXITCODE(EXIT_LAUNCHER_FAILED, 0);
    }
    if (report && report_verdict(report) == VERDICT_FAILED && options->error_exitcode >= 0)
        run->status = W_EXITCODE(options->error_exitcode, 0);
    report_destroy(report);
}

int run_command(const struct options *options)
{
    struct options possible = *options;
    struct run run = {.options = &possible, .status = W_EXITCODE(EXIT_LAUNCHER_FAILED, 0)};
    reserve_standard_streams();
    int unrecorded = run_unrecorded_if_no_space(&possible);
    if (unrecorded)
        return unrecorded;
    signals_hold();

    char *error = NULL;
    bool recording = prepare(&run, &error);
    if (recording && execute(&run, &error)) {
        finish_trace(&run);
        /* A launcher's SIGTERM to every rank must not silence the one that failed. */
        if (!run.workspace.job.is_rank)
            signals_allow_interrupt();
        conclude(&run);
    } else {
        complain(&error);
        relay_deinit(&run.relay);
        if (recording)
            supervisor_stop(&run.supervisor, NULL);
        workspace_discard_trace(&run.workspace);
    }
    manifest_destroy(run.manifest);
    fallback_shm_destroy(run.fallback_shm);
    supervisor_deinit(&run.supervisor);
    workspace_deinit(&run.workspace);
    return child_imitate_exit(run.status);
}
