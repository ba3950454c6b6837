#include "cli/storage/job_folder.h"

#include "cli/storage/job_identity.h"
#include "cli/storage/slurm_shell.h"
#include "common/error.h"
#include "common/file_tree.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FLAGS ".cutrace-job"

enum {
    DIGEST_DIGITS = 12,
    RUNS_MAX = 10000,
    AWAIT_LIMIT_US = 10 * 1000 * 1000,
    AWAIT_POLL_US = 50 * 1000,
    /* A smaller difference may be no more than the time that the call took. */
    SKEW_MINIMUM_US = 20 * 1000,
};

static const char *look_up(const void *source, const char *name)
{
    (void)source;
    bool hidden = g_str_equal(name, "SLURM_PTY_PORT") ||
                  (g_str_equal(name, "SLURM_STEP_ID") && slurm_shell_task());
    return hidden ? NULL : g_getenv(name);
}

static char *digest(const char *text)
{
    char *sum = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
    sum[DIGEST_DIGITS] = '\0';
    return sum;
}

static void set_name(struct job_folder *job, const char *parent, const char *id)
{
    g_free(job->name);
    g_free(job->unnamed);
    g_autofree char *sum = digest(id);
    bool is_short = membership_is_by(&job->membership, LAUNCHER_SLURM);
    job->name = g_strconcat("cutrace-job-", is_short ? id : sum, NULL);
    g_strcanon(job->name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-.", '_');
    job->unnamed = g_build_filename(parent, job->name, NULL);
}

/* Ranks make the folder only as they report, so one that is there at the start is an old job's. */
static void name_after_starter(struct job_folder *job, const char *parent)
{
    g_autofree char *starter = job_starter(&job->membership);
    unsigned launch = 0;
    do {
        g_autofree char *id = g_strdup_printf("%s %u", starter, ++launch);
        set_name(job, parent, id);
    } while (g_file_test(job->unnamed, G_FILE_TEST_EXISTS));
}

void job_folder_init(struct job_folder *job, const char *parent)
{
    *job = (struct job_folder){0};
    struct membership *membership = &job->membership;
    job->is_rank = membership_find(look_up, NULL, membership) && membership->size > 1;
    if (!job->is_rank)
        return;
    g_autofree char *id = job_launcher_id(membership);
    if (id)
        set_name(job, parent, id);
    else
        name_after_starter(job, parent);
    g_autofree char *owner = id ? g_strdup(id) : job_rank_script(membership);
    job->launch_flag = owner ? digest(owner) : NULL;
}

void job_folder_deinit(struct job_folder *job)
{
    g_free(job->name);
    g_free(job->unnamed);
    g_free(job->launch_flag);
    g_free(job->path);
    g_free(job->flags);
    g_free(job->round);
}

bool folder_create(const char *path)
{
    if (mkdir(path, 0700) != 0)
        return false;
    chmod(path, 0700);
    return true;
}

/* True if it is new. */
static bool set_flag(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return folder_create(path);
}

static bool has_flag(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return access(path, F_OK) == 0;
}

bool job_folder_is_one(const char *path)
{
    return has_flag(path, FLAGS "/owner");
}

static int count_entries(const char *folder, const char *name, int limit)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autoptr(GDir) entries = g_dir_open(path, 0, NULL);
    int count = 0;
    while (entries && count < limit && g_dir_read_name(entries))
        count++;
    return count;
}

/* The flags come before anything else, so whoever has seen an entry can also see them. */
static bool open_folder(const char *path, char **error)
{
    g_autofree char *parent = g_path_get_dirname(path);
    if (g_mkdir_with_parents(parent, 0777) != 0 || (!folder_create(path) && errno != EEXIST))
        return FAIL_ERRNO(error, "cannot create the trace folder %s", path);
    g_autofree char *inside = g_strconcat(path, "/.", NULL);
    if (access(inside, R_OK | W_OK) != 0)
        return FAIL_ERRNO(error, "cannot use %s as the trace folder", path);
    if (count_entries(path, "", 1) && !has_flag(path, FLAGS))
        return FAIL(error, "the trace folder %s is not empty", path);
    if (set_flag(path, FLAGS))
        chmod(path, 0700);
    else if (errno != EEXIST)
        return FAIL_ERRNO(error, "cannot write to the trace folder %s", path);
    return true;
}

