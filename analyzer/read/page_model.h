/* Turns a progress page, or a stall's copy of one, into parts of the model. */
#ifndef CUTRACE_ANALYZER_READ_PAGE_MODEL_H
#define CUTRACE_ANALYZER_READ_PAGE_MODEL_H

#include "analyzer/model/model.h"
#include "format/page_reader.h"
#include "format/stall_file.h"

/* The entry points of the build that wrote a page. */
struct entry_names {
    const char (*names)[ENTRY_NAME_SIZE];
    uint32_t count;
};

const char *entry_name(struct arena *arena, struct entry_names names, uint32_t entry);

/* Fills an empty snapshot with the page's unconfirmed work, and closes it. */
void page_list_work(struct whole_page whole, struct entry_names names, struct snapshot *snapshot);

/* struct thread_call, for each thread. */
GPtrArray *page_list_calls(struct arena *arena, const struct page *page);

/* `work` is left NULL, since it needs the chunks. */
struct progress page_progress(struct arena *arena, const struct page *page);

#endif
