/* Reads a trace folder. */
#ifndef CUTRACE_ANALYZER_READ_LOAD_H
#define CUTRACE_ANALYZER_READ_LOAD_H

#include "analyzer/model/model.h"
#include "common/read_file.h"

/* NULL if it is no trace, or cannot be read at all. Damage becomes gaps. */
struct trace *trace_load(const char *path, char **error);

/* Much quicker for many. Appends them in order; the caller owns them, also after a failure. */
bool trace_load_all(const char *const *paths, size_t count, GPtrArray *traces, char **error);

/* Whether it has a manifest, or what else a trace holds. */
bool is_trace_folder(const char *path);

/* The event and what it points to last only for the call. */
typedef void event_handler(const struct event *event, void *data);

/* Decodes one channel in the order of time. False only if this machine cannot decode any trace. */
bool trace_read_channel(struct trace *trace, const char *channel, event_handler *handle, void *data,
                        char **error);

/* The same for the packets that overlap those times, and one more on each side in each stream. */
bool trace_read_period(struct trace *trace, const char *channel, uint64_t from, uint64_t to,
                       event_handler *handle, void *data, char **error);

void trace_read_pages(struct trace *trace);
void trace_read_process_events(struct trace *trace);
void trace_read_device_code(struct trace *trace);

/* The launches that a process had yet to write to the flow channel. They have no `sequence`. */
void trace_read_batches(struct trace *trace, event_handler *handle, void *data);

#endif
