#include "cli/storage/job_identity.h"

#include "common/procfs.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

char *job_launcher_id(const struct membership *membership)
{
    if (membership_is_by(membership, LAUNCHER_SLURM))
        return g_strdup_printf("%.32s.%.32s", membership->job, membership->step);
    const char *key = g_getenv("OMPI_MCA_orte_precondition_transports");
    if (membership_is_by(membership, LAUNCHER_OPEN_MPI) && (key || strchr(membership->job, '@')))
        return g_strconcat(membership->job, key, NULL);
    const char *log = g_getenv("TORCHELASTIC_ERROR_FILE");
    const char *attempt = log ? g_strrstr(log, "/attempt_") : NULL;
    if (membership_is_by(membership, LAUNCHER_TORCHRUN) && attempt)
        return g_strndup(log, attempt - log);
    return NULL;
}

static char *identify_process(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d", pid);
    struct stat info = {0};
    stat(path, &info);
    return g_strdup_printf("%s %s %ld.%ld", g_get_host_name(), path, info.st_ctim.tv_sec,
                           info.st_ctim.tv_nsec);
}

static const char *look_up(const void *environment, const char *name)
{
    return g_environ_getenv((char **)environment, name);
}

/* As any rank: where one starts the others, they must all come to the same starter. */
static bool was_started_in_job(pid_t pid, const struct membership *own)
{
    g_auto(GStrv) environment = procfs_environment(pid);
    struct membership its;
    return membership_find(look_up, environment, &its) && membership_is_by(&its, own->launcher) &&
           its.size == own->size;
}

char *job_starter(const struct membership *membership)
{
    pid_t pid = getppid();
    struct process_stat stat;
    while (was_started_in_job(pid, membership) && process_stat_of(pid, &stat) && stat.parent)
        pid = stat.parent;
    return identify_process(pid);
}

char *job_rank_script(const struct membership *membership)
{
    return was_started_in_job(getppid(), membership) ? identify_process(getppid()) : NULL;
}
