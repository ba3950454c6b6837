#include "cli/storage/workspace.h"

#include "analyzer/read/ctf/staging_folder.h"
#include "cli/storage/free_space.h"
#include "cli/storage/installation.h"
#include "common/error.h"
#include "common/file_tree.h"
#include "format/secrets.h"
#include "format/trace_layout.h"

#include <errno.h>
#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NAME_LIMIT = 64, NAME_ATTEMPTS = 10000, WORST_PLACE = 2 };

static char *make_unique_folder(const char *parent)
{
    char *path = g_build_filename(parent, "cutrace.XXXXXX", NULL);
    if (mkdtemp(path) && chmod(path, 0700) == 0)
        return path;
    g_free(path);
    return NULL;
}

static bool create_scratch(struct workspace *workspace, char **error)
{
    const char *parent = free_space_for_scratch();
    if (!parent)
        return FAIL(error, "none of " SHARED_MEMORY ", /tmp and /var/tmp has %d MiB free",
                    WORKING_MINIMUM >> 20);
    workspace->scratch = make_unique_folder(parent);
    if (!workspace->scratch)
        return FAIL_ERRNO(error, "cannot create a folder in %s", parent);
    staging_folder_prefer(workspace->scratch);
    workspace->pages = g_build_filename(workspace->scratch, TRACE_PAGES, NULL);
    workspace->lttng_home = g_build_filename(workspace->scratch, "lttng", NULL);
    return (folder_create(workspace->pages) && folder_create(workspace->lttng_home)) ||
           FAIL_ERRNO(error, "cannot create a folder in %s", workspace->scratch);
}

static bool inside(const char *path, const char *folder)
{
    g_autofree char *real = realpath(folder, NULL);
    return real && g_str_has_prefix(path, real) && strchr("/", path[strlen(real)]);
}

/* The command may list its working folder, and empty its TMPDIR. Dumps fill a container's /dev/shm.
 */
static int rank_place(const char *folder, bool dumps)
{
    if (inside(folder, ".") || (dumps && inside(folder, SHARED_MEMORY)))
        return WORST_PLACE;
    return inside(folder, g_get_tmp_dir()) || inside(folder, SHARED_MEMORY);
}

/* `parent` has its links resolved, and may be NULL. */
static bool create_temporary_trace_in(struct workspace *workspace, const char *parent)
{
    if (parent && free_space_for_temporary_trace(parent))
        workspace->trace = make_unique_folder(parent);
    workspace->temporary = workspace->created = workspace->trace != NULL;
    return workspace->temporary;
}

static bool create_temporary_trace(struct workspace *workspace, bool dumps, char **error)
{
    const char *keep_in = workspace->options->keep_in;
    g_autofree char *chosen = keep_in ? realpath(keep_in, NULL) : NULL;
    if (create_temporary_trace_in(workspace, chosen))
        return true;
    const char *parents[] = {"/var/tmp", "/tmp", g_get_tmp_dir(), SHARED_MEMORY};
    for (int rank = 0; rank <= WORST_PLACE; rank++) {
        for (size_t i = 0; i < G_N_ELEMENTS(parents); i++) {
            g_autofree char *parent = realpath(parents[i], NULL);
            if (parent && rank_place(parent, dumps) == rank &&
                create_temporary_trace_in(workspace, parent))
                return true;
        }
    }
    return FAIL_ERRNO(error, "cannot create a temporary folder; set TMPDIR or use -o");
}

static bool create_named_trace(struct workspace *workspace, const char *output, char **error)
{
    g_autofree char *parent = g_path_get_dirname(output);
    workspace->created = access(output, F_OK) != 0;
    if (g_mkdir_with_parents(parent, 0777) != 0 || (!folder_create(output) && errno != EEXIST))
        return FAIL_ERRNO(error, "cannot create the trace folder %s", output);

    g_autofree char *inside = g_strconcat(output, "/.", NULL);
    if (access(inside, R_OK | W_OK) != 0)
        return FAIL_ERRNO(error, "cannot use %s as the trace folder", output);
    g_autoptr(GDir) dir = g_dir_open(output, 0, NULL);
    if (!dir || g_dir_read_name(dir))
        return FAIL(error, "the trace folder %s is not empty", output);

    /* Creating this is what reserves the folder, should two runs have been given the same. */
    g_autofree char *ctf = g_build_filename(output, TRACE_CTF, NULL);
    if (!folder_create(ctf))
        return FAIL_ERRNO(error, "cannot write to the trace folder %s", output);
    chmod(output, 0700);
    workspace->trace = realpath(output, NULL);
    return workspace->trace || FAIL_ERRNO(error, "cannot resolve %s", output);
}

static bool create_output(struct workspace *workspace, const char *output, char **error)
{
    bool is_rank = workspace->job.is_rank;
    workspace->named = is_rank ? job_folder_join(&workspace->job, output, error) : g_strdup(output);
    if (!workspace->named || !create_named_trace(workspace, workspace->named, error))
        return false;
    workspace->created |= is_rank;
    return true;
}

bool workspace_init(struct workspace *workspace, const struct options *options, char **error)
{
    *workspace = (struct workspace){.options = options};
    const char *keep_in = options->keep_in;
    job_folder_init(&workspace->job, keep_in ? keep_in : "");
    if (keep_in && (g_mkdir_with_parents(keep_in, 0777) != 0 || access(keep_in, W_OK | X_OK) != 0))
        return FAIL_ERRNO(error, "cannot keep traces in %s", keep_in);
    return !options->output || create_output(workspace, options->output, error);
}

