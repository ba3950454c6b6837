/* The device code that a thread is handing to the driver. It has no event until the call returns.
 */
#ifndef CUTRACE_FORMAT_PAGE_LOAD_H
#define CUTRACE_FORMAT_PAGE_LOAD_H

#include <stddef.h>

#include "format/page.h"

/* Valid while `loading_thread` is in a call that loads. Each text is cut short to fit. */
struct page_load {
    uint64_t address; /* 0 for a file */
    char path[504];
    char code[256]; /* as in the image event */
};

/* It takes the end of the page's reserved bytes. */
#define PAGE_LOAD_OFFSET (offsetof(struct page, thread_stacks) - sizeof(struct page_load))
_Static_assert(PAGE_LOAD_OFFSET >= sizeof(struct page_header), "the header has outgrown its room");

#endif
