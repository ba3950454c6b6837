#include "cli/job/rank_report.h"

#include "analyzer/findings/report.h"
#include "analyzer/rules/job/rank_root_cause.h"
#include "cli/job/rank_compare.h"
#include "cli/live/announce.h"
#include "cli/storage/announced.h"
#include "cli/storage/deliver.h"
#include "cli/storage/report_file.h"
#include "common/text.h"
#include <unistd.h>

#define EXITED "exited"

/* Whether an earlier run's report in this file is this rank's to withdraw. */
static bool claim_file(const struct job_folder *job, const char *file)
{
    if (!job->is_rank)
        return true;
    /* A file that another rank, or an earlier start of this job, has been given may hold a failure.
     */
    bool first = job->round ? job_folder_announce_file(job, file)
                            : !job_folder_has_file(job, job->unnamed, file);
    return first && !job->membership.restarts;
}

void rank_report_prepare(const struct job_folder *job, const struct options *options)
{
    struct options own = {.json = claim_file(job, options->json) ? options->json : NULL,
                          .junit = claim_file(job, options->junit) ? options->junit : NULL};
    deliver_withdraw(&own, "the run is still going, or cutrace was killed during it");
}

static enum report_priority priority_of(const struct finding *finding)
{
    if (!finding_may_follow_rank(finding))
        return PRIORITY_CAUSE;
    return finding_is(finding, FINDING_HANG) ? PRIORITY_CONSEQUENCE : PRIORITY_DEATH;
}

bool rank_report_has_cause(const struct report *report)
{
    FOR_EACH (const struct finding, finding, report->findings)
        if (finding->severity == SEVERITY_ERROR && priority_of(finding) == PRIORITY_CAUSE)
            return true;
    return false;
}

/* True if no other rank has told all that this one has to tell. */
static bool claim_printing(const struct job_folder *job, const struct report *report)
{
    if (!report_should_print(report))
        return report->suppressed->len &&
               job_folder_may_print(job, "suppressed", PRIORITY_CONSEQUENCE);
    if (report_verdict(report) != VERDICT_FAILED)
        return job_folder_may_print(job, "doubt", PRIORITY_CONSEQUENCE);
    bool is_new = false;
    g_autoptr(GHashTable) announced = announced_texts();
    FOR_EACH (const struct finding, finding, report->findings)
        if (finding->severity == SEVERITY_ERROR)
            is_new |= job_folder_may_print(job, finding->fingerprint, priority_of(finding)) ||
                      g_hash_table_contains(announced, finding->fingerprint);
    return is_new;
}

static bool is_on_whole_job(const struct job_folder *job, const struct report *report)
{
    return g_ptr_array_find_with_equal_func(report->paths, job->path, g_str_equal, NULL);
}

/* In one write, so that the launcher does not mix it with another rank's. */
static void print_report(const struct job_folder *job, const struct options *options,
                         const struct report *report)
{
    static char buffer[1 << 16];
    setvbuf(stderr, buffer, _IOFBF, sizeof buffer);
    deliver_text(report);
    if (report_should_print(report) && job->path && !is_on_whole_job(job, report)) {
        g_autofree char *word = format_word(job->path), *folder = printable(word);
        fprintf(stderr, "job: this is rank %d of %d; for all of them, run cutrace report %s\n",
                job->membership.rank, job->membership.size,
                options->relay && !options->output ? "on the relay's folder" : folder);
    }
    fflush(stderr);
    setvbuf(stderr, NULL, _IONBF, 0);
}

static bool deliver_whole_job(const struct job_folder *job, const struct options *options,
                              char **error)
{
    struct report *report = deliver_analyse((const char *const *)&job->path, 1, error);
    bool ok = report && deliver_files(options, report, error);
    report_destroy(report);
    return ok;
}

/*
 * A shared file gets the report of the rank that tells, in case the job is cut short, and then the
 * whole job's from the last rank. A healthy rank never writes over a failure.
 */