bool workspace_prepare(struct workspace *workspace, char **error)
{
    const char *output = workspace->options->output;
    bool dumps = workspace->options->deep;
    workspace->libraries = installation_find(error);
    if (!workspace->libraries || !installation_check(workspace->libraries, error) ||
        !create_scratch(workspace, error) ||
        (!output && !create_temporary_trace(workspace, dumps, error)))
        return false;
    workspace->ctf = g_build_filename(workspace->trace, TRACE_CTF, NULL);
    if (!output && !folder_create(workspace->ctf))
        return FAIL_ERRNO(error, "cannot create %s", workspace->ctf);
    workspace->dumps = dumps ? g_build_filename(workspace->trace, TRACE_DUMPS, NULL) : NULL;
    if (dumps && !folder_create(workspace->dumps))
        return FAIL_ERRNO(error, "cannot create %s", workspace->dumps);

    /* The link only serves readers of a growing trace; not every file system has links. */
    g_autofree char *pages = g_build_filename(workspace->trace, TRACE_PAGES, NULL);
    return symlink(workspace->pages, pages) == 0 || folder_create(pages) ||
           FAIL_ERRNO(error, "cannot create %s", pages);
}

void workspace_remove_temporary_files(struct workspace *workspace)
{
    staging_folder_prefer(NULL);
    if (workspace->scratch)
        tree_remove(workspace->scratch);
    g_clear_pointer(&workspace->scratch, g_free);
    if (workspace->temporary) {
        tree_remove(workspace->trace);
        g_clear_pointer(&workspace->trace, g_free);
        workspace->temporary = false;
    }
}

void workspace_deinit(struct workspace *workspace)
{
    workspace_remove_temporary_files(workspace);
    g_free(workspace->libraries);
    g_free(workspace->pages);
    g_free(workspace->lttng_home);
    g_free(workspace->trace);
    g_free(workspace->named);
    job_folder_deinit(&workspace->job);
    g_free(workspace->ctf);
    g_free(workspace->dumps);
}

/* They hold whole command lines, secrets included, and served only the tests' own children. */
static void remove_ctest_notes(const char *pages)
{
    g_autoptr(GDir) dir = g_dir_open(pages, 0, NULL);
    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *path = g_build_filename(pages, name, NULL);
        if (g_str_has_suffix(name, ".ctest"))
            unlink(path);
    }
}

bool workspace_collect(const struct workspace *workspace, char **error)
{
    tree_claim(workspace->ctf);
    if (workspace->dumps)
        tree_claim(workspace->dumps);
    g_autofree char *pages = g_build_filename(workspace->trace, TRACE_PAGES, NULL);
    unlink(pages);
    remove_ctest_notes(workspace->pages);
    return tree_copy(workspace->pages, pages, error);
}

void workspace_discard_trace(const struct workspace *workspace)
{
    if (!workspace->trace)
        return;
    tree_remove_contents(workspace->trace);
    if (workspace->created)
        rmdir(workspace->trace);
    job_folder_leave(&workspace->job);
}

/* Process ids repeat, in containers above all, and an earlier trace must survive. */
static char *reserve_name(const char *base)
{
    for (int attempt = 1; attempt < NAME_ATTEMPTS; attempt++) {
        char *path = attempt == 1 ? g_strdup(base) : g_strdup_printf("%s-%d", base, attempt);
        if (folder_create(path))
            return path;
        g_free(path);
        if (errno != EEXIST)
            break;
    }
    return NULL;
}

char *workspace_keep_trace(struct workspace *workspace, const char *command, pid_t pid)
{
    g_autofree char *masked = secrets_mask_string(g_strdup(command));
    g_autofree char *program = g_path_get_basename(masked);
    g_strcanon(program, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "+-._", '_');
    g_autofree char *name = g_strdup_printf("cutrace-%.*s-%d", NAME_LIMIT, program, pid);
    g_autofree char *parent = g_path_get_dirname(workspace->trace);
    const char *keep_in = workspace->options->keep_in;
    g_autofree char *wanted = g_build_filename(keep_in ? keep_in : "", name, NULL);
    g_autofree char *in_tmpdir = g_build_filename(g_get_tmp_dir(), name, NULL);
    g_autofree char *beside = g_build_filename(parent, name, NULL);
    g_autofree char *lock = g_build_filename(workspace->trace, RUN_LOCK, NULL);
    unlink(lock);

    workspace->temporary = false;
    /* Ranks that have something to report meet in one folder. */
    struct job_folder *job = &workspace->job;
    char *place = job->is_rank ? job_folder_join(job, job->unnamed, NULL) : NULL;
    if (place && tree_move(workspace->trace, place, NULL))
        return place;
    if (place)
        tree_remove(place);
    g_free(place);

    const char *places[] = {wanted, in_tmpdir, beside};
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        char *path = reserve_name(places[i]);
        if (!path)
            continue;
        if (tree_move(workspace->trace, path, NULL))
            return path;
        tree_remove(path);
        g_free(path);
    }
    return g_strdup(workspace->trace);
}
