#include "analyzer/rules/setup/image_facts.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/model/frames.h"
#include "analyzer/model/process_index.h"
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/survival.h"
#include "common/text.h"

bool codes_fit(const struct image_codes *codes, const struct event_device *device)
{
    for (unsigned i = 0; i < codes->count; i++)
        if (code_fits(&codes->codes[i], device_arch(device)))
            return true;
    return false;
}

void refusal_init(struct refusal *refusal, struct error *error)
{
    const struct process *process = error->process;
    const struct event_kernel *kernel = process_kernel(process, error->event->kernel);
    *refusal =
        (struct refusal){.error = error, .image = process_image(process, error->event->image)};
    if (!refusal->image && kernel)
        refusal->image = process_image(process, kernel->image);
    if (refusal->image)
        image_codes_parse(refusal->image->event->code, &refusal->codes);
    FOR_EACH (const struct event_device, device, process->devices) {
        if (error->event->device >= 0 && error->event->device != device->ordinal)
            continue;
        bool fits = codes_fit(&refusal->codes, device);
        refusal->fits_any |= fits;
        if (!refusal->device || (refusal->fits && !fits)) {
            refusal->device = device;
            refusal->fits = fits;
        }
    }
}

/* Names the function that called the driver, or gives NULL if it stands for no one loader. */
static char *describe_loader(const struct stack *stack)
{
    if (!stack || !stack->count)
        return NULL;
    /* The runtime loads everybody's code from one function. */
    g_autofree char *runtime_call = stack_runtime_call(stack);
    if (runtime_call || stack_is_runtimes_own(stack))
        return NULL;
    const void *object = stack->addresses[0].object;
    const GPtrArray *frames = symbols_resolve(stack->symbols, stack->addresses);
    const struct frame *frame = frames->pdata[frames->len - 1];
    if (*frame->symbol)
        return g_strdup_printf("%p %s", object, frame->symbol);
    /* A nameless function is known by where it returns to. */
    return stack->count > 1 ? g_strdup_printf("%p %" PRIx64, object, stack->addresses[1].value)
                            : NULL;
}

/* For each loader, the last image that the driver took from it. */
static GHashTable *index_last_loads(const struct process *process)
{
    struct arena *arena = process->trace->arena;
    GHashTable *loads = arena_table(arena, g_str_hash, g_str_equal);
    FOR_EACH (struct image, image, process->images) {
        char *loader = image->event->result
                           ? NULL
                           : describe_loader(process_stack(process, image->event->stack));
        if (loader)
            g_hash_table_insert(loads, arena_adopt(arena, loader, g_free), image);
    }
    return loads;
}

static bool loaded_another(const struct error *error)
{
    const struct process *process = error->process;
    enum api_role role = call_role(error->event->call);
    /* Another kernel does not make up for a launch, even from the same place. */
    bool launch = error_stopped_launch(error);
    FOR_EACH (const struct event_retry, retry, error->retries)
        if (retry->count >= error->count && (retry->same_kernel || (retry->same_stack && !launch)))
            return true;
    if ((role != ROLE_LOAD_FILE && role != ROLE_LOAD_DATA) ||
        error_may_have_failed_command(process, error->event->id) ||
        (error->count > 1 && !error_was_retried(error, false)))
        return false;
    g_autofree char *loader = describe_loader(process_stack(process, error->event->stack));
    const struct image *last =
        loader ? g_hash_table_lookup(process_index(process, index_last_loads), loader) : NULL;
    /* The load itself shows nothing: a program may check all its images at the end. */
    return last && last->time > error->time &&
           (process->launches > error->event->launches ||
            !process_may_have_failed_command(process));
}

/* The file that holds the image, or NULL for one that was made or read into memory. */
static const char *holder_of(const struct image *image)
{
    if (image && *image->event->path)
        return image->event->path;
    return image && image->address.object ? image->address.object->path : NULL;
}

static char *describe_source(const struct image *image, const struct event_device *device)
{
    return g_strdup_printf("%u %u %s", image->event->stack, device_arch(device), holder_of(image));
}