static bool write_files(const struct job_folder *job, const struct options *options,
                        const struct report *report, bool told, char **error)
{
    if (!job->path)
        return job_folder_has_file(job, job->unnamed, options->json) ||
               job_folder_has_file(job, job->unnamed, options->junit) ||
               deliver_files(options, report, error);
    bool shared =
        job_folder_shares_file(job, options->json) || job_folder_shares_file(job, options->junit);
    bool ok = (shared && !told) || deliver_files(options, report, error);
    job_folder_finish(job);
    return (!shared || !job_folder_is_last(job) || deliver_whole_job(job, options, error)) && ok;
}

/* Or two ranks' reports would mix, and one could write between another's check and its write. */
static bool write_files_in_turn(const struct job_folder *job, const struct options *options,
                                const struct report *report, bool told, char **error)
{
    if (!deliver_has_files(options))
        return true;
    int json = options->json ? report_file_lock(options->json) : -1;
    int junit = options->junit ? report_file_lock(options->junit) : -1;
    bool written = write_files(job, options, report, told, error);
    if (json >= 0)
        close(json);
    if (junit >= 0)
        close(junit);
    return written;
}

/* The first rank to fail with nothing to tell leaves the name of its trace for the others. */
static void announce_exit(const struct job_folder *job, const struct report *report)
{
    const struct trace *trace = report->traces->pdata[0];
    g_autofree char *folder = g_build_filename(job->round, EXITED, NULL);
    g_autofree char *word = g_build_filename(folder, file_name(trace->path), NULL);
    if (trace->exit_code > 0 && folder_create(folder))
        folder_create(word);
}

/* The other ranks' traces are not missing: we did not ask for them. */
static void forget_absences(struct report *report)
{
    GPtrArray *gaps = ((struct trace *)report->traces->pdata[0])->gaps;
    for (guint i = gaps->len; i-- > 0;)
        if (g_ptr_array_find_with_equal_func(report->absences, ((struct gap *)gaps->pdata[i])->text,
                                             g_str_equal, NULL))
            g_ptr_array_remove_index(gaps, i);
    g_ptr_array_set_size(report->absences, 0);
}

/* A report on that rank and this one, if its exit is why this one waited; or NULL. */
static struct report *join_exited_rank(const struct job_folder *job, const struct report *report)
{
    g_autofree char *folder = g_build_filename(job->round, EXITED, NULL), *ignored = NULL;
    g_autoptr(GDir) words = g_dir_open(folder, 0, NULL);
    const char *name = words ? g_dir_read_name(words) : NULL;
    if (!name)
        return NULL;
    const struct trace *own = report->traces->pdata[0];
    g_autofree char *theirs = g_build_filename(job->path, name, NULL);
    const char *paths[] = {arena_text(report->arena, theirs), own->path};
    struct report *both = deliver_analyse(paths, G_N_ELEMENTS(paths), &ignored);
    const struct finding *first = both && both->findings->len ? both->findings->pdata[0] : NULL;
    if (first && finding_is(first, FINDING_PROCESS_EXITED)) {
        forget_absences(both);
        return both;
    }
    report_destroy(both);
    return NULL;
}

bool rank_report_deliver(const struct job_folder *job, const struct options *options,
                         const struct report *report, bool command_failed, enum verdict *verdict,
                         char **error)
{
    /* Without -o, a rank has only now found a place among the others. */
    if (!options->output) {
        job_folder_announce_file(job, options->json);
        job_folder_announce_file(job, options->junit);
    }
    bool may_follow = job->round && !rank_report_has_cause(report);
    if (may_follow && (report_verdict(report) == VERDICT_HEALTHY || !report_should_print(report)))
        announce_exit(job, report);
    if (!rank_report_has_cause(report) && (command_failed || report_should_print(report)))
        job_folder_await_others(job);
    struct report *joined = rank_compare(job, report);
    if (!joined && may_follow && report_should_print(report))
        joined = join_exited_rank(job, report);
    if (joined)
        report = joined;
    *verdict = report_verdict(report);
    bool told = claim_printing(job, report);
    if (told)
        print_report(job, options, report);
    job_folder_set_busy(job, false);
    bool written = write_files_in_turn(job, options, report, told, error);
    if (told)
        announce_final(options, report);
    report_destroy(joined);
    return written;
}
