/* The few requests to NVIDIA's kernel driver that tell of a fault, as its open modules define them.
 */
#ifndef CUTRACE_PRELOAD_DRIVER_KERNEL_DRIVER_H
#define CUTRACE_PRELOAD_DRIVER_KERNEL_DRIVER_H

#include <stdint.h>
#include <sys/ioctl.h>

/* Its size has changed between releases, but not these first fields. */
struct rm_allocation {
    uint32_t client, parent, object, class;
};

struct rm_control {
    uint32_t client, object, command, flags;
    void *params;
    uint32_t size, status;
};

#define RM_TYPE 'F'
#define RM_ALLOCATE 0x2b
#define RM_CONTROL _IOWR(RM_TYPE, 0x2a, struct rm_control)

#define RM_DEBUGGER_CLASS 0x83de
#define RM_READ_SM_ERRORS 0x83de030c
#define RM_READ_MMU_FAULTS 0x83de0328

struct rm_sm_errors {
    uint32_t channel, count;
    struct rm_sm_error {
        uint32_t global_status, warp_status, pc_low, global_mask, warp_mask;
        uint64_t address, pc;
        uint32_t cluster_status, cluster_mask;
    } sms[100];
    uint32_t unused;
    uint8_t has_mmu_fault;
    uint32_t mmu_fault; /* the type in bits 0 to 4, and the access in bits 16 to 19 */
    uint32_t first_sm;
};

/* Oldest first. */
struct rm_mmu_faults {
    struct rm_mmu_fault {
        uint64_t address;
        uint32_t type, access;
    } faults[4];
    uint32_t count;
};

_Static_assert(sizeof(struct rm_sm_errors) == 4824, "not the kernel driver's layout");
_Static_assert(sizeof(struct rm_mmu_faults) == 72, "not the kernel driver's layout");

#endif
