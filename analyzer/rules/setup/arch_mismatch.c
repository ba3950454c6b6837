/* arch-mismatch: an image holds no code for the GPU. */
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/rules.h"
#include "analyzer/rules/setup/image_facts.h"
#include "format/cuda_codes.h"

/* PTX for the wrong GPU, for one, gives the same code as PTX with a syntax error. */
static bool may_mean_mismatch(int code)
{
    return code == ERROR_INVALID_PTX || code == ERROR_INVALID_IMAGE ||
           code == ERROR_INVALID_SOURCE || code == ERROR_UNSUPPORTED_PTX_VERSION;
}

static void note_codes(struct finding *finding, const struct image_codes *codes)
{
    static const char *const prefixes[] = {
        [CODE_CUBIN] = "sm", [CODE_PTX] = "PTX for compute", [CODE_LTO] = "lto"};
    GString *list = g_string_new(NULL);
    bool specific = false;
    for (unsigned i = 0; i < codes->count; i++) {
        const struct code *code = &codes->codes[i];
        g_string_append_printf(list, "%s%s_%u%.1s", i ? ", " : "", prefixes[code->kind], code->arch,
                               &code->suffix);
        specific |= code->suffix == 'a';
    }
    finding_note(finding, "it holds %s", arena_string(finding->arena, list));
    if (specific)
        finding_note(finding, "code for an 'a' target runs only on exactly that architecture");
}

static void suggest_other_gpu(struct finding *finding, const struct refusal *refusal)
{
    FOR_EACH (const struct event_device, device, finding->process->devices) {
        if (codes_fit(&refusal->codes, device)) {
            finding_help(finding, "it fits %s; select that with CUDA_VISIBLE_DEVICES=%s",
                         describe_device(finding->arena, device), device->uuid);
            return;
        }
    }
}

static void add_mismatch(struct report *report, const struct refusal *refusal)
{
    const char *source;
    struct finding *finding =
        report_add_for_refusal(report, FINDING_ARCH_MISMATCH, refusal, &source);
    finding_title(finding, "%s has no code that runs on %s", source,
                  refusal->device ? describe_device(report->arena, refusal->device) : "the GPU");
    if (refusal->codes.count)
        note_codes(finding, &refusal->codes);
    else
        finding_note(finding, "the code that it holds could not be read");
    if (refusal->fits) {
        finding->certainty = CERTAINTY_LIKELY;
        finding_note(finding, "some of that is for this GPU, but the driver found none to use");
        finding_note_driver_log(finding, refusal->error);
    } else {
        suggest_other_gpu(finding, refusal);
    }
    if (refusal->fits &&
        g_strcmp0(process_variable(finding->process, "CUDA_FORCE_PTX_JIT"), "1") == 0)
        finding_help(finding,
                     "unset CUDA_FORCE_PTX_JIT, which makes the driver ignore machine code");
    else if (finding->severity == SEVERITY_WARNING && refusal_site_got_others(refusal))
        finding_help(finding, "the file has other code for this GPU, so this is probably harmless");
    else
        finding_help_rebuild(finding, refusal->device);
}

void rule_arch_mismatch(struct report *report, const struct process *process)
{
    FOR_EACH (struct error, error, process->errors) {
        bool says_so = error->event->code == ERROR_NO_BINARY_FOR_GPU;
        if (error->claimed || !(says_so || may_mean_mismatch(error->event->code)))
            continue;
        struct refusal refusal;
        refusal_init(&refusal, error);
        if (says_so || (refusal.codes.count && refusal.device && !refusal.fits_any))
            add_mismatch(report, &refusal);
    }
}
