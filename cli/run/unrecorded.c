#include "cli/run/unrecorded.h"

#include "cli/run/child.h"
#include "cli/storage/deliver.h"
#include "cli/storage/free_space.h"
#include "cli/storage/manifest.h"
#include "common/file_tree.h"

#include <errno.h>
#include <glib.h>
#include <string.h>
#include <unistd.h>

/* Whoever asked for a report gets one that has no verdict, made from a trace with only the gap. */
static void publish_gap(const struct options *options, const char *sentence)
{
    const char *const parents[] = {SCRATCH_PARENTS, g_get_tmp_dir(), "."};
    json_t *manifest = manifest_create(options, getpid());
    manifest_add_gap(manifest, g_strdup(sentence));
    json_object_set_new(manifest, "finished", json_true());
    struct report *report = NULL;
    for (size_t i = 0; !report && i < G_N_ELEMENTS(parents); i++) {
        g_autofree char *trace = g_build_filename(parents[i], "cutrace.XXXXXX", NULL);
        g_autofree char *ignored = NULL;
        if (!mkdtemp(trace))
            continue;
        if (manifest_write(manifest, trace, NULL))
            report = deliver_analyse(&(const char *){trace}, 1, &ignored);
        tree_remove(trace);
    }
    manifest_destroy(manifest);
    g_autofree char *error = NULL;
    if (deliver_prepare(options, &error) && report)
        deliver_files(options, report, &error);
    if (error)
        fprintf(stderr, "cutrace: %s\n", error);
    report_destroy(report);
}

static int refuse(const struct options *options, int cause)
{
    fprintf(stderr, "cutrace: cannot run %s: %s\n", options->command[0], strerror(cause));
    return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

/* Whoever asked for a verdict must not take its absence for a pass. */
static int run_without_passing(const struct options *options)
{
    struct child child;
    g_autofree char *error = NULL;
    signals_hold();
    if (!child_init(&child, options->command, environ, &error)) {
        fprintf(stderr, "cutrace: %s\n", error);
        return EXIT_LAUNCHER_FAILED;
    }
    descriptors_release(NULL, 0);
    int cause = child_start(&child);
    int status = cause ? 0 : child_wait(&child, NULL);
    child_deinit(&child);
    if (cause)
        return refuse(options, cause);
    return status ? child_imitate_exit(status) : EXIT_LAUNCHER_FAILED;
}

int run_unrecorded_if_no_space(struct options *options)
{
    if (free_space_for_scratch()) {
        if (options->output && free_space_is_full(options->output)) {
            fprintf(
                stderr,
                "cutrace: the disk that holds %s is full, so the run is recorded as without -o\n",
                options->output);
            options->output = NULL;
        }
        return 0;
    }
    g_autofree char *sentence = g_strdup_printf(
        "the command is not recorded: none of " SHARED_MEMORY ", /tmp and /var/tmp has %d MiB free",
        WORKING_MINIMUM >> 20);
    fprintf(stderr, "cutrace: %s\n", sentence);
    if (deliver_has_files(options))
        publish_gap(options, sentence);
    fflush(NULL);
    if (deliver_has_files(options) || options->error_exitcode >= 0)
        return run_without_passing(options);
    execvp(options->command[0], options->command);
    return refuse(options, errno);
}
