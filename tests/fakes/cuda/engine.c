/* The GPU: a thread that takes turns between the queues, each in order, until its context faults.
 */
#include "tests/fakes/cuda/driver.h"

#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define POLL_NS 100000

struct queue *busy_queues;
static struct queue *all_queues;
static pthread_cond_t work_arrived = PTHREAD_COND_INITIALIZER;
/* A futex, not a condition variable, so that a thread may jump out of its wait. */
static uint32_t work_done;
static bool has_waiters;
static pthread_t engine;
static bool stopping;

void engine_notify(void)
{
    if (!has_waiters)
        return;
    has_waiters = false;
    __atomic_add_fetch(&work_done, 1, __ATOMIC_RELAXED);
    syscall(SYS_futex, &work_done, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static void await_engine(void)
{
    uint32_t seen = work_done;
    has_waiters = true;
    pthread_mutex_unlock(&driver_lock);
    syscall(SYS_futex, &work_done, FUTEX_WAIT_PRIVATE, seen, NULL);
    pthread_mutex_lock(&driver_lock);
}

struct queue *queue_create(CUcontext context, bool blocking)
{
    static unsigned long long last_id;
    struct queue *queue = zeroed(sizeof *queue);
    *queue = (struct queue){
        .context = context, .id = ++last_id, .blocking = blocking, .next = all_queues};
    return all_queues = queue;
}

struct op op_copy(const struct op *op)
{
    struct op copy = *op;
    copy.data = duplicate(op->data, op->size);
    return copy;
}

void queue_push(struct queue *queue, struct op op)
{
    counters_note(queue, &op);
    struct op *queued = duplicate(&op, sizeof op);
    if (queue->head) {
        queue->tail->next = queued;
    } else {
        struct queue **last = &busy_queues;
        while (*last)
            last = &(*last)->next_busy;
        *last = queue;
        queue->next_busy = NULL;
        queue->head = queued;
    }
    queue->tail = queued;
    queue->submitted++;
    queue->entries[op.entry]++;
    pthread_cond_signal(&work_arrived);
}

static void queue_pop(struct queue *queue)
{
    struct op *op = queue->head;
    queue->head = op->next;
    queue->completed++;
    queue->entries[op->entry]--;
    ptx_thread_destroy(op->thread);
    free(op->data);
    free(op);
}

static bool reached(struct point point)
{
    return !point.queue || point.queue->completed >= point.count;
}

struct point queue_end(struct queue *queue)
{
    return (struct point){queue, queue->submitted};
}

void queue_follow(struct queue *queue, struct point point)
{
    if (point.queue != queue && !reached(point))
        queue_push(queue, (struct op){.kind = OP_AFTER, .after = point});
}

struct point context_end(CUcontext context)
{
    for (struct queue *queue = busy_queues; queue && !context->fault; queue = queue->next_busy)
        if (queue->context == context || queue->context->root == context)
            queue_follow(context->join, queue_end(queue));
    return queue_end(context->join);
}

void queues_drop(CUcontext context)
{
    for (struct queue **link = &busy_queues; *link;) {
        struct queue *queue = *link;
        while (queue->context == context && queue->head)
            queue_pop(queue);
        if (queue->head)
            link = &queue->next_busy;
        else
            *link = queue->next_busy;
    }
    engine_notify();
}

CUresult point_query(struct point point)
{
    if (point.queue)
        TRY(context_health(point.queue->context));
    return reached(point) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult point_wait(struct point point)
{
    if (!point.queue)
        return CUDA_SUCCESS;
    CUcontext context = point.queue->context;
    while (!reached(point) && !context->fault && !stopping)
        await_engine();
    if (context->fault)
        context_fault(context, context->fault, true);
    return stopping ? CUDA_ERROR_DEINITIALIZED : context_health(context);
}

static CUresult run_copy(const struct op *op)
{
    size_t size = op->copy.size;
    void *to = op->copy.to_pageable ? (void *)op->copy.to : memory_at(op->copy.to, size);
    const void *from = op->data;
    if (!from)
        from = op->copy.from_pageable ? (void *)op->copy.from : memory_at(op->copy.from, size);
    if (!to || !from)
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    memmove(to, from, size);
    return CUDA_SUCCESS;
}

static CUresult run_set(const CUDA_MEMSET_NODE_PARAMS *set)
{
    for (size_t row = 0; row < set->height; row++) {
        char *to = memory_at(set->dst + row * set->pitch, set->width * set->elementSize);
        if (!to)
            return CUDA_ERROR_ILLEGAL_ADDRESS;
        if (set->elementSize == 1)
            memset(to, (int)set->value, set->width);
        else
            for (size_t i = 0; i < set->width; i++)
                memcpy(to + i * set->elementSize, &set->value, set->elementSize);
    }
    return CUDA_SUCCESS;
}

static bool satisfies(uint64_t seen, uint64_t wanted, unsigned flags, bool wide)
{
    switch (flags & 3) {
    case CU_STREAM_WAIT_VALUE_EQ:
        return seen == wanted;
    case CU_STREAM_WAIT_VALUE_AND:
        return seen & wanted;
    case CU_STREAM_WAIT_VALUE_NOR:
        return ~(seen | wanted) & (wide ? UINT64_MAX : UINT32_MAX);
    default:
        return wide ? (int64_t)(seen - wanted) >= 0 : (int32_t)(seen - wanted) >= 0;
    }
}

static CUresult run_value(const CUstreamBatchMemOpParams *params)
{
    CUstreamBatchMemOpType type = params->operation;
    bool wide = type == CU_STREAM_MEM_OP_WAIT_VALUE_64 || type == CU_STREAM_MEM_OP_WRITE_VALUE_64;
    size_t size = wide ? 8 : 4;
    uint64_t value = wide ? params->waitValue.value64 : params->waitValue.value;
    void *at = memory_at(params->waitValue.address, size);
    if (!at)
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    if (type == CU_STREAM_MEM_OP_WRITE_VALUE_32 || type == CU_STREAM_MEM_OP_WRITE_VALUE_64)
        word_store(at, size, value);
    else if (!satisfies(word_load(at, size), value, params->waitValue.flags, wide))
        return CUDA_ERROR_NOT_READY;
    return CUDA_SUCCESS;
}

enum { HOST_QUEUED, HOST_RUNNING, HOST_RETURNED };
struct host_call {
    CUDA_HOST_NODE_PARAMS params;
    struct point start;
};

static void *host_thread(void *argument)
{
    struct host_call *call = argument;
    call->params.fn(call->params.userData);
    pthread_mutex_lock(&driver_lock);
    /* A reset may have dropped the operation meanwhile. */
    if (call->start.queue->completed == call->start.count)
        call->start.queue->head->progress = HOST_RETURNED;
    pthread_cond_signal(&work_arrived);
    pthread_mutex_unlock(&driver_lock);
    free(call);
    return NULL;
}

static CUresult run_host(struct queue *queue, struct op *op)
{
    if (op->progress == HOST_QUEUED) {
        struct host_call call = {op->host, {queue, queue->completed}};
        pthread_t thread;
        if (pthread_create(&thread, NULL, host_thread, duplicate(&call, sizeof call)) != 0)
            return CUDA_ERROR_OPERATING_SYSTEM;
        pthread_detach(thread);
        op->progress = HOST_RUNNING;
    }
    return op->progress == HOST_RETURNED ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

/* Gives the queue's first operation a turn. CUDA_ERROR_NOT_READY asks for another. */
static CUresult run(struct queue *queue)
{
    struct op *op = queue->head;
    switch (op->kind) {
    case OP_AFTER:
        return reached(op->after) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
    case OP_KERNEL:
        counter_raise(op, COUNTER_STARTED);
        if (!op->thread)
            op->thread = ptx_thread_create(op->kernel.func->code, &op->kernel, op->data);
        return ptx_thread_run(op->thread);
    case OP_COPY:
        return run_copy(op);
    case OP_SET:
        return run_set(&op->set);
    case OP_VALUES:
        for (; op->progress < op->size / sizeof(CUstreamBatchMemOpParams); op->progress++)
            TRY(run_value((CUstreamBatchMemOpParams *)op->data + op->progress));
        break;
    case OP_HOST:
        return run_host(queue, op);
    case OP_FREE:
        allocation_destroy(allocation_at(op->freed));
        break;
    case OP_STAMP:
        op->event->stamp = now_ns();
        break;
    case OP_EMPTY:
        break;
    }
    return CUDA_SUCCESS;
}

enum round { IDLE, WAITING, ADVANCED };

static enum round run_round(void)
{
    enum round round = IDLE;
    for (struct queue **link = &busy_queues; *link;) {
        struct queue *queue = *link;
        if (!queue->context->fault) {
            CUresult result = run(queue);
            if (result == CUDA_SUCCESS) {
                counter_raise(queue->head, COUNTER_ENDED);
                queue_pop(queue);
                round = ADVANCED;
            } else if (result != CUDA_ERROR_NOT_READY) {
                counter_at_fault(queue->head);
                if (queue->head->thread && result != CUDA_ERROR_ASSERT)
                    debugger_read(queue->context, ptx_thread_fault(queue->head->thread));
                core_dump_at_fault();
                context_fault(queue->context, result, false);
            } else if (round == IDLE) {
                round = WAITING;
            }
        }
        if (queue->head)
            link = &queue->next_busy;
        else
            *link = queue->next_busy;
    }
    return round;
}

static void *engine_thread(void *unused)
{
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_mutex_lock(&driver_lock);
    pthread_cond_init(&work_arrived, &monotonic);
    while (!stopping) {
        enum round round = run_round();
        if (round == ADVANCED) {
            engine_notify();
            pthread_mutex_unlock(&driver_lock);
            pthread_mutex_lock(&driver_lock);
        } else if (round == WAITING) {
            uint64_t wake = now_ns() + POLL_NS;
            struct timespec until = {(time_t)(wake / 1000000000), (long)(wake % 1000000000)};
            pthread_cond_timedwait(&work_arrived, &driver_lock, &until);
        } else {
            pthread_cond_wait(&work_arrived, &driver_lock);
        }
    }
    pthread_mutex_unlock(&driver_lock);
    return unused;
}

CUresult engine_start(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&engine, NULL, engine_thread, NULL);
    core_dump_listen();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error ? CUDA_ERROR_OPERATING_SYSTEM : CUDA_SUCCESS;
}

void engine_stop(void)
{
    pthread_mutex_lock(&driver_lock);
    stopping = true;
    pthread_cond_signal(&work_arrived);
    engine_notify();
    pthread_mutex_unlock(&driver_lock);
    pthread_join(engine, NULL);
}
