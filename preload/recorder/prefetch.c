/*
 * Between two of a framework's launches the recorder falls out of the caches, and its misses come
 * one after another. Asking for everything at once lets them overlap.
 */
#include "preload/recorder/gpu/gpu.h"

/* After a shorter pause everything is still there, and asking would only cost. */
#define COLD_AFTER (10 * MICROSECOND)

extern const char __start_hot_code[], __stop_hot_code[];

HOT void prefetch_launch_path(struct thread *thread)
{
    uint64_t pause = thread->record.began - thread->last_launch;
    thread->last_launch = thread->record.began;
    thread->record.after_pause = pause > COLD_AFTER;
    if (!thread->record.after_pause)
        return;
    const struct stream *stream = thread->recent_stream;
    prefetch(stream, sizeof *stream);
    prefetch(thread->slot, sizeof *thread->slot);
    prefetch(thread->next_op, 2 * sizeof(struct page_op));
    prefetch(&page->header, 1);
    for (const char *code = __start_hot_code; code < __stop_hot_code; code += 64)
        __builtin_prefetch(code, 0, 2);
    if (stream) {
        prefetch(stream->slot, sizeof *stream->slot);
        prefetch(LOAD(stream->context), sizeof *stream->context);
    }
}
