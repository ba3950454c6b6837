/*
 * Runs Babeltrace in a child process with bounded memory and time. It believes the length of a
 * sequence, so one damaged byte can make it allocate tens of gigabytes, or abort.
 */
#ifndef CUTRACE_ANALYZER_READ_CTF_READER_PROCESS_H
#define CUTRACE_ANALYZER_READ_CTF_READER_PROCESS_H

#include <stdio.h>
#include <sys/types.h>

#include "analyzer/read/ctf/packet_filter.h"
#include "analyzer/read/load.h"

/* Starts as zeros. The child starts when it is first asked, and again after it has failed. */
struct reader {
    pid_t pid;
    FILE *socket;
    char *folder; /* see staging_folder.h */
    struct selection selection;
};

struct reading {
    GPtrArray *problems; /* with the files; sentences, for g_free() */
    char *failure;       /* why it stopped early, or NULL */
    int streams;         /* as in struct staging */
    bool stuck;          /* so a second try would take long too */
};

/* Sets it to work, and does not wait. False if this machine cannot decode any trace. */
bool reader_ask(struct reader *reader, const struct selection *selection, char **error);
/* Hands over the events in the order of time, up to the first that cannot be read. */
void reader_receive(struct reader *reader, event_handler *handle, void *data,
                    struct reading *reading);
void reader_deinit(struct reader *reader);
void reading_deinit(struct reading *reading);

#endif
