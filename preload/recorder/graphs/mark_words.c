/* Hands out the host memory that marks inside graphs write to. */
#include <string.h>
#include <sys/mman.h>

#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/graphs/marks.h"

#define WORDS_PER_CONTEXT 16384

/* Like a row of the page's marks, a pool passes to a later context when its own has ended. */
struct pool {
    uint32_t words[WORDS_PER_CONTEXT];
    bool taken[WORDS_PER_CONTEXT];
};

static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct pool *by_row[PAGE_CONTEXTS];
} pools;

void graph_marks_register(struct context *context)
{
    if (preload->settings.mode == MODE_LIGHT || context->row < 0)
        return;
    struct pool *pool = pools.by_row[context->row];
    if (!pool)
        pool = mmap(NULL, sizeof *pool, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pool == MAP_FAILED)
        return;
    pools.by_row[context->row] = pool;
    CUdeviceptr address;
    if (DRIVER(cuMemHostRegister_v2, pool->words, sizeof pool->words,
               CU_MEMHOSTREGISTER_DEVICEMAP) == CUDA_SUCCESS &&
        DRIVER(cuMemHostGetDevicePointer_v2, &address, pool->words, 0) == CUDA_SUCCESS)
        STORE(context->graph_marks, address);
}

bool mark_words_take(struct mark_words *words, const struct context *context, uint32_t count)
{
    struct pool *pool = pools.by_row[context->row];
    uint32_t end = 0, available = 0;
    pthread_mutex_lock(&pools.lock);
    for (; end < WORDS_PER_CONTEXT && available < count; end++)
        available = pool->taken[end] ? 0 : available + 1;
    if (available == count) {
        uint32_t first = end - count;
        memset(&pool->taken[first], true, count);
        memset(&pool->words[first], 0, count * sizeof(uint32_t));
        *words = (struct mark_words){&pool->words[first],
                                     context->graph_marks + first * sizeof(uint32_t), count,
                                     context->row};
    }
    pthread_mutex_unlock(&pools.lock);
    return available == count;
}

void mark_words_give(const struct mark_words *words)
{
    struct pool *pool = pools.by_row[words->row];
    pthread_mutex_lock(&pools.lock);
    memset(&pool->taken[words->host - pool->words], false, words->count);
    pthread_mutex_unlock(&pools.lock);
}
