/* Reads one channel, in steps that let several traces be decoded at once. */
#ifndef CUTRACE_ANALYZER_READ_CTF_CHANNEL_H
#define CUTRACE_ANALYZER_READ_CTF_CHANNEL_H

#include "analyzer/read/ctf/reader_process.h"

/* Each is false only if this machine cannot decode any trace. */
bool channel_ask(struct reader *reader, const char *path, const char *channel, char **error);
bool channel_receive(struct reader *reader, struct trace *trace, event_handler *handle, void *data,
                     char **error);

/* Notes the damage and the discarded events of both, from packet headers alone. */
void trace_check_channels(struct trace *trace);

/* Whether anything was written to the channel. */
bool channel_has_events(const char *path, const char *channel);

#endif
