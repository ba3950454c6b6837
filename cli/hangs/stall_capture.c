#include "cli/hangs/stall_capture.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <zlib.h>

#include "format/api.h"

struct stall_capture *stall_capture_create(const struct stall_timer *timer, const struct page *page,
                                           int file)
{
    /* Without its chunks, a page still shows which streams are stuck. */
    struct whole_page whole;
    if (!page_read_whole(file, page, &whole))
        whole = (struct whole_page){g_memdup2(page, sizeof *page), 0};
    const struct waiter_watch *polling = &timer->waiters[WAITER_POLLING];
    struct stall_capture *capture = g_new(struct stall_capture, 1);
    *capture = (struct stall_capture){{.magic = STALL_MAGIC,
                                       .time = timer->looked,
                                       .stalled = timer->length,
                                       .usual = timer->usual,
                                       .polling_since = polling->length ? polling->began : 0,
                                       .name_count = API_COUNT,
                                       .chunk_count = whole.chunk_count},
                                      whole.page};
    for (size_t slot = 0; slot < timer->streams->len; slot++) {
        uint64_t moved = g_array_index(timer->streams, struct stream_watch, slot).moved;
        capture->header.moving[slot] = moved + timer->length / 2 > timer->looked;
    }
    return capture;
}

void stall_capture_destroy(struct stall_capture *capture)
{
    if (capture)
        free(capture->page);
    g_free(capture);
}

/* Closes the descriptor. zlib remembers a failed write until then. */
static bool write_gzipped(const struct stall_capture *capture, int descriptor)
{
    gzFile file = gzdopen(descriptor, "w1");
    if (!file) {
        close(descriptor);
        return false;
    }
    gzfwrite(&capture->header, sizeof capture->header, 1, file);
    for (size_t entry = 0; entry < API_COUNT; entry++) {
        char name[ENTRY_NAME_SIZE] = "";
        g_strlcpy(name, api_table[entry].name, sizeof name);
        gzfwrite(name, sizeof name, 1, file);
    }
    size_t size = sizeof *capture->page + (size_t)capture->header.chunk_count * CHUNK_SIZE;
    bool written = gzfwrite(capture->page, size, 1, file) == 1;
    return gzclose(file) == Z_OK && written;
}

bool stall_capture_write(const struct stall_capture *capture, const char *path)
{
    g_autofree char *draft = g_strconcat(path, ".new", NULL);
    int descriptor = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool ok = descriptor >= 0 && write_gzipped(capture, descriptor) && chmod(draft, 0600) == 0 &&
              rename(draft, path) == 0;
    int cause = errno;
    if (!ok)
        unlink(draft);
    errno = cause;
    return ok;
}
