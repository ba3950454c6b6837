#include "cli/run/unrecorded.h"

#include "cli/job/rank_report.h"
#include "cli/run/child.h"
#include "cli/storage/deliver.h"
#include "cli/storage/manifest.h"
#include "common/file_tree.h"
#include "format/secrets.h"

#include <errno.h>
#include <glib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int status_without_verdict(const struct options *options, int wait_status)
{
    return wait_status == 0 && options->error_exitcode >= 0 ? W_EXITCODE(EXIT_LAUNCHER_FAILED, 0)
                                                            : wait_status;
}

int run_refused_by_exec(const struct workspace *workspace, int cause)
{
    const struct options *options = workspace->options;
    int status = W_EXITCODE(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, 0);
    g_autofree char *program = secrets_mask_string(g_strdup(options->command[0]));
    g_autofree char *reason = g_strdup_printf("cannot run %s: %s", program, strerror(cause));
    deliver_complaint(reason);
    workspace_discard_trace(workspace);
    struct report *report = report_create_unknown(reason, "", status);
    deliver_files(options, report, NULL);
    report_destroy(report);
    return status;
}

/*
 * The folder of -o gets a trace with only the gap, so that `cutrace report` says the same as we do.
 * So does a rank that has report files, or a healthy rank would write over them.
 */
static char *make_trace_folder(struct workspace *workspace)
{
    struct job_folder *job = &workspace->job;
    if (workspace->named) {
        tree_remove_contents(workspace->trace);
        return g_strdup(workspace->named);
    }
    bool wanted = job->is_rank && deliver_has_files(workspace->options);
    return wanted ? job_folder_join(job, job->unnamed, NULL) : NULL;
}

static void store_manifest(const struct workspace *workspace, const char *trace, const char *reason,
                           int status)
{
    if (!trace)
        return;
    json_t *manifest = manifest_create(workspace->options, getpid());
    manifest_add_job(manifest, &workspace->job, workspace->options);
    manifest_add_gap(manifest, g_strdup(reason));
    if (status != NO_WAIT_STATUS)
        manifest_finish(manifest, status);
    manifest_write(manifest, trace, NULL);
    manifest_destroy(manifest);
}

static bool deliver_unknown(const struct workspace *workspace, const char *trace,
                            const char *reason, int status)
{
    const struct options *options = workspace->options;
    store_manifest(workspace, trace, reason, status);
    struct report *report = report_create_unknown(reason, trace ? trace : "", status);
    g_autofree char *error = NULL;
    enum verdict verdict;
    bool delivered = workspace->job.round ? rank_report_deliver(&workspace->job, options, report,
                                                                false, &verdict, &error)
                                          : deliver_files(options, report, &error);
    if (error)
        deliver_complaint(error);
    report_destroy(report);
    return delivered;
}

int run_unrecorded(struct workspace *workspace, const char *cause)
{
    const struct options *options = workspace->options;
    g_autofree char *reason = g_strconcat("the command is not recorded: ", cause, NULL);
    g_autofree char *trace = make_trace_folder(workspace);
    if (job_folder_may_print(&workspace->job, "unrecorded", PRIORITY_ASIDE))
        deliver_complaint(reason);

    /* We stay only to report the command's end, and only if the limits allow a second process. */
    struct child child;
    bool stay = trace || deliver_has_files(options) || options->error_exitcode >= 0;
    if (!stay || !child_init(&child, options->command, environ, NULL)) {
        deliver_unknown(workspace, trace, reason, NO_WAIT_STATUS);
        return run_refused_by_exec(workspace, child_exec_in_place(options->command));
    }
    store_manifest(workspace, trace, reason, NO_WAIT_STATUS);
    deliver_release_descriptors(options);
    int refusal = child_start(&child);
    int status = refusal ? 0 : child_wait(&child, NULL);
    child_deinit(&child);
    if (refusal)
        return run_refused_by_exec(workspace, refusal);
    if (!deliver_unknown(workspace, trace, reason, status) && status == 0)
        return W_EXITCODE(EXIT_LAUNCHER_FAILED, 0);
    return status_without_verdict(options, status);
}
