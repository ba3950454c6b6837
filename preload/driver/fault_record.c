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

#define ASSERTION_FORMAT "%s:%u: %s: block: [%d,%d,%d], thread: [%d,%d,%d] Assertion `%s` failed.\n"

static int (*next_ioctl)(int file, unsigned long request, ...);

static struct {
    pthread_mutex_t lock;
    struct fault_record record;
    /* Each context has a debugger object: the one that filled the record, and the one before. */
    uint32_t debugger, taken_debugger;
} heard;

static const struct rm_sm_error *first_sm_error(const struct rm_sm_errors *errors)
{
    for (uint32_t i = 0; i < errors->count && i < sizeof errors->sms / sizeof *errors->sms; i++)
        if (warp_error_of(errors->sms[i].warp_status))
            return &errors->sms[i];
    return NULL;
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
        recorder_loaded()->fault_heard();
    heard.debugger = control->object;
    if (sm && !record->exception.status)
        record->exception = (struct event_snapshot_exception){
            .status = sm->warp_status, .pc = sm->pc, .address = sm->address};
    if (errors->has_mmu_fault && !record->has_access) {
        record->access = read_access(file, *control, errors->mmu_fault);
        record->has_access = true;
    }
}

static bool gave_sm_errors(unsigned long request, const struct rm_control *control)
{
    return (uint32_t)request == RM_CONTROL && control->command == RM_READ_SM_ERRORS &&
           !control->status && control->size == sizeof(struct rm_sm_errors);
}

static bool made_debugger(unsigned long request, const struct rm_allocation *allocation)
{
    return _IOC_TYPE(request) == RM_TYPE && _IOC_NR(request) == RM_ALLOCATE &&
           _IOC_SIZE(request) >= sizeof *allocation && allocation->class == RM_DEBUGGER_CLASS;
}

static int overheard_ioctl(int file, unsigned long request, void *argument)
{
    int result = next_ioctl(file, request, argument);
    if (result != 0 || !(gave_sm_errors(request, argument) || made_debugger(request, argument)))
        return result;
    int saved = errno;
    pthread_mutex_lock(&heard.lock);
    if (gave_sm_errors(request, argument))
        note_errors(file, argument);
    else if (((const struct rm_allocation *)argument)->object == heard.taken_debugger)
        heard.taken_debugger = 0; /* a reset has given its number to a new context */
    pthread_mutex_unlock(&heard.lock);
    errno = saved;
    return result;
}

#define KEEP_TEXT(field, arguments) snprintf(field, sizeof field, "%s", va_arg(arguments, char *))

static void note_assertion(va_list arguments)
{
    struct fault_record *record = &heard.record;
    struct event_snapshot_assertion *assertion = &record->assertion;
    if (assertion->count++)
        return;
    KEEP_TEXT(record->file, arguments);
    assertion->line = va_arg(arguments, unsigned);
    KEEP_TEXT(record->function, arguments);
    uint32_t *indexes[] = {&assertion->block_x,  &assertion->block_y,  &assertion->block_z,
                           &assertion->thread_x, &assertion->thread_y, &assertion->thread_z};
    for (size_t i = 0; i < sizeof indexes / sizeof *indexes; i++)
        *indexes[i] = va_arg(arguments, unsigned);
    KEEP_TEXT(record->text, arguments);
}

/* The driver prints a device assertion's text, which no call gives. */
static int overheard_fprintf(FILE *stream, const char *format, ...)
{
    va_list arguments;
    if (strcmp(format, ASSERTION_FORMAT) == 0) {
        va_start(arguments, format);
        pthread_mutex_lock(&heard.lock);
        note_assertion(arguments);
        pthread_mutex_unlock(&heard.lock);
        va_end(arguments);
    }
    va_start(arguments, format);
    int result = vfprintf(stream, format, arguments);
    va_end(arguments);
    return result;
}

static void *rebind_import(const char *name, void *bound)
{
    if (strcmp(name, "fprintf") == 0)
        return (void *)overheard_fprintf;
    if (strcmp(name, "ioctl") != 0 || bound == (void *)overheard_ioctl)
        return bound;
    /* A reference that the loader has yet to bind points into the PLT, where no symbol starts. */
    Dl_info found;
    next_ioctl = dladdr(bound, &found) && found.dli_saddr == bound ? bound : (void *)ioctl;
    return (void *)overheard_ioctl;
}

void fault_record_listen(const struct object *driver)
{
    object_rebind(driver, rebind_import);
}

void fault_record_take(struct fault_record *taken)
{
    pthread_mutex_lock(&heard.lock);
    *taken = heard.record;
    memset(&heard.record, 0, sizeof heard.record);
    heard.taken_debugger = heard.debugger;
    heard.debugger = 0;
    pthread_mutex_unlock(&heard.lock);
}
