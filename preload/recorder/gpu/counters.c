/* Reads a stream's progress counters for the recorder, and keeps the record of their honesty. */
#include "preload/recorder/gpu/gpu.h"

#define SMALLEST_PAGE 4096

/* A context that ends takes the counters' memory with it, but not in the middle of a launch. */
static bool read_line(const void *data, uint64_t address, uint32_t *words)
{
    const uint64_t *just_launched = data;
    if (address / SMALLEST_PAGE != *just_launched / SMALLEST_PAGE || !*just_launched)
        return safe_read(address, words, COUNTER_LINE) == COUNTER_LINE;
    for (unsigned i = 0; i < COUNTER_LINE / sizeof *words; i++)
        words[i] = LOAD(((const uint32_t *)address)[i]);
    return true;
}

bool counters_wanted(const struct stream *stream)
{
    return preload->settings.counters && !stream->green && !LOAD(page->header.counters_lied);
}

struct counter_reading counters_look(struct stream *stream, uint64_t just_launched, bool thorough)
{
    struct counter_source source = {read_line, &just_launched, thorough};
    /* A destroyed stream's slots may have gone to another. */
    bool checks = !LOAD(stream->destroyed);
    if (stream->last_counted <= stream->retired || LOAD(page->header.counters_lied) ||
        LOAD(stream->context->closing) || LOAD(stream->context->ended))
        return (struct counter_reading){0};
    struct counter_reading reading =
        counters_read((struct whole_page){page, PAGE_CHUNKS}, stream_slot(stream), &source);
    if (reading.contradicted && checks)
        STORE(page->header.counters_lied, 1);
    if (reading.agreed && !thorough && !counters_trusted(page))
        ADD(page->header.counters_agreed, reading.agreed);
    return counters_trusted(page) && !reading.contradicted ? reading : (struct counter_reading){0};
}

bool counters_misled(const struct stream *stream)
{
    return LOAD(page->header.counters_lied) && stream->counted_to > LOAD(stream->certain);
}
