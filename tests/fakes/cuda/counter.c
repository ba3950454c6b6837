/* The progress counters, and the structures that lead to them, as driver 580 lays them out. */
#include "tests/fakes/cuda/driver.h"

#include <stdlib.h>
#include <string.h>

#define BODY_WORDS 590
#define ID_PLACE 0x150
#define NEWEST_PLACE 0x268
#define MOVED_BY 0x40
#define HONEST_LAUNCHES 100

enum { WORK_ON_CHANNEL = 1, WORK_IS_LAUNCH = 3 };

struct launch_slot {
    uint64_t unknown[3];
    struct semaphore {
        uint64_t unknown[3];
        uint32_t *word;
    } * semaphore;
    uint32_t uses;
};

struct newest_work {
    uint64_t device;
    CUcontext context;
    uint64_t count;
    void *entries;
    uint64_t capacity, kind;
    struct launch_slot *slot;
    uint64_t uses;
};

struct counters {
    _Alignas(64) uint32_t words[LAUNCH_SLOTS][2];
    uint64_t body[BODY_WORDS];
    struct newest_work newest;
    struct launch_slot slots[LAUNCH_SLOTS];
    struct semaphore semaphores[LAUNCH_SLOTS];
    uint64_t launches;
};

static bool counters_are(const char *how)
{
    const char *setting = getenv("FAKE_CUDA_COUNTERS");
    return setting && strcmp(setting, how) == 0;
}

void counters_create(CUstream stream)
{
    struct counters *counters = aligned_alloc(_Alignof(struct counters), sizeof *counters);
    if (!counters || counters_are("none")) {
        free(counters);
        stream->object.body = NULL;
        return;
    }
    *counters = (struct counters){
        .newest = {.context = stream->object.context, .entries = &counters->newest.kind}};
    for (size_t i = 0; i < LAUNCH_SLOTS; i++) {
        counters->semaphores[i].word = &counters->words[LAUNCH_SLOTS - 1 - i][1];
        counters->slots[i].semaphore = &counters->semaphores[i];
    }
    size_t shift = counters_are("moved") ? MOVED_BY : 0;
    counters->body[(ID_PLACE + shift) / sizeof(uint64_t)] = stream->queue->id;
    counters->body[(NEWEST_PLACE + shift) / sizeof(uint64_t)] = (uint64_t)&counters->newest;
    CUcontext context = stream->object.context;
    if (context->last_link)
        *context->last_link = (uint64_t)counters->body;
    context->last_link = &counters->body[(ID_PLACE + shift) / sizeof(uint64_t) + 1];
    stream->object.body = counters->body;
    stream->queue->counters = counters;
}

void counters_show_legacy(CUcontext context)
{
    context->bodies[counters_are("moved")] = context->legacy->object.body;
}

void counter_raise(const struct op *op, uint32_t by)
{
    if (op->counter && __atomic_load_n(op->counter, __ATOMIC_RELAXED) < op->counter_base + by)
        __atomic_store_n(op->counter, op->counter_base + by, __ATOMIC_RELEASE);
}

/* An H200 that many processes shared did this for a misaligned access. */
void counter_at_fault(const struct op *op)
{
    if (counters_are("ends"))
        counter_raise(op, COUNTER_ENDED);
}

static bool has_started(const struct op *op)
{
    return op->counter && *op->counter > op->counter_base;
}

/* Other threads of the program read the record without the driver's lock. */
#define SET(field, value) __atomic_store_n(&(field), (value), __ATOMIC_RELAXED)

void counters_note(struct queue *queue, struct op *op)
{
    struct counters *counters = queue->counters;
    if (!counters || op->kind == OP_AFTER || op->kind == OP_STAMP)
        return;
    bool launch = op->kind == OP_KERNEL && op->alone;
    SET(counters->newest.count, 1);
    SET(counters->newest.kind, launch ? WORK_IS_LAUNCH : WORK_ON_CHANNEL);
    if (!launch)
        return;
    struct launch_slot *slot = &counters->slots[counters->launches++ % LAUNCH_SLOTS];
    SET(counters->newest.slot, slot);
    SET(counters->newest.uses, ++slot->uses);
    op->counter = slot->semaphore->word;
    op->counter_base = 4 * slot->uses;
    bool is_free = slot->uses == 1 || *op->counter == op->counter_base - 4 + COUNTER_ENDED;
    if (counters_are("ahead") ||
        (op->overlaps && is_free && (!queue->head || has_started(queue->tail))))
        counter_raise(op, COUNTER_STARTED);
    if (counters_are("stuck") || (counters_are("stops") && counters->launches > HONEST_LAUNCHES))
        op->counter = NULL;
    if (counters_are("slips") && counters->launches > HONEST_LAUNCHES)
        counter_raise(op, counters->launches % 2 ? COUNTER_ENDED : 0);
}
