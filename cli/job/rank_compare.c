#include "cli/job/rank_compare.h"

#include "analyzer/findings/collective.h"
#include "analyzer/model/job.h"
#include "cli/storage/deliver.h"

bool rank_may_be_awaited(const struct job_folder *job, const struct report *own)
{
    return job->is_rank && trace_used_nccl(own->traces->pdata[0]) && report_failed_command(own) &&
           g_file_test(job->unnamed, G_FILE_TEST_IS_DIR);
}

/* Ranks that have no cause of their own wait for a busy one, so it is busy before it claims. */
static bool is_first_to_wait(const struct job_folder *job, const struct report *own)
{
    if (!report_has_collective(own, true))
        return false;
    job_folder_set_busy(job, true);
    bool first = job_folder_may_print(job, "comparison", PRIORITY_ASIDE);
    job_folder_set_busy(job, first);
    if (!first)
        job_folder_await_others(job);
    return first;
}

struct report *rank_compare(const struct job_folder *job, const struct report *own)
{
    if (!job->path || !trace_used_nccl(own->traces->pdata[0]))
        return NULL;
    bool is_last = job_folder_ends_last(job);
    if ((!is_last && !is_first_to_wait(job, own)) || job_folder_has_told_cause(job))
        return NULL;
    g_autofree char *ignored = NULL;
    struct report *whole = deliver_analyse((const char *const *)&job->path, 1, &ignored);
    if (whole && report_has_collective(whole, false))
        return whole;
    report_destroy(whole);
    return NULL;
}
