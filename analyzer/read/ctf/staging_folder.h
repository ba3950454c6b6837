/* The temporary folder in which a reader lays out packets for Babeltrace. */
#ifndef CUTRACE_ANALYZER_READ_CTF_STAGING_FOLDER_H
#define CUTRACE_ANALYZER_READ_CTF_STAGING_FOLDER_H

/* For a process that may be killed: its folders go into `parent`, which another will remove.
 * NULL undoes that. */
void staging_folder_prefer(const char *parent);

/* For g_free(), or NULL. */
char *staging_folder_create(const char *last_resort);

/* These two are safe in a signal handler. */
void staging_folder_empty(const char *folder);
void staging_folder_remove(const char *folder);

#endif
