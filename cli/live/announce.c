#include "cli/live/announce.h"

#include "analyzer/output/text.h"
#include "cli/live/on_error.h"
#include "cli/storage/announced.h"
#include "cli/storage/deliver.h"
#include "cli/storage/report_file.h"

#include <sys/stat.h>
#include <unistd.h>

static bool is_news(const struct finding *finding)
{
    return finding->severity == SEVERITY_ERROR && finding->count > announced_count(finding);
}

static bool has_news(const GPtrArray *findings)
{
    FOR_EACH (const struct finding, finding, findings)
        if (is_news(finding))
            return true;
    return false;
}

/* A pipe or a standard stream cannot take its report back, so it gets only the final one. */
static void write_file(const struct workspace *workspace, const struct job_folder *job,
                       const char *path, void (*format)(const struct report *, FILE *),
                       const struct report *report)
{
    if (!path || report_file_is_stream(path))
        return;
    /* With -o, a rank has said so at its start. */
    if (!workspace->job.round)
        job_folder_announce_file(job, path);
    g_autofree char *error = NULL;
    int lock = report_file_lock(path);
    if (!report_file_write(path, format, report, &error))
        deliver_complaint(error);
    if (lock >= 0)
        close(lock);
}

static void act(const struct workspace *workspace, const struct job_folder *job,
                const struct report *report)
{
    const struct options *options = workspace->options;
    const struct trace *trace = report->traces->pdata[0];
    write_file(workspace, job, options->json, report_write_json, report);
    write_file(workspace, job, options->junit, report_write_junit, report);
    on_error_start(options, report, (pid_t)trace->pid);
}

/* In one write, and on a line of its own whatever the command was in the middle of. */
static void print(const struct workspace *workspace, const struct report *report,
                  GPtrArray *findings, const char *repeats)
{
    const struct report *view = report_of_findings(report, findings);
    /* A temporary folder may be gone by the time that anybody reads of it. */
    if (!workspace->named)
        ((struct trace *)view->traces->pdata[0])->path = "";
    static char buffer[1 << 16];
    setvbuf(stderr, buffer, _IOFBF, sizeof buffer);
    fputc('\n', stderr);
    if (findings->len)
        report_write_text(view, stderr);
    fputs(repeats, stderr);
    fputs("cutrace: the command is still running\n", stderr);
    fflush(stderr);
    setvbuf(stderr, NULL, _IONBF, 0);
}

/* A job gets each cause from one rank, or a thousand ranks would page somebody a thousand times. */
static bool is_ours_to_tell(struct job_folder *job, const struct finding *finding)
{
    if (job->is_rank && !job->round)
        job_folder_meet(job);
    return announced_count(finding) ||
           job_folder_may_print(job, finding->fingerprint, PRIORITY_CAUSE);
}

void announce_fatal(const struct workspace *workspace, const struct report *report,
                    const GPtrArray *findings)
{
    struct job_folder job = workspace->job;
    GPtrArray *fresh = arena_list(report->arena);
    g_autoptr(GString) repeats = g_string_new(NULL);
    announced_lock();
    g_autoptr(GHashTable) texts = announced_texts();
    FOR_EACH (struct finding, finding, findings) {
        if (!is_news(finding) || !is_ours_to_tell(&job, finding))
            continue;
        const char *earlier = g_hash_table_lookup(texts, finding->fingerprint);
        if (earlier)
            g_string_append_printf(repeats, "cutrace: the %s above has now occurred %lu times\n",
                                   finding->id, finding->count);
        else
            g_ptr_array_add(fresh, finding);
        announced_add(finding,
                      earlier ? earlier : finding_keep(finding, text_of_finding(report, finding)));
    }
    if (fresh->len || repeats->len) {
        print(workspace, report, fresh, repeats->str);
        act(workspace, &job, report);
    }
    announced_unlock();
}

void announce_hangs(const struct workspace *workspace, const struct report *report,
                    const GPtrArray *findings)
{
    struct job_folder job = workspace->job;
    announced_lock();
    if (has_news(findings)) {
        if (job.is_rank && !job.round && deliver_has_files(workspace->options))
            job_folder_meet(&job);
        FOR_EACH (const struct finding, finding, findings)
            if (is_news(finding) && !announced_count(finding))
                announced_add(finding, NULL);
        act(workspace, &job, report);
    }
    announced_unlock();
}

void announce_final(const struct options *options, const struct report *report)
{
    on_error_init(options);
    if (options->on_error && has_news(report->findings))
        on_error_start(options, report, 0);
}
