/* The recorder's picture of what the program holds: device code, kernels and memory. */
#ifndef CUTRACE_PRELOAD_RECORDER_RESOURCES_RESOURCES_H
#define CUTRACE_PRELOAD_RECORDER_RESOURCES_RESOURCES_H

#include "preload/recorder/dispatch.h"

struct kernel {
    uint32_t id, image;
    char *name;
    uint64_t name_hash;
    uint64_t *layout; /* as in the kernel event */
    uint32_t param_count;
    uint32_t args_size; /* at most OP_ARGS_MAX */
    uint64_t launches;
    uint32_t located_in; /* a bit for each context in which kernel_locate() has run */

    /* Under the lock of the histories. */
    uint64_t first_launch; /* the number of the first that finished */
    uint64_t finished, last_finished;
    uint64_t *last_args, *varied;
};

/* What might be addresses in a snapshot's ops. All zeros is an empty set. */
struct addresses {
    struct address {
        uint64_t value;
        bool live;
        uint8_t freed_owners;
    } * items;
    size_t count, capacity;
};

static inline bool may_be_address(uint64_t word)
{
    return word >= 0x10000 && word < 1ULL << 57;
}

enum claim { CLAIM_LIVE, CLAIM_FREED, CLAIM_REST };

#pragma GCC visibility push(hidden)

/* images.c */
void image_loading(struct record *record);
void image_loaded(struct record *record);
void image_unloading(struct record *record);
void image_module_found(struct record *record);
void image_global_found(struct record *record);
uint32_t image_of(uint64_t module_or_library);

/* image_code.c. A snapshot names its suspects, and then has their code saved, or forgotten. */
void image_code_want(uint32_t kernel, int device);
void image_code_save(bool is_fault);

/* image_ids.c */
uint32_t image_describe(struct event_image *event, bool stays_loaded); /* 0 if there is no room */
void image_retire(uint32_t id);

/* kernels.c */
void kernel_found(struct record *record);
bool kernel_function_was_asked_for(uint64_t kernel); /* lately, by this thread */
void kernel_function_found(struct record *record);
struct kernel *kernel_for(uint64_t handle);
uint64_t kernels_generation(void); /* changes when a handle loses its meaning */
bool kernel_is_known(uint64_t handle);
uint32_t kernel_image(uint64_t handle);
struct kernel *kernel_by_id(uint32_t id);
void kernels_forget_image(uint32_t image);
void kernels_forget_functions(void);
void kernel_describe(const struct kernel *kernel);
void kernel_describe_late(const struct kernel *kernel); /* if that was put off */
void kernel_describe_history(struct kernel *kernel, uint32_t snapshot);
/* Takes the lock of the histories unless it is `held`, and keeps it for the next. */
void kernel_finished(const struct page_op *op, const uint8_t *args, bool *held);
void kernel_histories_release(bool *held);
/* Learns the function behind a library's kernel, which the driver will not tell after a fault. */
void kernel_locate(uint64_t handle);
/* The launched kernel whose code begins closest before the PC, or 0. */
uint32_t kernel_at(uint64_t pc, uint64_t *entry);
int kernel_attribute(uint64_t handle, CUfunction_attribute attribute);

/* arguments.c: lays a launch's arguments out as the kernel sees them, up to `limit` bytes. */
void arguments_pack(const struct kernel *kernel, const struct launch *launch, uint8_t *to,
                    uint32_t limit);
/* Of the set of addresses among them. 0 if there are none, or they were not recorded. */
uint64_t arguments_hash_addresses(const struct record *record);

/* buffers.c */
void buffer_allocated(struct record *record);
void buffer_freeing(struct record *record);
void buffer_freed(struct record *record);
void buffer_add_global(struct record *record, uint64_t address, uint64_t size);
void buffers_context_ended(struct record *record, const struct context *context);
uint64_t buffer_size_asked(const struct record *record);
uint64_t buffers_held(int device);
void buffers_around(struct event_snapshot_access *access); /* fills in what lies near its address */
bool buffers_describe(uint32_t snapshot, struct addresses *addresses); /* false if some were lost */

/* pointer_set.c */
void addresses_add(struct addresses *addresses, const uint8_t *bytes, size_t size);
void addresses_sort(struct addresses *addresses);
bool addresses_claim(struct addresses *addresses, uint64_t start, uint64_t size, enum claim claim);
void addresses_describe_host_memory(struct addresses *addresses, uint32_t snapshot);
void addresses_deinit(struct addresses *addresses);

/* preload/recorder/faults/exception_flags.c */
void flag_allocated(uint64_t address, uint64_t size, const struct context *context);
void flag_freeing(struct record *record);
void flags_context_ending(const struct context *context);
void flag_global_found(uint64_t address, uint32_t image);
void flag_copied(uint64_t destination, uint64_t source, uint64_t size);
bool flags_possible(void);
uint8_t flag_for_launch(uint64_t first_argument, uint32_t image);
bool flags_watched(void);
bool flags_newly_set(void);
void flags_sample(struct record *record); /* NULL at exit */

#pragma GCC visibility pop

#endif
