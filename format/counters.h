/*
 * Reads the driver's own progress counters. The GPU raises one word as a launch starts and again as
 * it ends, and a launch's op says which word and which values. They are undocumented, so they are
 * believed only once they have agreed with marks or syncs, and only until they first do not.
 */
#ifndef CUTRACE_FORMAT_COUNTERS_H
#define CUTRACE_FORMAT_COUNTERS_H

#include "format/page_reader.h"

enum { COUNTER_LINE = 64, COUNTERS_TO_AGREE = 4 };

struct counter_source {
    /* Copies COUNTER_LINE aligned bytes of the process. False if they cannot be read. */
    bool (*read_line)(const void *data, uint64_t address, uint32_t *words);
    const void *data;
    bool thorough; /* goes on past the first launch that has not started, to check the rest */
};

/* What a stream's counters say. */
struct counter_reading {
    uint64_t done;
    uint64_t held;     /* the first op that has not started, by counters or by marks */
    uint32_t agreed;   /* launches that were known to have finished, and that they show so */
    bool unfinished;   /* some launch is */
    bool running;      /* a word has exactly the value for that */
    bool contradicted; /* by marks, syncs or each other */
};

/* With no `source`, only the marks are read. */
struct counter_reading counters_read(struct whole_page whole, size_t slot,
                                     const struct counter_source *source);

static inline bool counters_trusted(const struct page *page)
{
    return __atomic_load_n(&page->header.counters_agreed, __ATOMIC_RELAXED) >= COUNTERS_TO_AGREE &&
           !__atomic_load_n(&page->header.counters_lied, __ATOMIC_RELAXED);
}

/* A hang is found from outside the process, so it takes marks if the launcher cannot look in. */
static inline bool counters_replace_marks(const struct page *page)
{
    return counters_trusted(page) &&
           !__atomic_load_n(&page->header.counters_hidden, __ATOMIC_RELAXED);
}

#endif
