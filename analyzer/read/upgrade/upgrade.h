/* The one step through which traces of formats 1 and 2 pass. Nothing else knows of them. */
#ifndef CUTRACE_ANALYZER_READ_UPGRADE_UPGRADE_H
#define CUTRACE_ANALYZER_READ_UPGRADE_UPGRADE_H

#include "analyzer/read/load.h"
#include "format/page.h"

/*
 * Adds to the model what an older cutrace stored in another form. Called for every trace, once its
 * events and pages are read: a trace that has lost its manifest does not say which format it has.
 */
void trace_upgrade(struct trace *trace);

/* False only if the manifest says that the trace has that format or a later one. */
bool trace_may_predate(const struct trace *trace, int format);

/* Part of trace_upgrade(). */
void upgrade_passes(struct trace *trace);
void upgrade_stalls(struct trace *trace);

/*
 * For the flow, which is only read on demand: gives the launches of a batch in a page of format 1,
 * each in a copy of `event`. False if the page is newer.
 */
bool upgrade_batch(const struct page *page, const struct page_chunk *batch, struct event event,
                   event_handler *handle, void *data);

/* process_files.c. The first says whether the path is of a file that may have told of a gap. */
bool upgrade_knows_file(const char *path);
void upgrade_process_files(struct trace *trace);

#endif