/* The places and files from which code came that fits a GPU. */
static GHashTable *index_good_sources(const struct process *process)
{
    struct arena *arena = process->trace->arena;
    GHashTable *sources = arena_table(arena, g_str_hash, g_str_equal);
    FOR_EACH (const struct image, image, process->images) {
        struct image_codes codes = {0};
        if (!image->event->result && holder_of(image))
            image_codes_parse(image->event->code, &codes);
        FOR_EACH (const struct event_device, device, process->devices)
            if (codes_fit(&codes, device))
                g_hash_table_add(sources,
                                 arena_adopt(arena, describe_source(image, device), g_free));
    }
    return sources;
}

bool refusal_site_got_others(const struct refusal *refusal)
{
    const struct process *process = refusal->error->process;
    const struct image *refused = refusal->image;
    if (!holder_of(refused) || !refusal->device)
        return false;
    struct arena *arena = process->trace->arena;
    const char *site = describe_site(arena, process_stack(process, refusal->error->event->stack));
    if (!site ||
        g_strcmp0(site, describe_site(arena, process_stack(process, refused->event->stack))) != 0)
        return false;
    g_autofree char *key = describe_source(refused, refusal->device);
    return g_hash_table_contains(process_index(process, index_good_sources), key);
}

/* Libraries look up every kernel they have and skip the refused, so no success follows the last. */
static bool is_skipped_by_caller(const struct refusal *refusal)
{
    const struct error *error = refusal->error;
    if (error_stopped_launch(error))
        return false;
    return error_is_tolerated(error) ||
           (!refusal->fits && !error_may_have_failed_command(error->process, error->event->id) &&
            refusal_site_got_others(refusal) &&
            (error->process->launches > error->event->launches || error_was_passed(error)));
}

static const char *loader_of(const struct refusal *refusal)
{
    uint32_t id = refusal->image ? refusal->image->event->stack : 0;
    const struct stack *stack =
        process_stack(refusal->error->process, id ? id : refusal->error->event->stack);
    g_autoptr(GPtrArray) frames = stack_frames(stack, NULL);
    FOR_EACH (const struct frame, frame, frames)
        if (*frame->object)
            return frame->object;
    return NULL;
}

struct finding *report_add_for_refusal(struct report *report, enum finding_kind kind,
                                       const struct refusal *refusal, const char **source)
{
    struct finding *finding = report_add_for_error(report, kind, refusal->error);
    const char *holder = holder_of(refusal->image), *file = holder ? holder : loader_of(refusal);
    finding->first_seen.subject =
        arena_printf(report->arena, "%s returned %d", finding->first_seen.subject, finding->code);
    *source = holder ? file_name(file)
              : file ? arena_printf(report->arena, "an image loaded by %s", file_name(file))
                     : "an image";
    finding_identify(finding, "%s %u", *source, refusal->device ? device_arch(refusal->device) : 0);
    if (file) {
        finding_detail(finding, "file", file);
        if (file_name(file) != file)
            finding_note(finding, "%s %s", holder ? "the file is" : "it was passed from memory by",
                         file);
    }
    if (refusal->codes.count)
        finding_detail(finding, "code", refusal->image->event->code);
    if (refusal->device)
        finding_detail(finding, "gpu",
                       arena_printf(report->arena, "sm_%u", device_arch(refusal->device)));
    if (loaded_another(refusal->error)) {
        finding->severity = SEVERITY_WARNING;
        finding_note(finding, "the program then loaded another image");
    } else if (is_skipped_by_caller(refusal)) {
        finding->severity = SEVERITY_WARNING;
        finding_note(finding, "the caller tries many kernels, and skips those that are refused");
    }
    /* The file's other kernels may well run. */
    if (finding->severity == SEVERITY_WARNING && holder && finding->kernel)
        *source = arena_printf(report->arena, "a kernel of %s", *source);
    return finding;
}

void finding_help_rebuild(struct finding *finding, const struct event_device *device)
{
    if (!device) {
        finding_help(finding, "rebuild it on this machine with nvcc -arch=native");
        return;
    }
    if (process_has_object(finding->process, "libtorch"))
        finding_help(finding,
                     "if it is PyTorch or an extension, install a build for this GPU or "
                     "rebuild it with TORCH_CUDA_ARCH_LIST=\"%d.%d\"",
                     device->major, device->minor);
    finding_help(finding, "rebuild it with nvcc -gencode arch=compute_%u,code=sm_%u",
                 device_arch(device), device_arch(device));
}