/* The file server stamps what we create with its own time. */
static int64_t measure_skew(const char *created, gint64 before)
{
    struct stat info;
    if (stat(created, &info) != 0)
        return 0;
    gint64 after = g_get_real_time();
    gint64 stamp = info.st_mtim.tv_sec * G_USEC_PER_SEC + info.st_mtim.tv_nsec / 1000;
    gint64 doubt = info.st_mtim.tv_nsec ? SKEW_MINIMUM_US : G_USEC_PER_SEC + SKEW_MINIMUM_US;
    bool differs = stamp < before - doubt || stamp > after + doubt;
    return differs ? (stamp - (before + after) / 2) * 1000 : 0;
}

/* Renaming onto a folder that holds something fails, so the first job's name stays. */
static bool claim_for_job(struct job_folder *job, const char *path, char **error)
{
    const struct membership *membership = &job->membership;
    g_autofree char *identity =
        g_strdup_printf("%s %s %d", membership->launcher, membership->job, membership->size);
    g_autofree char *sum = digest(identity);
    g_autofree char *owner = g_build_filename(job->flags, "owner", NULL);
    g_autofree char *draft = g_build_filename(job->flags, "draft-XXXXXX", NULL);
    gint64 before = g_get_real_time();
    if (!mkdtemp(draft) || chmod(draft, 0700) != 0 || !set_flag(draft, sum))
        return FAIL_ERRNO(error, "cannot write to the trace folder %s", path);
    job->clock_skew = measure_skew(draft, before);
    if (rename(draft, owner) != 0)
        tree_remove(draft);
    return has_flag(owner, sum) ||
           FAIL(error, "the trace folder %s is not empty: it holds another job", path);
}

static char *name_round(const struct job_folder *job, int run)
{
    GString *suffix = g_string_new(NULL);
    if (job->membership.restarts)
        g_string_append_printf(suffix, "-restart-%d", job->membership.restarts);
    if (run > 1)
        g_string_append_printf(suffix, "-run-%d", run);
    return g_string_free(suffix, FALSE);
}

/*
 * A job's id can repeat. A rank that finds its place taken gets another only if this very launch
 * has been here before, as when a rank's script runs cutrace twice.
 */
static char *reserve_place(struct job_folder *job, const char *path, char **error)
{
    for (int run = 1; run < RUNS_MAX; run++) {
        g_autofree char *suffix = name_round(job, run);
        g_autofree char *place =
            g_strdup_printf("%s%srank-%d%s", path, g_str_has_suffix(path, "/") ? "" : "/",
                            job->membership.rank, suffix);
        if (folder_create(place)) {
            if (job->launch_flag)
                set_flag(job->flags, job->launch_flag);
            job->round = g_strconcat(job->flags, "/round", suffix, NULL);
            folder_create(job->round);
            return g_steal_pointer(&place);
        }
        if (errno != EEXIST) {
            error_set_errno(error, "cannot create %s", place);
            return NULL;
        }
        if (!job->launch_flag || !has_flag(job->flags, job->launch_flag))
            break;
    }
    error_set(error, "the trace folder %s is not empty: it holds an earlier run of rank %d", path,
              job->membership.rank);
    return NULL;
}

char *job_folder_join(struct job_folder *job, const char *path, char **error)
{
    if (!open_folder(path, error))
        return NULL;

    g_free(job->flags);
    job->flags = g_build_filename(path, FLAGS, NULL);
    char *place = claim_for_job(job, path, error) ? reserve_place(job, path, error) : NULL;
    if (place)
        job->path = g_strdup(path);
    return place;
}

