/*
 * The folder that a job's ranks share. They agree through mkdir and rename alone, which are atomic
 * on NFS too, and no rank ever depends on another to make progress.
 */
#ifndef CUTRACE_CLI_STORAGE_JOB_FOLDER_H
#define CUTRACE_CLI_STORAGE_JOB_FOLDER_H

#include <stdint.h>

#include "common/rank_env.h"

struct job_folder {
    bool is_rank; /* this cutrace is one of several; if not, nothing else is set */
    struct membership membership;
    char *name;         /* for a folder; differs between launches */
    char *unnamed;      /* the folder of that name, for a job without -o */
    char *launch_flag;  /* shows that this very launch has been in a folder; NULL if unknowable */
    char *path;         /* as the user named it; NULL until the rank has a place there */
    char *flags;        /* a folder of empty folders, which the ranks create to signal each other */
    char *round;        /* the flags of this start of the ranks */
    int64_t clock_skew; /* how far the file server's clock is ahead of ours, in nanoseconds */
};

/* A folder for the owner alone, whatever the umask. Fails if it exists. */
bool folder_create(const char *path);

/* Whether ranks have met in that folder. */
bool job_folder_is_one(const char *path);

/* `parent` is where the folder goes without -o, and empty for the working folder. */
void job_folder_init(struct job_folder *job, const char *parent);
void job_folder_deinit(struct job_folder *job);

/* Makes this rank's own folder in `path`, and returns its name for g_free(). */
char *job_folder_join(struct job_folder *job, const char *path, char **error);
/* Gives a rank without -o the flags of the folder that it will join, but no place there yet. */
void job_folder_meet(struct job_folder *job);
/* For a command that never ran, once its folder is gone. */
void job_folder_leave(const struct job_folder *job);

enum report_priority {
    PRIORITY_CAUSE,
    PRIORITY_DEATH,       /* not told once a cause has been */
    PRIORITY_CONSEQUENCE, /* nor once a death has been */
    PRIORITY_ASIDE,
};

/* Whether to print what `key` stands for: true for the first rank to ask, and outside a job. */
bool job_folder_may_print(const struct job_folder *job, const char *key,
                          enum report_priority priority);

/*
 * A launcher ends every rank as soon as one has failed. So ranks say when they are working out a
 * report, and those with nothing to tell can wait a little for them.
 */
void job_folder_set_busy(const struct job_folder *job, bool busy);
void job_folder_await_others(const struct job_folder *job);

/* Says that this rank was given a report file. True if no other rank has said so yet. */
bool job_folder_announce_file(const struct job_folder *job, const char *file);
/* After the command: whether other ranks were given the same file. */
bool job_folder_shares_file(const struct job_folder *job, const char *file);

/* For a rank that has not joined `path`: whether one that has was given this file. */
bool job_folder_has_file(const struct job_folder *job, const char *path, const char *file);

/* Counts this rank as finished. After that, one rank at most learns that all of them are. */
void job_folder_finish(const struct job_folder *job);
bool job_folder_is_last(const struct job_folder *job);
/* Says that this rank's trace is whole. True for one rank at most, once every rank's is. */
bool job_folder_ends_last(const struct job_folder *job);
bool job_folder_has_told_cause(const struct job_folder *job);

#endif
