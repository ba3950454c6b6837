#include "analyzer/findings/gpu.h"

#include "analyzer/findings/error_links.h"

static int device_of(const struct process *process, uint32_t context_id)
{
    const struct context *context = process_context(process, context_id);
    return context ? context->event->device : -1;
}

/* -1 if the process used none, or several. */
static int only_device(const struct process *process)
{
    int device = -1;
    const GPtrArray *contexts = process_events(process, EVENT_context);
    FOR_EACH (const struct event, event, contexts) {
        if (device >= 0 && device != event->as.context.device)
            return -1;
        device = event->as.context.device;
    }
    return device;
}

static int finding_device(const struct finding *finding)
{
    const struct process *process = finding->process;
    int device = -1;
    FOR_EACH (const struct culprit, culprit, finding->culprits) {
        int other = culprit->stream ? device_of(process, culprit->stream->context) : -1;
        if (device >= 0 && other != device)
            return -1;
        device = other;
    }
    FOR_EACH (const struct snapshot, snapshot, process->snapshots)
        if (device < 0 && snapshot->time == finding->time)
            device = device_of(process, snapshot->event->context);
    FOR_EACH (const struct error_link, link, finding_error_links(finding)) {
        const struct error *error = process_error(process, link->error);
        if (device < 0 && error && error->time == finding->time)
            device = device_of(process, error->event->context);
    }
    return device >= 0 ? device : only_device(process);
}

const char *finding_gpu(const struct finding *finding)
{
    const struct event_device *device = process_device(finding->process, finding_device(finding));
    return device && device->uuid && *device->uuid ? device->uuid : NULL;
}
