/* Who holds each GPU's memory: the driver's allocations by site, and PyTorch's tensors. */
#ifndef CUTRACE_PRELOAD_RECORDER_MEMORY_MEMORY_H
#define CUTRACE_PRELOAD_RECORDER_MEMORY_MEMORY_H

#include "preload/recorder/dispatch.h"

#define MEMORY_DEVICES 64
/* Smaller tensors are many and hold little, so less is spent on each. */
#define LARGE_TENSOR (1 << 20)

/* A tensor was made, or dropped if `size` is negative, after so many launches. */
struct tensor_change {
    uint64_t address;
    int64_t size;
    uint64_t launches : 43, site : 21;
};

/* The addresses whose tensors a snapshot is to list. All zeros is an empty list. */
struct tensor_queries {
    struct tensor_query *items;
    size_t count;
};

struct usage_count {
    uint64_t changes; /* allocations and releases of any kind */
    uint64_t tensors_made;
};

#pragma GCC visibility push(hidden)

/* usage.c. Its lock guards this whole folder, except what only the allocator's hook touches. */
void memory_lock(void);
void memory_unlock(void);
void usage_prefetch(int device, uint32_t site);
void usage_add(int device, uint32_t site, uint64_t size);
void usage_remove(int device, uint32_t site, uint64_t size);
/* Fills in what it knows of `device`. The rows are to free(). */
void usage_read(struct event_memory_usage *usage);
struct usage_count usage_count(int device);
void usage_describe_samples(int device, bool all); /* or else the new ones */

/* tensor_log.c, under the lock. Applies what the hook has logged; gives the bytes reserved. */
uint64_t tensor_log_apply(int device);

/* tensor_table.c, under the lock. */
void tensors_prefetch(int device, const struct tensor_change *change);
void tensors_apply(int device, const struct tensor_change *change);
/* These take it. `when` counts the launches before the op, or before its graph was instantiated. */
void tensors_ask(struct tensor_queries *queries, struct bytes words,
                 struct event_snapshot_tensor about);
void tensors_describe(uint32_t snapshot, struct tensor_queries *queries); /* empties the list */

/* shortage.c */
void shortage_in_driver(const struct record *record, uint32_t error, bool is_new);
void shortage_in_torch(void *block_report);
void shortage_describe_last(void);

#pragma GCC visibility pop

#endif
