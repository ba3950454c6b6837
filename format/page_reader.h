/*
 * Decodes a progress page, for the recorder, the launcher and the analyzer alike. The traced
 * program can write anything into its page, so nothing here trusts one.
 */
#ifndef CUTRACE_FORMAT_PAGE_READER_H
#define CUTRACE_FORMAT_PAGE_READER_H

#include <stdbool.h>

#include "format/page.h"

/* Reads the part before the chunks. False unless the file is a page. */
bool page_read(int file, struct page *page);

/* A page followed by its chunks. */
struct whole_page {
    struct page *page;
    uint32_t chunk_count;
};

/* Joins `head`, from page_read(), to the chunks that the file has now. free() the page. */
bool page_read_whole(int file, const struct page *head, struct whole_page *whole);

struct stream_progress {
    uint32_t number; /* 0 if the slot is free */
    uint32_t mark;   /* the last that landed */
    uint64_t done, queued;
    uint32_t span;  /* how many ops must finish before `done` moves, or 0 if unknown */
    bool marked;    /* a mark has yet to land, or a counter to show an end */
    bool counted;   /* the latter */
    bool may_fault; /* some of the unconfirmed work can */
};

struct stream_progress page_stream_progress(const struct page *page, size_t slot);
bool page_has_unfinished_work(const struct page *page);

/* Visits a stream's ops in order, until `visit` gives false. Each has its arguments behind it. */
void page_visit_ops(struct whole_page whole, size_t slot,
                    bool (*visit)(void *data, const struct page_op *op), void *data);

/* A thread's call in progress, or else its last one. */
struct page_call {
    uint32_t thread; /* 0 if the slot is free */
    uint32_t stream, stack;
    uint64_t since; /* 0 once the call has returned */
    char name[sizeof((struct page_thread *)0)->call + 1];
};

struct page_call page_thread_call(const struct page *page, size_t slot);

/* Reads the launch rows that the thread in that slot had yet to write. False if there are none. */
bool page_read_batch(int file, const struct page *page, size_t slot, struct page_chunk *batch);

/* Takes the parts of a snapshot: each stream's ops in order, and then the stream. */
struct snapshot_sink {
    void *data;
    bool with_finished;    /* also list the finished ops that the page still has */
    bool with_last_launch; /* of those, just a stream's newest, if it is a kernel */
    /* The event lacks `call` and `range`, which only the writer of `op` can name. */
    void (*op)(void *data, const struct event_snapshot_op *event, const struct page_op *op,
               bool could_have_started);
    void (*stream)(void *data, const struct event_snapshot_stream *event);
    /*
     * Only for a page that is in use. lock() gives false to leave the stream out, and otherwise the
     * `after` of its oldest op that found no room in the page.
     */
    bool (*lock)(void *data, uint32_t slot, uint64_t *dropped_after);
    void (*unlock)(void *data, uint32_t slot);
};

/* Lists the work in flight. Faults, hangs and deaths all get their snapshots from this. */
void page_to_snapshot(struct whole_page whole, const struct snapshot_sink *sink);

#endif
