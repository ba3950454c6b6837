/* Adds up what each site holds on each GPU, and keeps a few samples of how that came about. */
#include <stdlib.h>
#include <string.h>

#include "preload/recorder/map.h"
#include "preload/recorder/memory/memory.h"

#define SITES_MAX 4096 /* of all GPUs; later ones count as sites without a stack */
#define ROWS_WRITTEN 384
#define SAMPLES_MAX 64
#define SAMPLE_STEP 32     /* the next comes when the peak or the count has grown by this part */
#define SAMPLED_SHARE 1024 /* a site that holds a smaller part is left out */

struct sample {
    uint64_t allocations, bytes;
    bool written;
    uint32_t count;
    struct sample_row rows[];
};

/* A pool's blocks and the tensors in them both count in `bytes`. */
struct gpu_usage {
    struct map rows; /* struct usage_row, by site + 1 */
    uint64_t bytes, allocations;
    struct usage_count count;
    uint64_t sample_at_bytes, sample_at_allocations;
    uint32_t sample_count;
    struct sample *samples[SAMPLES_MAX];
};

static PER_PROCESS struct {
    pthread_mutex_t lock;
    uint32_t sites;
    struct gpu_usage *gpus[MEMORY_DEVICES];
} usage;

void memory_lock(void)
{
    pthread_mutex_lock(&usage.lock);
}

void memory_unlock(void)
{
    pthread_mutex_unlock(&usage.lock);
}

static struct gpu_usage *gpu_of(int device)
{
    struct gpu_usage **gpu = &usage.gpus[device % MEMORY_DEVICES];
    return *gpu ? *gpu : (*gpu = calloc(1, sizeof **gpu));
}

static struct usage_row *row_of(struct gpu_usage *gpu, uint32_t site)
{
    struct usage_row *row = map_get(&gpu->rows, site + 1ULL);
    if (!row && usage.sites >= SITES_MAX) {
        site = site_make(0, site_kind(site));
        row = map_get(&gpu->rows, site + 1ULL);
    }
    if (row || !(row = calloc(1, sizeof *row)))
        return row;
    row->site = site;
    usage.sites++;
    if (map_put(&gpu->rows, site + 1ULL, row))
        return row;
    free(row);
    return NULL;
}

/* Takes out the sample whose neighbours are closest, in both age and size. */
static void thin_samples(struct gpu_usage *gpu)
{
    uint32_t dullest = 1;
    double least = 2;
    for (uint32_t i = 1; i + 1 < gpu->sample_count; i++) {
        const struct sample *before = gpu->samples[i - 1], *after = gpu->samples[i + 1];
        double rise = __builtin_fabs((double)after->bytes - (double)before->bytes);
        double apart =
            (double)(after->allocations - before->allocations) / (double)gpu->allocations +
            rise / (double)(gpu->sample_at_bytes + 1);
        if (apart < least) {
            least = apart;
            dullest = i;
        }
    }
    free(gpu->samples[dullest]);
    for (gpu->sample_count--; dullest < gpu->sample_count; dullest++)
        gpu->samples[dullest] = gpu->samples[dullest + 1];
}

static COLD void take_sample(struct gpu_usage *gpu)
{
    if (gpu->bytes >= gpu->sample_at_bytes)
        gpu->sample_at_bytes = gpu->bytes + gpu->bytes / SAMPLE_STEP;
    gpu->sample_at_allocations = gpu->allocations + gpu->allocations / SAMPLE_STEP;
    uint64_t least = gpu->bytes / SAMPLED_SHARE + 1;
    const struct usage_row *row;
    size_t count = 0;
    for (size_t cursor = 0; (row = map_next(&gpu->rows, &cursor));)
        count += row->bytes >= least;
    struct sample *sample = malloc(sizeof *sample + count * sizeof *sample->rows);
    if (!sample)
        return;
    *sample = (struct sample){gpu->allocations, gpu->bytes, .count = 0};
    for (size_t cursor = 0; (row = map_next(&gpu->rows, &cursor));)
        if (row->bytes >= least)
            sample->rows[sample->count++] =
                (struct sample_row){row->site, (uint32_t)(row->bytes >> 10)};
    if (gpu->sample_count == SAMPLES_MAX)
        thin_samples(gpu);
    gpu->samples[gpu->sample_count++] = sample;
}

void usage_prefetch(int device, uint32_t site)
{
    const struct gpu_usage *gpu = usage.gpus[device % MEMORY_DEVICES];
    if (gpu)
        __builtin_prefetch(map_get(&gpu->rows, site + 1ULL), 1);
}

void usage_add(int device, uint32_t site, uint64_t size)
{
    struct gpu_usage *gpu = gpu_of(device);
    struct usage_row *row = gpu ? row_of(gpu, site) : NULL;
    if (!row)
        return;
    row->count++;
    row->bytes += size;
    row->previous = row->latest;
    row->latest = ++gpu->allocations;
    gpu->bytes += size;
    gpu->count.changes++;
    gpu->count.tensors_made += site_kind(site) != SITE_DRIVER;
    if (gpu->bytes >= gpu->sample_at_bytes || gpu->allocations >= gpu->sample_at_allocations)
        take_sample(gpu);
}

void usage_remove(int device, uint32_t site, uint64_t size)
{
    struct gpu_usage *gpu = gpu_of(device);
    struct usage_row *row = gpu ? row_of(gpu, site) : NULL;
    if (!row || !row->count || row->bytes < size)
        return;
    row->count--;
    row->bytes -= size;
    gpu->bytes -= size;
    gpu->count.changes++;
}

struct usage_count usage_count(int device)
{
    const struct gpu_usage *gpu = gpu_of(device);
    return gpu ? gpu->count : (struct usage_count){0};
}

static int compare_rows(const void *left, const void *right)
{
    const struct usage_row *a = left, *b = right;
    if (a->bytes != b->bytes)
        return a->bytes < b->bytes ? 1 : -1;
    return (a->latest < b->latest) - (a->latest > b->latest);
}

void usage_read(struct event_memory_usage *event)
{
    const struct gpu_usage *gpu = gpu_of(event->device);
    struct usage_row *rows = gpu ? calloc(gpu->rows.count + 1, sizeof *rows) : NULL;
    if (!rows)
        return;
    const struct usage_row *row;
    uint32_t count = 0;
    for (size_t cursor = 0; (row = map_next(&gpu->rows, &cursor));) {
        rows[count++] = *row;
        event->tensors += site_kind(row->site) == SITE_DRIVER ? 0 : row->bytes;
    }
    qsort(rows, count, sizeof *rows, compare_rows);
    count = count < ROWS_WRITTEN ? count : ROWS_WRITTEN;
    event->allocations = gpu->allocations;
    event->rows = (struct bytes){(const uint8_t *)rows, count * sizeof *rows};
}

void usage_describe_samples(int device, bool all)
{
    struct gpu_usage *gpu = gpu_of(device);
    for (uint32_t i = 0; gpu && i < gpu->sample_count; i++) {
        struct sample *sample = gpu->samples[i];
        if (all || !sample->written)
            EMIT(memory_sample, .device = device, .allocations = sample->allocations,
                 .rows = {(const uint8_t *)sample->rows, sample->count * sizeof *sample->rows});
        sample->written = true;
    }
}
