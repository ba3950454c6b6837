/* Follows who has CUPTI, and records the program's failing calls into it. */
#include "preload/cupti_watcher_interface.h"

#include <stdio.h>
#include <string.h>

#include "preload/recorder/faults/sticky_error.h"
#include "preload/recorder/libraries/cupti.h"

static PER_PROCESS struct {
    pthread_mutex_t lock;
    bool subscribed;
    char call[64], path[PATH_MAX]; /* empty until the program has used a copy */
    uint32_t stack;
} holder;

static void before(const struct cupti_call *call)
{
    if (call->use != CUPTI_UNSUBSCRIBES)
        cupti_tracer_yield(call->name, call->function,
                           call->use == CUPTI_FINALISES && is_in_cupti(call->function));
}

static void follow_holder(const struct cupti_call *call, struct record *record)
{
    bool subscribes = call->use == CUPTI_SUBSCRIBES;
    bool takes = subscribes || (call->use == CUPTI_PROFILES && !LOAD(holder.path[0]) &&
                                !strstr(call->name, "Timestamp"));
    uint32_t stack = takes ? record_stack(record) : 0;
    pthread_mutex_lock(&holder.lock);
    if (takes && !holder.subscribed) {
        snprintf(holder.call, sizeof holder.call, "%s", call->name);
        snprintf(holder.path, sizeof holder.path, "%s", call->path);
        holder.stack = stack;
        holder.subscribed = subscribes;
        STORE(tracing.theirs_start, call->start);
        STORE(tracing.theirs_size, call->size);
    } else if (strcmp(holder.path, call->path) == 0 &&
               (call->use == CUPTI_UNSUBSCRIBES || call->use == CUPTI_FINALISES)) {
        holder.subscribed = false;
    }
    pthread_mutex_unlock(&holder.lock);
}

static void describe(const struct cupti_call *call, const struct record *record, uint32_t id)
{
    struct event_cupti_error event = {.id = id,
                                      .call = call->name,
                                      .code = record->result,
                                      .path = call->path,
                                      .stack = record->stack};
    const char *rival = cupti_rival();
    pthread_mutex_lock(&holder.lock);
    if (cupti_tracer_excludes(call->function)) {
        event.holder = HOLDER_CUTRACE;
        event.holder_path = is_in_cupti(call->function) ? call->path : cupti_tracer_path();
    } else if (holder.subscribed || (holder.path[0] && strcmp(holder.path, call->path) != 0)) {
        event.holder = HOLDER_PROGRAM;
        event.holder_name = holder.call;
        event.holder_path = holder.path;
        event.holder_stack = holder.stack;
    } else if (rival) {
        event.holder = HOLDER_TOOL;
        event.holder_name = rival;
    }
    emit_cupti_error(&event);
    pthread_mutex_unlock(&holder.lock);
}

static void after(const struct cupti_call *call, int result)
{
    struct thread_link *link = preload->link();
    if (!link->thread && !thread_attach(link))
        return;
    uint64_t stack_place = 0;
    char name[32];
    /* A retry is the same function of the same copy. */
    snprintf(name, sizeof name, "%p", call->function);
    struct record record = {.args = &stack_place,
                            .caller = call->caller,
                            .entry = CUPTI_ENTRY,
                            .result = result,
                            .name = name};
    if (result == 0) {
        follow_holder(call, &record);
        errors_note_success(&record);
        return;
    }
    record_stack(&record);
    uint32_t id = error_count_if_new(&record);
    if (id)
        describe(call, &record, id);
}

const struct cupti_watcher cutrace_cupti_watcher = {before, after};
