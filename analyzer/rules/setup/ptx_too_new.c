/* ptx-too-new: the PTX would do for the GPU, but comes from a toolkit newer than the driver. */
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/rules.h"
#include "analyzer/rules/setup/image_facts.h"
#include "common/ptx_versions.h"
#include "format/cuda_codes.h"

/* The driver compiles the PTX with the highest target that fits. */
static unsigned refused_version(const struct refusal *refusal)
{
    const struct code *best = NULL;
    for (unsigned i = 0; i < refusal->codes.count; i++) {
        const struct code *code = &refusal->codes.codes[i];
        if (code->kind == CODE_PTX && (!best || code->arch > best->arch) &&
            (!refusal->device || refusal->fits != refusal->fits_any ||
             code_fits(code, device_arch(refusal->device))))
            best = code;
    }
    return best ? best->ptx_version : 0;
}

static const char *ptx_text(struct arena *arena, unsigned version)
{
    return arena_printf(arena, "%u.%u", version / 10, version % 10);
}

static void describe_ptx(struct finding *finding, unsigned version)
{
    struct arena *arena = finding->arena;
    int needed = ptx_release(version);
    const char *ptx = ptx_text(arena, version);
    if (version)
        finding_detail(finding, "ptx_version", ptx);
    if (needed) {
        finding_note(finding, "it is PTX ISA %s, which came with CUDA %s", ptx,
                     release_text(arena, needed));
        finding_help(finding, "update the driver to one for CUDA %s or later",
                     release_text(arena, needed));
        return;
    }
    if (version > ptx_newest_for(ptx_newest_known_release()))
        finding_note(finding, "it is PTX ISA %s, which came after CUDA %s", ptx,
                     release_text(arena, ptx_newest_known_release()));
    else if (version)
        finding_note(finding, "it is PTX ISA %s", ptx);
    finding_help(finding, "update the driver to one as new as the toolkit that made the PTX");
}

static void describe_driver(struct finding *finding, int version)
{
    const char *cuda = release_text(finding->arena, version);
    unsigned limit = ptx_newest_for(version);
    finding_detail(finding, "driver_cuda_version", cuda);
    if (limit)
        finding_note(finding, "the driver is for CUDA %s, and reads PTX ISA up to %s", cuda,
                     ptx_text(finding->arena, limit));
    else
        finding_note(finding, "the driver is for CUDA %s", cuda);
    finding_help(finding, "or build it with CUDA %s or earlier", cuda);
}

static void add_too_new(struct report *report, const struct refusal *refusal)
{
    const char *source;
    struct finding *finding = report_add_for_refusal(report, FINDING_PTX_TOO_NEW, refusal, &source);
    const struct event_process *process = finding->process->event;
    finding_title(finding, "%s has PTX that is too new for the driver", source);
    describe_ptx(finding, refused_version(refusal));
    if (process && process->driver_version > 0)
        describe_driver(finding, process->driver_version);
    if (refusal->device)
        finding_help(finding,
                     "or, if the toolkit has the driver's major version, add machine "
                     "code with nvcc -gencode arch=compute_%u,code=sm_%u",
                     device_arch(refusal->device), device_arch(refusal->device));
}

void rule_ptx_too_new(struct report *report, const struct process *process)
{
    FOR_EACH (struct error, error, process->errors) {
        if (error->claimed || error->event->code != ERROR_UNSUPPORTED_PTX_VERSION)
            continue;
        struct refusal refusal;
        refusal_init(&refusal, error);
        /* A newer driver would not help code for another GPU. */
        if (refusal.fits_any || !refusal.codes.count || !refusal.device)
            add_too_new(report, &refusal);
    }
}
