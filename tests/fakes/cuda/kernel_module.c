/*
 * The kernel driver's record of a fault, and the driver's reading of it through ioctl.
 * FAKE_CUDA_FAULT_RECORD imitates the systems that give less of it.
 */
#include "tests/fakes/cuda/driver.h"

#include <stdlib.h>
#include <string.h>

#include "preload/driver/kernel_driver.h"

#define NOT_SUPPORTED 0x56
#define SM_COUNT 132
#define FAULTING_SM 117
#define NO_PAGE 2

typedef int ioctl_function(int file, unsigned long request, ...);

static struct gpu_fault latest;

static bool system_is(const char *kind)
{
    const char *setting = getenv("FAKE_CUDA_FAULT_RECORD");
    return setting && strcmp(setting, kind) == 0;
}

static void read_sm_errors(struct rm_sm_errors *errors)
{
    if (latest.stopped && FAULTING_SM - errors->first_sm < errors->count)
        errors->sms[FAULTING_SM - errors->first_sm] =
            (struct rm_sm_error){.global_status = 0x20,
                                 .warp_status = latest.warp_status,
                                 .address = latest.address,
                                 .pc = latest.pc};
    errors->has_mmu_fault = latest.unmapped;
    errors->mmu_fault = latest.access << 16 | NO_PAGE;
}

static void read_mmu_faults(struct rm_mmu_faults *answer)
{
    answer->count = latest.unmapped;
    answer->faults[0] = (struct rm_mmu_fault){latest.address & ~0xfffULL, NO_PAGE, latest.access};
}

EXPORTED int fake_kernel_ioctl(int file, unsigned long request, void *argument)
{
    (void)file;
    struct rm_control *control = argument;
    if (request != RM_CONTROL)
        return 0;
    if (control->command == RM_READ_SM_ERRORS)
        read_sm_errors(control->params);
    else if (control->command == RM_READ_MMU_FAULTS && !system_is("no-address"))
        read_mmu_faults(control->params);
    else
        control->status = NOT_SUPPORTED;
    return 0;
}

/*
 * A tracer must find a reference to ioctl, and that must lead to the kernel above. An indirect
 * function's resolver is the one piece of code that runs after the loader binds the reference and
 * before anybody else can look at it.
 */
static ioctl_function *volatile bound_ioctl = ioctl;

__attribute__((no_sanitize("address", "thread", "undefined"),
               used)) static void (*rebind(void))(void)
{
    bound_ioctl = (ioctl_function *)(void *)fake_kernel_ioctl;
    return NULL;
}

static void at_relocation(void) __attribute__((ifunc("rebind")));
__attribute__((used)) static void (*const resolved_at_relocation)(void) = at_relocation;

static uint32_t debugger_of(CUcontext context)
{
    return 0x5c000000 + (uint32_t)context->device;
}

void debugger_create(CUcontext context)
{
    struct rm_allocation allocation = {.object = debugger_of(context), .class = RM_DEBUGGER_CLASS};
    if (!system_is("none"))
        bound_ioctl(-1, _IOWR(RM_TYPE, RM_ALLOCATE, allocation), &allocation);
}

void debugger_read(CUcontext context, struct gpu_fault fault)
{
    static struct rm_sm_errors errors;
    latest = fault;
    for (uint32_t first = 0; first < SM_COUNT && !system_is("none"); first += errors.count) {
        uint32_t left = SM_COUNT - first;
        errors = (struct rm_sm_errors){.count = left < COUNT(errors.sms) ? left : COUNT(errors.sms),
                                       .first_sm = first};
        struct rm_control control = {.object = debugger_of(context),
                                     .command = RM_READ_SM_ERRORS,
                                     .params = &errors,
                                     .size = sizeof errors + 8 * system_is("other-layout")};
        bound_ioctl(-1, RM_CONTROL, &control);
    }
}
