/* Copies a stalled process's page, and writes it as format/stall_file.h describes. */
#ifndef CUTRACE_CLI_HANGS_STALL_CAPTURE_H
#define CUTRACE_CLI_HANGS_STALL_CAPTURE_H

#include "cli/hangs/stall_timer.h"
#include "format/stall_file.h"

struct stall_capture {
    struct stall_header header;
    struct page *page; /* with its chunks */
};

/* `page` is the one that the timer last looked at, and `file` has its chunks. */
struct stall_capture *stall_capture_create(const struct stall_timer *timer, const struct page *page,
                                           int file);
void stall_capture_destroy(struct stall_capture *capture);

/* A reader never sees half of the file. A failure sets errno. */
bool stall_capture_write(const struct stall_capture *capture, const char *path);

#endif
