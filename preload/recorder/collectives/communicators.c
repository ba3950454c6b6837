/* Gives each communicator a key that is the same on all its ranks, and finds it by its handle. */
#include <stdlib.h>
#include <string.h>

#include "preload/recorder/collectives/collectives.h"
#include "preload/recorder/map.h"

static PER_PROCESS struct {
    uint32_t count;
    struct map by_handle;
    struct map uses; /* how often each id and rank has made a communicator */
    struct communicator *unnamed;
} communicators;

static void stop_awaiting(struct communicator *communicator)
{
    for (struct communicator **from = &communicators.unnamed; *from; from = &(*from)->next_unnamed)
        if (*from == communicator) {
            *from = communicator->next_unnamed;
            break;
        }
    communicator->made = NULL;
}

/* The program may have let go of the variable by now. */
static void *handle_given_to(const struct communicator *communicator)
{
    void *handle = NULL;
    if (communicator->made)
        safe_read((uint64_t)communicator->made, &handle, sizeof handle);
    return handle;
}

static void name(struct communicator *communicator, void *handle)
{
    stop_awaiting(communicator);
    communicator->handle = handle;
    map_put(&communicators.by_handle, (uint64_t)handle, communicator);
}

/* A non-blocking split gives its handle at some later time, from a thread of NCCL's. */
struct communicator *communicator_find(void *handle)
{
    if (!handle)
        return NULL;
    pthread_mutex_lock(&collectives_lock);
    struct communicator *found = map_get(&communicators.by_handle, (uint64_t)handle);
    for (struct communicator *each = communicators.unnamed; each && !found;
         each = each->next_unnamed)
        if (handle_given_to(each) == handle)
            name(found = each, handle);
    pthread_mutex_unlock(&collectives_lock);
    return found;
}

void communicator_take_handle(struct communicator *communicator)
{
    pthread_mutex_lock(&collectives_lock);
    void *handle = handle_given_to(communicator);
    if (handle)
        name(communicator, handle);
    pthread_mutex_unlock(&collectives_lock);
}

void communicator_forget(struct communicator *communicator)
{
    pthread_mutex_lock(&collectives_lock);
    stop_awaiting(communicator);
    if (map_get(&communicators.by_handle, (uint64_t)communicator->handle) == communicator)
        map_remove(&communicators.by_handle, (uint64_t)communicator->handle);
    bool was_last = !communicators.by_handle.count;
    pthread_mutex_unlock(&collectives_lock);
    if (was_last)
        absence_watch(false);
}

/* With NCCL_COMM_ID set, every id is the same. So is each shrink that leaves the same ranks out. */
static uint64_t tell_apart(uint64_t key, int rank)
{
    uint64_t use = hash_mix(key, (uint64_t)rank) | 1;
    uintptr_t times = (uintptr_t)map_get(&communicators.uses, use) + 1;
    map_put(&communicators.uses, use, (void *)times);
    return hash_mix(key, times);
}

static uint64_t key_of(const struct nccl_call *call, struct communicator *parent, int rank)
{
    if (call->function == NCCL_CommSplit)
        return hash_mix(hash_mix(parent->facts.key, ++parent->children), (uint64_t)call->color);
    uint64_t key = call->id ? 0 : page->header.process;
    if (parent) {
        key = parent->facts.key;
        rank = parent->facts.rank;
        for (uint64_t i = 0; i < call->count; i++)
            key += hash_mix(1, (uint64_t)call->list[i]);
    } else if (!call->id) {
        return hash_mix(key, communicators.count - (uint32_t)rank);
    }
    for (size_t at = 0; call->id && at < NCCL_ID_SIZE; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, (const char *)call->id + at, sizeof word);
        key = hash_mix(key, word);
    }
    return tell_apart(key, rank);
}

static int device_of(const struct nccl_call *call, const struct communicator *parent, int number)
{
    if (parent)
        return parent->facts.device;
    if (!call->id)
        return call->list ? call->list[number] : number;
    CUcontext context = NULL;
    CUdevice device = -1;
    if (DRIVER(cuCtxGetCurrent, &context) == CUDA_SUCCESS && context)
        DRIVER(cuCtxGetDevice, &device);
    return device;
}

struct communicator *communicator_create(const struct nccl_call *call, struct communicator *parent,
                                         int number, uint32_t stack)
{
    struct event_communicator facts = {.rank = call->id ? call->rank : number,
                                       .size = call->size,
                                       .device = device_of(call, parent, number),
                                       .parent = parent ? parent->facts.id : 0,
                                       .stack = stack};
    struct communicator *made = NULL;
    pthread_mutex_lock(&collectives_lock);
    facts.key = key_of(call, parent, facts.rank);
    if (call->made && call->color >= 0 && communicators.count < COMMUNICATORS_MAX &&
        (made = malloc(sizeof *made))) {
        facts.id = ++communicators.count;
        *made = (struct communicator){facts, .made = call->made + number,
                                      .next_unnamed = communicators.unnamed};
        communicators.unnamed = made;
    }
    pthread_mutex_unlock(&collectives_lock);
    if (made)
        emit_communicator(&facts);
    return made;
}

static void ask(const struct nccl_call *call, const char *function, void *handle, int32_t *answer)
{
    int (*getter)(void *, int *) = call->find(call->copy, function);
    if (getter)
        getter(handle, answer);
}

/* Any sooner, these questions would be errors, and replace the program's last one. */
void communicator_is_ready(struct communicator *communicator, const struct nccl_call *call)
{
    struct event_communicator *facts = &communicator->facts;
    if (!communicator->handle || __atomic_exchange_n(&facts->ready, 1, __ATOMIC_RELAXED))
        return;
    ask(call, "ncclCommUserRank", communicator->handle, &facts->rank);
    ask(call, "ncclCommCount", communicator->handle, &facts->size);
    ask(call, "ncclCommCuDevice", communicator->handle, &facts->device);
    emit_communicator(facts);
    if (facts->size > 1)
        absence_watch(true);
}
