/* Moves the pages of processes that have ended out of shared memory, while the run goes on. */
#ifndef CUTRACE_CLI_STORAGE_PAGE_ARCHIVE_H
#define CUTRACE_CLI_STORAGE_PAGE_ARCHIVE_H

#include "cli/storage/workspace.h"

/* Leaves a link in the page's place. Returns the bytes that it takes on disk, or 0 if it stays. */
uint64_t ended_page_move(const struct workspace *workspace, const char *path);

/* Before workspace_collect: puts the pages that were moved where that puts the rest. */
void ended_pages_gather(const char *trace);

#endif
