/* Follows each thread's NCCL calls, which take effect as their outermost group ends. */
#include <stdio.h>
#include <stdlib.h>

#include "format/secrets.h"
#include "preload/recorder/collectives/collectives.h"

#define ERRORS_MAX 64
#define EMPTY_CALLS_MAX 256
#define DEVICES_MAX 1024

static __thread struct {
    struct group *group;
    uint64_t returned_before_poll;
    unsigned depth;
    bool begun, refused;
} current;

static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct group *first; /* those that a thread of NCCL's has yet to queue */
    uint64_t returned;   /* how many groups have */
    uint32_t errors, empty_calls;
} later;

static uint32_t stack_of(struct nccl_call *call)
{
    return record_stack(
        &(struct record){.caller = call->caller, .args = (uint64_t *)call, .entry = ENTRY_COUNT});
}

static bool is_failure(int result)
{
    return result != NCCL_SUCCESS && result != NCCL_IN_PROGRESS;
}

static bool is_refusal(int result)
{
    return result == NCCL_INVALID_ARGUMENT || result == NCCL_INVALID_USAGE;
}

static bool is_settled(const struct group *group)
{
    for (uint32_t i = 0; i < group->count; i++)
        if (group->calls[i].work)
            return false;
    return true;
}

/* A non-blocking communicator has got through its groups up to that number, with that result. */
static void settle_later(const struct communicator *communicator, uint64_t last, int result)
{
    if (!LOAD(later.first))
        return;
    pthread_mutex_lock(&later.lock);
    for (struct group **from = &later.first, *group; (group = *from);) {
        if (result != NCCL_SUCCESS)
            group_failed(group, communicator, false);
        else if (group->number <= last)
            group_queued(group, communicator, NULL);
        if (is_settled(group)) {
            STORE(*from, group->next);
            free(group);
        } else {
            from = &group->next;
        }
    }
    pthread_mutex_unlock(&later.lock);
}

static struct member_call describe(const struct nccl_call *call, struct communicator *communicator,
                                   uint32_t stack)
{
    bool own_reduction = (unsigned)call->reduction >= REDUCTION_OWN;
    return (struct member_call){{.count = call->made ? 0 : call->count,
                                 .communicator = communicator->facts.id,
                                 .stack = stack,
                                 .peer = call->peer,
                                 .function = call->function,
                                 .type = call->type,
                                 .reduction = own_reduction ? REDUCTION_OWN : call->reduction},
                                communicator,
                                .stream = call->stream};
}

static void note_empty(const struct member_call *call)
{
    if (!nccl_is_collective(call->logged.function) || ADD(later.empty_calls, 1) > EMPTY_CALLS_MAX)
        return;
    pthread_mutex_lock(&collectives_lock);
    uint64_t sequence = log_next_sequence(&call->logged);
    pthread_mutex_unlock(&collectives_lock);
    EMIT(nccl_empty_call, .communicator = call->logged.communicator,
         .function = call->logged.function, .sequence = sequence, .stack = call->logged.stack);
}

static void add_communication(struct nccl_call *call, struct communicator *communicator)
{
    if (communicator->facts.size == 1)
        return;
    settle_later(communicator, UINT64_MAX, NCCL_SUCCESS); /* or NCCL will refuse this call */
    struct member_call member = describe(call, communicator, stack_of(call));
    if (!call->count)
        note_empty(&member);
    else if (!collective_captured(member))
        group_add(&current.group, member);
}

static void add_ending(struct nccl_call *call, struct communicator *communicator)
{
    uint32_t stack = stack_of(call);
    bool aborts = call->aborts || call->function >= NCCL_CommAbort;
    if (aborts) {
        work_give_up(communicator);
        settle_later(communicator, UINT64_MAX, NCCL_SUCCESS);
    }
    EMIT(communicator_end, .id = communicator->facts.id,
         .function = call->aborts ? NCCL_CommRevoke : call->function, .stack = stack);
    if (call->aborts)
        return;
    /* Before the call, since another thread may be given the same handle during it. */
    if (call->function == NCCL_CommDestroy || call->function == NCCL_CommAbort)
        communicator_forget(communicator);
    group_add(&current.group, describe(call, communicator, stack));
}

static void add_creation(struct nccl_call *call, struct communicator *parent)
{
    uint32_t stack = stack_of(call);
    int count = parent || call->id ? 1 : call->size;
    for (int i = 0; i < count && i < DEVICES_MAX; i++) {
        struct communicator *child = communicator_create(call, parent, i, stack);
        struct communicator *among = call->function == NCCL_CommSplit ? parent : child;
        if (!among)
            continue;
        struct member_call member = describe(call, among, stack);
        member.child = child;
        group_add(&current.group, member);
    }
}

