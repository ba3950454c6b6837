#include "format/counters.h"

#include <string.h>

/* A stream's launches take turns at eight words, which lie side by side. */
enum { LINES_KEPT = 4 };

enum phase { PHASE_UNKNOWN, PHASE_WAITING, PHASE_RUNNING, PHASE_FINISHED };

struct reader {
    const struct counter_source *source;
    struct counter_reading reading;
    uint64_t certain;     /* ops up to here have finished, whatever the counters say */
    uint64_t last_kernel; /* the newest so far that is not known to have finished */
    uint64_t blocker;     /* the newest so far that is known not to have, or 0 */
    unsigned line_count;
    struct line {
        uint64_t address;
        bool readable;
        uint32_t words[COUNTER_LINE / sizeof(uint32_t)];
    } lines[LINES_KEPT];
};

static const struct line *line_at(struct reader *reader, uint64_t address)
{
    for (unsigned i = 0; i < LINES_KEPT && i < reader->line_count; i++)
        if (reader->lines[i].address == address)
            return &reader->lines[i];
    struct line *line = &reader->lines[reader->line_count++ % LINES_KEPT];
    line->address = address;
    line->readable = reader->source->read_line(reader->source->data, address, line->words);
    return line;
}

static enum phase phase_of(struct reader *reader, const struct page_op *op)
{
    if (!reader->source || !op->has_counter || op->state != OP_QUEUED)
        return PHASE_UNKNOWN;
    struct page_counter counter;
    memcpy(&counter, (const char *)op + page_op_size(op) - sizeof counter, sizeof counter);
    if (!counter.address)
        return PHASE_UNKNOWN;
    const struct line *line = line_at(reader, counter.address & -(uint64_t)COUNTER_LINE);
    if (!line->readable)
        return PHASE_UNKNOWN;
    uint32_t word = line->words[counter.address % COUNTER_LINE / sizeof word];
    int32_t ahead = (int32_t)(word - counter.started);
    return ahead < 0 ? PHASE_WAITING : ahead == 0 ? PHASE_RUNNING : PHASE_FINISHED;
}

/* A mark may be seen a moment before the end of the launch that it follows. */
static void check_finished(struct reader *reader, const struct page_op *op, enum phase phase)
{
    reader->reading.agreed += phase == PHASE_FINISHED;
    reader->reading.contradicted |=
        phase == PHASE_WAITING || (phase == PHASE_RUNNING && op->index < reader->certain);
}

static void hold(struct reader *reader, const struct page_op *op)
{
    if (op->index < reader->reading.held)
        reader->reading.held = op->index;
}

static void follow(struct reader *reader, const struct page_op *op, enum phase phase)
{
    struct counter_reading *reading = &reader->reading;
    bool overlaps = (op->flags & LAUNCH_OVERLAPS) && reader->last_kernel > reading->done;
    bool behind = op->after > reader->certain || (reader->blocker && !overlaps);
    if (behind || phase == PHASE_WAITING)
        hold(reader, op);
    if (phase >= PHASE_RUNNING) {
        reading->contradicted |= behind;
        if (!overlaps)
            reading->done = op->index - (phase == PHASE_RUNNING);
    }
    if (phase == PHASE_WAITING || phase == PHASE_RUNNING)
        reader->blocker = op->index;
    reading->running |= phase == PHASE_RUNNING;
    if (op->kind == OP_KERNEL && op->index > reading->done)
        reader->last_kernel = op->index;
}

static bool read_op(void *data, const struct page_op *op)
{
    struct reader *reader = data;
    enum phase phase = phase_of(reader, op);
    if (op->index <= reader->certain)
        check_finished(reader, op, phase);
    else if (op->state != OP_REFUSED)
        follow(reader, op, phase);
    return reader->reading.held > op->index || (reader->source && reader->source->thorough);
}

static struct counter_reading read_once(struct whole_page whole, size_t slot,
                                        const struct counter_source *source)
{
    struct stream_progress progress = page_stream_progress(whole.page, slot);
    struct reader reader = {.source = source,
                            .reading = {.done = progress.done, .held = progress.queued + 1},
                            .certain = progress.done};
    page_visit_ops(whole, slot, read_op, &reader);
    reader.reading.unfinished = reader.blocker;
    return reader.reading;
}

struct counter_reading counters_read(struct whole_page whole, size_t slot,
                                     const struct counter_source *source)
{
    /* Words that are read while the GPU runs can look out of order, but not twice alike. */
    struct counter_reading first = read_once(whole, slot, source);
    if (!first.contradicted)
        return first;
    struct counter_reading second = read_once(whole, slot, source);
    if (!second.contradicted || (second.done == first.done && second.held == first.held))
        return second;
    return read_once(whole, slot, NULL);
}
