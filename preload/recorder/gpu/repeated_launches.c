/*
 * The short way through the recorder, for a launch that is made as an earlier one was: the same
 * kernel and stream, from the same stack. It is straight code over one cache entry, because between
 * a framework's launches the recorder falls out of the caches. Anything unusual, before the
 * driver's call or after it, goes the general way with the same `struct record`.
 */
#include <string.h>

#include "preload/recorder/faults/retries.h"
#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/libraries/cupti.h"
#include "preload/recorder/map.h"
#include "preload/recorder/python/python.h"
#include "preload/recorder/resources/resources.h"
#include "preload/recorder/stacks/unwind.h"
#include "preload/recorder/test_runners/current_test.h"

#define SITE_WAYS 4
/* With the script's frames and the stack's depth equal too, the outer native frames are. */
#define FRAMES_UNDER_SCRIPT 16

static struct launch_site *site_at(struct thread *thread, uint64_t key, unsigned way)
{
    return &thread->sites[((key >> 32) ^ way) % LAUNCH_SITES];
}

static uint64_t site_key(const struct record *record, CUstream handle, uint64_t script)
{
    uint64_t key = hash_mix(record->launch.function + record->entry, (uint64_t)handle);
    if (preload->settings.mode != MODE_LIGHT)
        key = hash_mix(hash_mix(key, (uint64_t)record->args) + script, (uint64_t)record->caller);
    return key;
}

static uint64_t script_identity(void)
{
    return preload->settings.mode == MODE_LIGHT ? 0 : python_identity();
}

static struct launch_site *find_site(struct thread *thread, CUstream handle)
{
    uint64_t script = script_identity(), key = site_key(&thread->record, handle, script);
    thread->missed_site = key;
    for (unsigned way = 0; way < SITE_WAYS; way++) {
        struct launch_site *site = site_at(thread, key, way);
        if (site->key == key && site->generation == (uint32_t)kernels_generation() &&
            (!site->path || unwind_is_at(site->path, thread->record.args,
                                         script ? FRAMES_UNDER_SCRIPT : FRAMES_MAX)))
            return site;
    }
    return NULL;
}

void launch_site_remember(const struct record *record, CUstream handle)
{
    struct thread *thread = thread_current();
    uint64_t key = thread->missed_site;
    thread->missed_site = 0;
    /* Another thread's script may have moved on since the stack was taken. */
    if (!key || !record->kernel || !record->ordered || !record->stream->counting ||
        !kernel_is_located(record->kernel, record->context) ||
        (!record->path && preload->settings.mode != MODE_LIGHT) ||
        key != site_key(record, handle, script_identity()))
        return;
    struct launch_site site = {key,
                               record->path,
                               record->kernel,
                               record->stream,
                               record->stack,
                               thread->kernels_generation,
                               NULL};
    struct launch_site *place = site_at(thread, key, ++thread->sites_made % SITE_WAYS);
    for (unsigned way = SITE_WAYS; way-- > 0;) {
        struct launch_site *each = site_at(thread, key, way);
        if (!each->key || (each->key == key && each->path == site.path))
            place = each;
    }
    *place = site;
}

static bool all_is_usual(const struct thread *thread)
{
    return !thread->log_size && !LOAD(thread->open_errors) && !thread->watches_output &&
           thread->slot && !LOAD(preload->stopped) && !LOAD(page->header.failed) &&
           counters_replace_marks(page) && !captures_possible() && !flags_possible();
}

/* Takes both of its locks. */
static bool take_stream(struct stream *stream, CUstream handle)
{
    uint64_t key = may_be_destroyed(preload, (uint64_t)handle) ? 0 : stream_key_now(stream, handle);
    if (!key || !queue_try_lock(stream))
        return false;
    if (stream->order_locked || stream->issuing || LOAD(stream->key) != key || !stream->counting) {
        queue_unlock(stream);
        return false;
    }
    STORE(stream->order_locked, true);
    return true;
}

static void queue_launch(struct thread *thread, const struct launch_site *site)
{
    struct record *record = &thread->record;
    struct stream *stream = record->stream = site->stream;
    struct page_op *op = &record->op;
    record->context = stream->context;
    record->stream_number = stream->slot->number;
    record->ordered = record->borrows_stream = stream->ends_with_kernel = true;
    op->has_counter = true;
    op->kind = OP_KERNEL;
    op->entry = (uint16_t)record->entry;
    op->time = record->began;
    op->thread = thread->id;
    op->range = range_current();
    launch_set_kernel(record, site->kernel);
    if (site->path) {
        record->has_stack = true;
        record->stack = op->stack = site->stack;
        autograd_note_stack(site->stack);
    }
    stream->slot->queued += stream_has_implicit_wait(stream);
    queue_append(record);
    queue_unlock(stream);
    prefetch(site->kernel->layout, 1);
    prefetch(record->queued, page_op_size(op) + sizeof *op);
    flow_prepare_launch(record);
}

FLAT bool repeated_launch_begin(struct call *call, struct thread *thread)
{
    if (!thread->id || !all_is_usual(thread))
        return false;
    struct record *record = record_start(thread, call);
    CUstream handle = stream_named(record, launch_read(record));
    struct launch_site *site = find_site(thread, handle);
    if (!site)
        return false;
    thread->missed_site = 0;
    if (thread->last_site)
        thread->last_site->next = site;
    thread->last_site = site;
    prefetch(site->next, sizeof *site);
    if (tests_due(record->began) || polls_due(site->stream, record->began))
        return false;
    show_call(thread, record);
    if (!take_stream(site->stream, handle))
        return false;
    queue_launch(thread, site);
    show_call_details(thread, record);
    thread->logging = true;
    return true;
}

/* A model launches in the same order each time, which leaves the time to fetch what comes next. */
static void fetch_ahead(const struct launch_site *site)
{
    const struct launch_site *next = site->next;
    if (!next || next == site)
        return;
    prefetch(next->kernel, sizeof *next->kernel + 1);
    prefetch(next->path, FRAMES_UNDER_SCRIPT * sizeof(uint64_t) + 1);
}

FLAT bool repeated_launch_end(struct thread *thread)
{
    struct record *record = &thread->record;
    struct stream *stream = record->stream;
    struct page_op *op = &record->op;
    struct page_counter counter;
    if (!record->queued || LOAD(page->header.faulted) || LOAD(stream->wants_refresh) ||
        thread->log_size || retries_concern(record) || !flow_has_room(record) ||
        !counter_as_expected(&stream->counters, &counter))
        return false;
    thread->logging = false;
    /* An atomic operation waits for the stores before it, so all three come first. */
    STORE(thread->writing, true);
    op->launch = ADD(page->header.launches, 1);
    op->occurrence = ADD(record->kernel->launches, 1);
    queue_lock(stream);
    uint8_t *args = (uint8_t *)(record->queued + 1);
    if (op->args_size)
        arguments_pack(record->kernel, &record->launch, args, op->args_size);
    if (thread_may_write(thread))
        flow_add_row(record, args);
    thread_end_event(thread);
    queue_settle(record, counter);
    STORE(stream->order_locked, false);
    queue_unlock(stream);
    STORE(thread->slot->since, 0);
    fetch_ahead(thread->last_site);
    return true;
}
