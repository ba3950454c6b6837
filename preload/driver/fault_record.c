/*
 * Overhears what the driver learns of a fault. Before any call returns the error, the driver asks
 * the kernel for each SM's error state, and clears it soon after. We copy the answer, and add one
 * read-only question, for the address. A refusal or another layout leaves the record empty.
 */
#include "preload/driver/fault_record.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "preload/driver/kernel_driver.h"
#include "preload/preload.h"

static int (*next_ioctl)(int file, unsigned long request, ...);
static int (*next_vfprintf)(FILE *stream, const char *format, va_list arguments);

static struct {
    pthread_mutex_t lock;
    struct fault_record record;
    size_t line_length; /* of the line that is being printed, in `record.assertion` */
    /* Each context has a debugger object: the one that filled the record, and the one before. */
    uint32_t debugger, taken_debugger;
} heard;

/* A trap stops its SM with no error in any warp. */
static const struct rm_sm_error *first_sm_error(const struct rm_sm_errors *errors)
{
    const struct rm_sm_error *stopped = NULL;
    for (uint32_t i = 0; i < errors->count && i < sizeof errors->sms / sizeof *errors->sms; i++) {
        if (warp_error_of(errors->sms[i].warp_status))
            return &errors->sms[i];
        if (errors->sms[i].global_status && !errors->has_mmu_fault)
            stopped = &errors->sms[i];
    }
    return stopped;
}

static struct event_snapshot_access read_access(int file, struct rm_control control, uint32_t fault)
{
    struct rm_mmu_faults answer = {0};
    control = (struct rm_control){control.client, control.object, RM_READ_MMU_FAULTS,
                                  .params = &answer, .size = sizeof answer};
    if (next_ioctl(file, RM_CONTROL, &control) != 0 || control.status || !answer.count)
        return (struct event_snapshot_access){.type = fault & 0x1f, .access = fault >> 16 & 0xf};
    return (struct event_snapshot_access){.type = answer.faults[0].type,
                                          .access = answer.faults[0].access,
                                          .has_address = true,
                                          .address = answer.faults[0].address};
}

/* A GPU with over 100 SMs is read in several calls. */
static void note_errors(int file, const struct rm_control *control)
{
    const struct rm_sm_errors *errors = control->params;
    const struct rm_sm_error *sm = first_sm_error(errors);
    struct fault_record *record = &heard.record;
    if ((!sm && !errors->has_mmu_fault) || control->object == heard.taken_debugger)
        return;
    if (heard.debugger && heard.debugger != control->object) {
        record->several = true;
        return;
    }
    if (!heard.debugger && recorder_loaded())
        recorder_loaded()->fault_heard(true);
    heard.debugger = control->object;
    record->has_exception |= sm != NULL;
    if (sm && !record->exception.status)
        record->exception = (struct event_snapshot_exception){
            .status = sm->warp_status, .pc = sm->pc, .address = sm->address};
    if (errors->has_mmu_fault && !record->has_access) {
        record->access = read_access(file, *control, errors->mmu_fault);
        record->has_access = true;
    }
}

static bool asked_for_sm_errors(unsigned long request, const struct rm_control *control)
{
    return (uint32_t)request == RM_CONTROL && control->command == RM_READ_SM_ERRORS;
}

static bool is_readable(const struct rm_control *control)
{
    return !control->status && control->size == sizeof(struct rm_sm_errors);
}

static bool made_debugger(unsigned long request, const struct rm_allocation *allocation)
{
    return _IOC_TYPE(request) == RM_TYPE && _IOC_NR(request) == RM_ALLOCATE &&
           _IOC_SIZE(request) >= sizeof *allocation && allocation->class == RM_DEBUGGER_CLASS;
}

static void note_debugger(const struct rm_allocation *allocation)
{
    __atomic_store_n(&preload.hears_faults, true, __ATOMIC_RELAXED);
    if (allocation->object == heard.taken_debugger)
        heard.taken_debugger = 0; /* a reset has given its number to a new context */
}

static int overheard_ioctl(int file, unsigned long request, void *argument)
{
    int result = next_ioctl(file, request, argument);
    bool asked = asked_for_sm_errors(request, argument);
    if (!asked && (result != 0 || !made_debugger(request, argument)))
        return result;
    int saved = errno;
    pthread_mutex_lock(&heard.lock);
    if (!asked)
        note_debugger(argument);
    else if (result == 0 && is_readable(argument))
        note_errors(file, argument);
    pthread_mutex_unlock(&heard.lock);
    if (asked && recorder_loaded())
        recorder_loaded()->fault_heard(false);
    errno = saved;
    return result;
}

/* The driver prints an assertion's line in pieces, and this is the format of one. */
static void note_printed(const char *format, va_list arguments)
{
    struct fault_record *record = &heard.record;
    bool is_assertion = strstr(format, "] Assertion `");
    if (!record->assertions) {
        char *end = record->assertion + heard.line_length;
        vsnprintf(end, sizeof record->assertion - heard.line_length, format, arguments);
        heard.line_length = strchr(end, '\n') ? 0 : strlen(record->assertion);
    }
    record->assertions += is_assertion;
}

/* No call gives the text of a device assertion. */
static int overheard_vfprintf(FILE *stream, const char *format, va_list arguments)
{
    if (stream == stderr) {
        va_list copy;
        va_copy(copy, arguments);
        pthread_mutex_lock(&heard.lock);
        bool had_assertion = heard.record.assertions;
        note_printed(format, copy);
        bool is_first = heard.record.assertions && !had_assertion;
        pthread_mutex_unlock(&heard.lock);
        va_end(copy);
        /* For an assertion the driver asks the kernel nothing, so this is the only word of it. */
        if (is_first && recorder_loaded())
            recorder_loaded()->fault_heard(true);
    }
    return next_vfprintf(stream, format, arguments);
}

/* A reference that the loader has yet to bind points into the driver's PLT, between its symbols. */
static void *target_of(void *bound, void *in_libc)
{
    Dl_info place, ours;
    dladdr((void *)target_of, &ours);
    return dladdr(bound, &place) && (place.dli_saddr == bound || place.dli_fbase == ours.dli_fbase)
               ? bound
               : in_libc;
}

/* On aarch64 a pointer to a function comes with a slot in the PLT too, which nothing calls. */
static bool has_met_ioctl;

static void *rebind_import(const char *name, void *bound)
{
    if (strcmp(name, "vfprintf") == 0 && bound != (void *)overheard_vfprintf) {
        next_vfprintf = target_of(bound, (void *)vfprintf);
        return (void *)overheard_vfprintf;
    }
    if (strcmp(name, "ioctl") == 0 && bound != (void *)overheard_ioctl) {
        if (!has_met_ioctl)
            next_ioctl = target_of(bound, (void *)ioctl);
        has_met_ioctl = true;
        return (void *)overheard_ioctl;
    }
    return bound;
}

void fault_record_listen(const struct object *driver)
{
    has_met_ioctl = false;
    object_rebind(driver, rebind_import);
}

void fault_record_take(struct fault_record *taken)
{
    pthread_mutex_lock(&heard.lock);
    *taken = heard.record;
    memset(&heard.record, 0, sizeof heard.record);
    heard.taken_debugger = heard.debugger;
    heard.debugger = 0;
    heard.line_length = 0;
    pthread_mutex_unlock(&heard.lock);
}
