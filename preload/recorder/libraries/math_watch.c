/*
 * Whatever takes the failed call's place must read its inputs, or buffers like them. So the output
 * is noted if it is copied or given to a kernel before any such work, and again if such work then
 * fills it. Work that cannot be looked into may be anything.
 */
#include "preload/recorder/libraries/math_watch.h"

#include <string.h>

#include "preload/recorder/resources/resources.h"

#define OPS_WATCHED 256

static __thread struct watch {
    struct math_operands operands;
    uint32_t error, ops;
    uint64_t launches; /* the process's count, if no other thread has launched */
    bool was_used;
    bool may_be_computed;
} watch;

static void stop(bool may_be_filled)
{
    if (may_be_filled && watch.was_used)
        EMIT(math_output_filled, .error = watch.error);
    thread_current()->watches_output = false;
}

void math_watch_failure(uint32_t error, bool is_new, const struct math_operands *operands)
{
    struct thread *thread = thread_current();
    /* Another try for the same output is judged in place of this one. */
    if (thread->watches_output)
        stop(error != watch.error && operands->output == watch.operands.output);
    watch = (struct watch){*operands, error, .launches = LOAD(page->header.launches)};
    thread->watches_output = is_new && operands->output && operands->input_count;
}

static bool is_input(uint64_t address)
{
    for (unsigned i = 0; i < watch.operands.input_count; i++)
        if (address == watch.operands.inputs[i] && address != watch.operands.output)
            return true;
    return false;
}

static void output_given(struct record *record)
{
    if (watch.may_be_computed) {
        stop(true);
    } else if (!watch.was_used) {
        watch.was_used = true;
        EMIT(math_output, .error = watch.error, .argument = watch.operands.output_name,
             .kernel = record->kernel ? record->kernel->id : 0, .stack = record_stack(record));
    }
}

static void kernel_launched(struct record *record)
{
    const struct kernel *kernel = record->kernel;
    unsigned addresses = 0;
    bool has_output = false;
    for (uint32_t i = 0; i < kernel->param_count; i++) {
        uint64_t start = kernel->layout[i] >> 32, end = start + (uint32_t)kernel->layout[i], word;
        for (uint64_t at = start; at + sizeof word <= end; at += sizeof word) {
            memcpy(&word, record->op_args + at, sizeof word);
            addresses += may_be_address(word);
            has_output |= word == watch.operands.output;
            watch.may_be_computed |= is_input(word);
        }
    }
    /* It may have been given copies of the inputs, of another type. */
    watch.may_be_computed |= addresses > (watch.operands.input_count > 1 ? 2U : 1U);
    if (has_output)
        output_given(record);
}

static void copied(struct record *record)
{
    uint64_t source = record->op.copy.source, destination = record->op.copy.destination;
    /* The result may be computed on the host. A fill only clears the buffer for its next use. */
    if (!destination || is_input(source) || destination == watch.operands.output)
        stop(source || !destination);
    else if (source == watch.operands.output)
        output_given(record);
}

static bool has_all_arguments(const struct record *record)
{
    const struct kernel *kernel = record->kernel;
    return kernel && kernel->args_size < OP_ARGS_MAX && (!kernel->args_size || record->op_args);
}

COLD void math_watch_call(struct record *record)
{
    enum api_role role = record->api->role;
    bool launches = api_role_launches(role) || role == ROLE_GRAPH_LAUNCH;
    watch.launches += launches && !record->captured;
    if (role == ROLE_FREE && record->args[0] == watch.operands.output)
        stop(false);
    else if (role == ROLE_UNKNOWN_WORK || watch.launches != LOAD(page->header.launches) ||
             (launches && !has_all_arguments(record)))
        stop(true);
    else if (launches)
        kernel_launched(record);
    else if (role == ROLE_COPY)
        copied(record);
    if ((launches || role == ROLE_COPY) && ++watch.ops == OPS_WATCHED)
        stop(false);
}
