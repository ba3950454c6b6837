#include "analyzer/read/page_model.h"

/* A text in a page may lack its NUL. */
#define TEXT_OF(arena, array) arena_printf(arena, "%.*s", (int)sizeof(array), array)

const char *entry_name(struct arena *arena, struct entry_names names, uint32_t entry)
{
    return entry < names.count ? TEXT_OF(arena, names.names[entry]) : "an entry point";
}

struct filling {
    struct arena *arena;
    struct entry_names names;
    struct snapshot *snapshot;
};

static void add_op(void *data, const struct event_snapshot_op *event, const struct page_op *op,
                   bool could_have_started)
{
    (void)could_have_started;
    const struct filling *filling = data;
    struct event_snapshot_op *copy = arena_copy(filling->arena, event, sizeof *event);
    copy->call = !filling->names.count && event->kind == OP_COPY
                     ? "a copy or fill"
                     : entry_name(filling->arena, filling->names, op->entry);
    copy->range = "";
    copy->args.data = arena_copy(filling->arena, event->args.data, event->args.count);
    g_ptr_array_add(filling->snapshot->ops, copy);
}

static void add_stream(void *data, const struct event_snapshot_stream *event)
{
    const struct filling *filling = data;
    g_ptr_array_add(filling->snapshot->streams, arena_copy(filling->arena, event, sizeof *event));
}

void page_list_work(struct whole_page whole, struct entry_names names, struct snapshot *snapshot)
{
    struct filling filling = {snapshot->process->trace->arena, names, snapshot};
    page_to_snapshot(whole,
                     &(struct snapshot_sink){.data = &filling, .op = add_op, .stream = add_stream});
    snapshot_close(snapshot);
}

GPtrArray *page_list_calls(struct arena *arena, const struct page *page)
{
    GPtrArray *calls = arena_list(arena);
    for (size_t slot = 0; slot < PAGE_THREADS; slot++) {
        struct page_call seen = page_thread_call(page, slot);
        if (!seen.thread)
            continue;
        struct thread_call call = {seen.thread, arena_text(arena, seen.name), seen.stream,
                                   seen.stack, seen.since};
        g_ptr_array_add(calls, arena_copy(arena, &call, sizeof call));
    }
    return calls;
}

static GPtrArray *list_tests(struct arena *arena, const struct page_tests *tests)
{
    GPtrArray *list = arena_list(arena);
    for (const struct page_test *each = tests->recent; each < tests->recent + PAGE_TESTS; each++) {
        if (!each->id)
            continue;
        struct event_test test = {each->id,     each->number, TEXT_OF(arena, each->name),
                                  each->runner, each->phase,  each->began,
                                  each->ended};
        g_ptr_array_add(list, arena_copy(arena, &test, sizeof test));
    }
    return list;
}

struct progress page_progress(struct arena *arena, const struct page *page)
{
    const struct page_header *header = &page->header;
    struct progress progress = {.present = true,
                                .exited = header->exited,
                                .failed = header->failed || (header->faulted && !header->exited),
                                .exit_unchecked = header->exit_unchecked,
                                .faulted = header->faulted,
                                .state_events = header->state_events,
                                .flow_events = header->flow_events,
                                .calls = page_list_calls(arena, page),
                                .loading = {.thread = header->loading_thread,
                                            .image = header->loading_image,
                                            .address = page->load.address,
                                            .path = TEXT_OF(arena, page->load.path),
                                            .code = TEXT_OF(arena, page->load.code)},
                                .recent_tests = list_tests(arena, &page->tests),
                                .test_count = page->tests.count,
                                .unlisted_victims = page->tests.unlisted_victims};
    progress.threads = progress.calls->len;
    for (size_t slot = 0; slot < PAGE_STREAMS; slot++)
        progress.busy_streams += page_stream_progress(page, slot).may_fault;
    return progress;
}
