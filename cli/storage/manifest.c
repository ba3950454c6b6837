#include "cli/storage/manifest.h"

#include "cli/storage/slurm_shell.h"
#include "common/error.h"
#include "common/json.h"
#include "common/text.h"
#include "format/secrets.h"
#include "format/trace_layout.h"

#include <glib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

/* JSON cannot hold bytes that are not UTF-8, and a suggested command needs them. */
static void set_command(json_t *manifest, char **words)
{
    g_auto(GStrv) masked = mask_command(words);
    g_autoptr(GString) bytes = g_string_new(NULL);
    json_t *command = json_array();
    bool is_utf8 = true;
    for (char **word = masked; *word; word++) {
        json_array_append_new(command, json_text(*word));
        g_string_append_len(bytes, *word, (gssize)strlen(*word) + 1);
        is_utf8 &= g_utf8_validate(*word, -1, NULL);
    }
    json_object_set_new(manifest, "command", command);
    g_autofree char *exact = is_utf8 ? NULL : g_base64_encode((guchar *)bytes->str, bytes->len);
    if (exact)
        json_object_set_new(manifest, "command_base64", json_string(exact));
}

json_t *manifest_create(const struct options *options, pid_t pid)
{
    g_autofree char *cwd = g_get_current_dir();

    json_t *manifest = json_object();
    json_object_set_new(manifest, "format", json_integer(TRACE_FORMAT_VERSION));
    json_object_set_new(manifest, "cutrace", json_text(CUTRACE_VERSION));
    set_command(manifest, options->command);
    json_object_set_new(manifest, "cwd", json_text(cwd));
    json_object_set_new(manifest, "host", json_text(g_get_host_name()));
    json_object_set_new(manifest, "pid", json_integer(pid));
    json_object_set_new(manifest, "mode", json_text(options->mode));
    json_object_set_new(manifest, "marks", json_boolean(!g_str_equal(options->marks, "off")));
    json_object_set_new(manifest, "cupti", json_text(options->cupti));
    json_object_set_new(manifest, "kernel_times", json_boolean(options->kernel_times));
    json_object_set_new(manifest, "started", json_integer(time(NULL)));
    json_object_set_new(manifest, "finished", json_false());
    json_object_set_new(manifest, "exit", json_pack("{snsn}", "code", "signal"));
    json_object_set_new(manifest, "gaps", json_array());
    return manifest;
}

void manifest_destroy(json_t *manifest)
{
    json_decref(manifest);
}

/* Processes of one boot and time namespace have one monotonic clock. */
static char *identify_clock(void)
{
    g_autofree char *boot = NULL, *offsets = NULL;
    if (!g_file_get_contents("/proc/sys/kernel/random/boot_id", &boot, NULL, NULL))
        return g_strdup("");
    g_file_get_contents("/proc/self/timens_offsets", &offsets, NULL, NULL);
    g_autofree char *both = g_strconcat(boot, offsets, NULL);
    return g_compute_checksum_for_string(G_CHECKSUM_MD5, both, -1);
}

/* As with -o trace-$SLURM_PROCID, where no other rank is to be expected. */
static bool is_named_after_rank(const char *output, int rank)
{
    g_autofree char *name = g_path_get_basename(output);
    g_autofree char *pattern = g_strdup_printf("(?<![0-9])0*%d(?![0-9])", rank);
    return g_regex_match_simple(pattern, name, G_REGEX_RAW, 0);
}

void manifest_add_job(json_t *manifest, const struct job_folder *job, const struct options *options)
{
    g_autofree char *clock = identify_clock();
    json_object_set_new(manifest, "boot", json_text(clock));
    const char *nodes = g_getenv("SLURM_JOB_NUM_NODES");
    if (nodes && strcmp(nodes, "1") != 0)
        json_object_set_new(manifest, "in_allocation", json_true());
    if (slurm_shell_task())
        json_object_set_new(manifest, "shell_task", json_text(slurm_shell_task()));
    if (!job->is_rank)
        return;
    const struct membership *own = &job->membership;
    json_object_set_new(
        manifest, "job",
        json_pack("{ss so so si si si sb sb sI}", "launcher", own->launcher, "id",
                  json_text(own->job), "step", json_text(own->step), "rank", own->rank, "size",
                  own->size, "restarts", own->restarts, "every_rank",
                  options->output || options->relay, "own_folder",
                  options->output && is_named_after_rank(options->output, own->rank), "clock_skew",
                  (json_int_t)job->clock_skew));
}

void manifest_add_gap(json_t *manifest, char *sentence)
{
    if (sentence)
        json_array_append_new(json_object_get(manifest, "gaps"),
                              json_text(secrets_mask_string(sentence)));
    g_free(sentence);
}

void manifest_finish(json_t *manifest, int wait_status)
{
    json_t *exit = json_object_get(manifest, "exit");
    if (WIFSIGNALED(wait_status))
        json_object_set_new(exit, "signal", json_integer(WTERMSIG(wait_status)));
    else
        json_object_set_new(exit, "code", json_integer(WEXITSTATUS(wait_status)));
    json_object_set_new(manifest, "finished", json_true());
}

bool manifest_write(const json_t *manifest, const char *trace, char **error)
{
    g_autofree char *path = g_build_filename(trace, TRACE_MANIFEST, NULL);
    g_autofree char *draft = g_strconcat(path, ".new", NULL);
    /* Renamed into place, so that a reader of a growing trace never sees half of it. */
    if (json_dump_file(manifest, draft, JSON_INDENT(2)) != 0 || chmod(draft, 0600) != 0 ||
        rename(draft, path) != 0)
        return FAIL_ERRNO(error, "cannot write %s", path);
    return true;
}