static void add(struct nccl_call *call)
{
    struct communicator *communicator = communicator_find(call->communicator);
    if (call->function == NCCL_CommInitRank)
        add_creation(call, NULL);
    if (!communicator)
        return;
    if (call->aborts || call->function >= NCCL_CommFinalize)
        add_ending(call, communicator);
    if (call->function == NCCL_CommSplit || call->function == NCCL_CommShrink)
        add_creation(call, communicator);
    else if (call->function < NCCL_CommFinalize)
        add_communication(call, communicator);
}

static bool attach(void)
{
    return thread_current() ? thread_current()->id : thread_attach(preload->link()) != NULL;
}

static void entered(void *data)
{
    struct nccl_call *call = data;
    if (call->function == NCCL_CommGetAsyncError) {
        current.returned_before_poll = LOAD(later.returned);
        return;
    }
    if (!attach())
        return;
    if (call->function == NCCL_GroupStart)
        current.depth++;
    else if (call->function < NCCL_FUNCTION_COUNT)
        add(call);
    else if (current.depth)
        current.depth--;
    current.begun = !current.depth && current.group && !current.refused &&
                    call->function != NCCL_GroupSimulateEnd;
    if (current.begun)
        group_begin(current.group);
}

static void note_error(struct nccl_call *call, const struct communicator *communicator)
{
    if (ADD(later.errors, 1) > ERRORS_MAX)
        return;
    const char *(*meaning)(int) = call->find(call->copy, "ncclGetErrorString");
    const char *(*last_error)(void *) = call->find(call->copy, "ncclGetLastError");
    const char *said = last_error ? last_error(NULL) : NULL;
    char text[1024];
    snprintf(text, sizeof text, "%s", said ? said : "");
    EMIT(nccl_error, .communicator = communicator ? communicator->facts.id : 0,
         .call = call->symbol, .code = call->result,
         .meaning = meaning ? meaning(call->result) : "", .text = secrets_mask_string(text),
         .stack = stack_of(call));
}

/* A watchdog polls while other threads call. Its success speaks only of calls that had returned. */
static void polled(struct nccl_call *call)
{
    struct communicator *communicator =
        call->result == NCCL_IN_PROGRESS ? NULL : communicator_find(call->communicator);
    if (!communicator || !attach())
        return;
    if (call->result == NCCL_SUCCESS) {
        uint64_t made_by = LOAD(communicator->made_by);
        if (made_by && made_by <= current.returned_before_poll)
            communicator_is_ready(communicator, call);
    } else if (!__atomic_exchange_n(&communicator->has_failed, true, __ATOMIC_RELAXED)) {
        note_error(call, communicator);
        work_give_up(communicator);
    }
    settle_later(communicator, current.returned_before_poll, call->result);
}

static void settle_children(const struct group *group, const struct nccl_call *call)
{
    for (uint32_t i = 0; i < group->count; i++) {
        struct communicator *child = group->calls[i].child;
        if (child && (!current.begun || is_failure(call->result))) {
            communicator_forget(child);
        } else if (child) {
            communicator_take_handle(child);
            STORE(child->made_by, group->number);
        }
    }
}

/* Only NCCL's own thread works on once a call has returned, and it never ends a communicator. */
static bool goes_on(const struct group *group, int result)
{
    return result == NCCL_IN_PROGRESS && group->calls[0].logged.function < NCCL_CommDestroy;
}

static void end_group(struct group *group, const struct nccl_call *call)
{
    group->number = ADD(later.returned, 1);
    settle_children(group, call);
    if (current.begun && goes_on(group, call->result)) {
        pthread_mutex_lock(&later.lock);
        group->next = later.first;
        STORE(later.first, group);
        pthread_mutex_unlock(&later.lock);
        return;
    }
    if (current.begun && is_failure(call->result)) {
        group_failed(group, NULL, is_refusal(call->result));
    } else if (current.begun) {
        group_queued(group, NULL, NULL);
        for (uint32_t i = 0; i < group->count; i++)
            if (group->calls[i].child)
                communicator_is_ready(group->calls[i].child, call);
    }
    free(group);
}

static void returned(void *data)
{
    struct nccl_call *call = data;
    if (call->function == NCCL_CommGetAsyncError) {
        polled(call);
        return;
    }
    if (!attach())
        return;
    struct group *group = current.group;
    /* A group with a failed call does nothing, and its end only repeats the error. */
    if (is_failure(call->result) && !current.refused)
        note_error(call, call->communicator ? communicator_find(call->communicator)
                         : group            ? group->calls[0].communicator
                                            : NULL);
    current.refused = current.depth && (current.refused || is_failure(call->result));
    if (current.depth || !group)
        return;
    current.group = NULL;
    end_group(group, call);
}

const struct nccl_recorder cutrace_nccl_recorder = {entered, returned};
