/* The log of NCCL's calls. The input is the entries of its blocks. */
#include <stdlib.h>
#include <string.h>

#include "analyzer/read/collective_log.h"
#include "tests/fuzz/fuzz.h"

enum { BLOCKS = 4, ENTRIES = 16 };

static void visit(void *key, void *value, void *unused)
{
    (void)key, (void)unused;
    const struct series *series = value;
    for (uint32_t i = 0; i < series->run_count; i++) {
        const struct call_run *run = &series->runs[i];
        uint32_t digest;
        uint64_t last = run->first + run->length - 1;
        if (series_run_from(series, last) != run ||
            log_series(series_call(series, last)) != series->key)
            abort();
        series_digest(series, run->first + MIN(run->length - 1, ENTRIES), &digest);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree struct page *page = g_malloc0(sizeof *page + (size_t)(BLOCKS + 1) * CHUNK_SIZE);
    struct nccl_directory *directory = (struct nccl_directory *)page->chunks;
    page->header.nccl.directory = 1;
    for (uint32_t i = 0; i < BLOCKS && size >= sizeof(struct logged_call); i++) {
        struct log_block *block = (struct log_block *)&page->chunks[i + 1];
        directory->log[i] = i + 2;
        block->serial = block->serial_again = 1 + i + (i > 1);
        block->used = MIN(size / sizeof(struct logged_call), ENTRIES);
        size_t taken = block->used * sizeof(struct logged_call);
        memcpy(block->calls, data, taken);
        data += taken;
        size -= taken;
    }
    struct arena *arena = arena_create();
    g_hash_table_foreach(page_collectives(arena, (struct whole_page){page, BLOCKS + 1})->series,
                         visit, NULL);
    arena_destroy(arena);
    return 0;
}
