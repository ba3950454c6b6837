/* Between the hooks on PyTorch's allocator and the part of the recorder that follows its blocks. */
#ifndef CUTRACE_PRELOAD_TENSOR_RECORDER_INTERFACE_H
#define CUTRACE_PRELOAD_TENSOR_RECORDER_INTERFACE_H

#include "preload/recorder_interface.h"

struct block_report {
    uint64_t address;
    int64_t size;      /* negative as it is taken back */
    uint64_t reserved; /* all that the allocator has from the driver */
    unsigned device;
    void *caller;
};

/* The allocator's lock for that GPU is held during each of these. */
struct tensor_recorder {
    /* Leaves errno alone and calls nothing that blocks. If false, `note_slowly` must follow. */
    bool (*note)(uint64_t address, int64_t size, uint64_t reserved, unsigned device);
    void (*note_slowly)(void *block_report);
    void (*ran_out)(void *block_report);
};

#define TENSOR_RECORDER "cutrace_tensor_recorder"
extern EXPORTED const struct tensor_recorder cutrace_tensor_recorder;

#endif