void job_folder_meet(struct job_folder *job)
{
    if (!open_folder(job->unnamed, NULL))
        return;
    g_autofree char *suffix = name_round(job, 1);
    job->round = g_strconcat(job->unnamed, "/" FLAGS "/round", suffix, NULL);
    folder_create(job->round);
}

void job_folder_leave(const struct job_folder *job)
{
    if (job->path && count_entries(job->path, "", 2) == 1)
        tree_remove(job->flags);
}

bool job_folder_may_print(const struct job_folder *job, const char *key,
                          enum report_priority priority)
{
    if (!job->round)
        return true;
    if ((priority == PRIORITY_DEATH || priority == PRIORITY_CONSEQUENCE) &&
        has_flag(job->round, "cause"))
        return false;
    if (priority == PRIORITY_CONSEQUENCE && has_flag(job->round, "death"))
        return false;
    if (priority == PRIORITY_CAUSE || priority == PRIORITY_DEATH)
        set_flag(job->round, priority == PRIORITY_CAUSE ? "cause" : "death");
    g_autofree char *sum = digest(key), *name = g_strconcat("told-", sum, NULL);
    /* With a full disk, twice is better than never. */
    return set_flag(job->round, name) || errno != EEXIST;
}

static char *own_flag(const struct job_folder *job, const char *list)
{
    set_flag(job->round, list);
    return g_strdup_printf("%s/%s/%d", job->round, list, job->membership.rank);
}

void job_folder_set_busy(const struct job_folder *job, bool busy)
{
    g_autofree char *path = job->round ? own_flag(job, "busy") : NULL;
    if (path && busy)
        folder_create(path);
    else if (path)
        rmdir(path);
}

void job_folder_await_others(const struct job_folder *job)
{
    gint64 deadline = g_get_monotonic_time() + AWAIT_LIMIT_US;
    while (job->round && count_entries(job->round, "busy", 1) && !has_flag(job->round, "cause") &&
           g_get_monotonic_time() < deadline)
        g_usleep(AWAIT_POLL_US);
}

static char *file_flag(const char *prefix, const char *file)
{
    g_autofree char *path = g_canonicalize_filename(file, NULL), *sum = digest(path);
    return g_strconcat(prefix, sum, NULL);
}

bool job_folder_announce_file(const struct job_folder *job, const char *file)
{
    if (!job->round || !file)
        return false;
    g_autofree char *first = file_flag("file-", file), *again = file_flag("shared-", file);
    if (set_flag(job->round, first))
        return true;
    set_flag(job->round, again);
    return false;
}

bool job_folder_shares_file(const struct job_folder *job, const char *file)
{
    g_autofree char *name = job->round && file ? file_flag("shared-", file) : NULL;
    return name && has_flag(job->round, name);
}

bool job_folder_has_file(const struct job_folder *job, const char *path, const char *file)
{
    if (!file)
        return false;
    g_autofree char *suffix = name_round(job, 1), *name = file_flag("file-", file);
    g_autofree char *round = g_strconcat(path, "/" FLAGS "/round", suffix, NULL);
    return has_flag(round, name);
}

void job_folder_finish(const struct job_folder *job)
{
    g_autofree char *path = own_flag(job, "finished");
    folder_create(path);
}

bool job_folder_is_last(const struct job_folder *job)
{
    return count_entries(job->round, "finished", INT_MAX) >= job->membership.size &&
           set_flag(job->round, "merged");
}

bool job_folder_ends_last(const struct job_folder *job)
{
    g_autofree char *path = own_flag(job, "ended");
    folder_create(path);
    return count_entries(job->round, "ended", INT_MAX) >= job->membership.size &&
           set_flag(job->round, "compared");
}

bool job_folder_has_told_cause(const struct job_folder *job)
{
    return job->round && has_flag(job->round, "cause");
}
