/*
 * Writes the process log. An event stays in it while some bundle holds it: that of a running
 * process, or one on a shelf. A shelf keeps only its first and its latest bundles, so the log is
 * bounded, and endless ordinary ends cannot crowd out a crash.
 */
#ifndef CUTRACE_CLI_PROCESSES_EVENT_LOG_H
#define CUTRACE_CLI_PROCESSES_EVENT_LOG_H

#include "format/process_event.h"

#include <glib.h>

enum shelf {
    /* A bundle for each process, with its loads and the signals that may bear on its end. */
    SHELF_CLEAN_EXITS,
    SHELF_FAILED_EXITS,
    SHELF_SIGNALLED, /* by the job or together with the launcher */
    SHELF_CUDA_DEATHS,
    SHELF_OTHER_DEATHS,
    /* A bundle for each event. */
    SHELF_SIGNALS,
    SHELF_INTERRUPTS,
    SHELF_OOM_KILLS,
    SHELF_GAPS,
    SHELF_NOT_STARTED,
    SHELF_UNRECORDED,
    SHELF_UNRECORDED_CUDA,
    /* The latest alone. */
    SHELF_LATEST_START,
    SHELF_LOSSES,
    SHELF_COMMAND_END,
    SHELF_COUNT
};

struct event_log *event_log_create(const char *pages);
void event_log_destroy(struct event_log *log);

/* A bundle is a list of events that only these functions add to. g_ptr_array_unref() drops it. */
GPtrArray *bundle_create(void);
void bundle_add(struct event_log *log, GPtrArray *bundle, const struct process_event *event);
/* Adds, once, an event that another bundle holds. */
void bundle_share(GPtrArray *bundle, const struct process_event *held);

/* Takes the bundle. */
void event_log_shelve(struct event_log *log, enum shelf shelf, GPtrArray *bundle);
/* Shelves a bundle of one event, which it gives. */
const struct process_event *event_log_add(struct event_log *log, enum shelf shelf,
                                          const struct process_event *event);
/* The shelf's latest bundles, oldest first. */
const GQueue *event_log_latest(const struct event_log *log, enum shelf shelf);
uint64_t event_log_dropped(const struct event_log *log, enum shelf shelf);

/* Brings the file in the pages folder up to date, for readers of a growing trace. */
void event_log_flush(struct event_log *log);
/* Writes all that is held. False, with errno, on failure. */
bool event_log_write(const struct event_log *log, const char *path);

#endif
