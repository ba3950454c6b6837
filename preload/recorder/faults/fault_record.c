/* Adds to a snapshot what the driver learnt of the fault. */
#include <stdlib.h>

#include "preload/fault_record_interface.h"
#include "preload/recorder/faults/sticky_error.h"
#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/memory/memory.h"
#include "preload/recorder/resources/resources.h"

static void add_address(struct addresses *addresses, uint64_t address)
{
    addresses_add(addresses, (const uint8_t *)&address, sizeof address);
}

static void describe_access(struct event_snapshot_access *access, struct addresses *addresses)
{
    if (access->has_address)
        buffers_around(access);
    add_address(addresses, access->address);
    add_address(addresses, access->buffer_below);
    add_address(addresses, access->buffer_above);
    emit_snapshot_access(access);
}

static void describe_exception(struct event_snapshot_exception *exception, int device,
                               struct addresses *addresses)
{
    exception->kernel = kernel_at(exception->pc, &exception->entry);
    image_code_want(exception->kernel, device);
    exception->stack_limit = contexts_stack_limit();
    add_address(addresses, exception->address);
    emit_snapshot_exception(exception);
}

void fault_record_describe(uint32_t snapshot, int device, struct addresses *addresses,
                           struct tensor_queries *tensors)
{
    struct fault_record *record = malloc(sizeof *record);
    if (!record)
        return;
    preload->take_fault_record(record);
    record->access.snapshot = record->exception.snapshot = snapshot;
    record->access.several = record->exception.several = record->several;
    if (record->has_access)
        describe_access(&record->access, addresses);
    if (record->has_access && record->access.has_address)
        tensors_ask(tensors, (struct bytes){(uint8_t *)&record->access.address, sizeof(uint64_t)},
                    (struct event_snapshot_tensor){.when = LOAD(page->header.launches)});
    if (record->has_exception)
        describe_exception(&record->exception, device, addresses);
    if (record->assertions)
        EMIT(snapshot_assertion, .snapshot = snapshot, .line = record->assertion,
             .count = record->assertions);
    free(record);
}
