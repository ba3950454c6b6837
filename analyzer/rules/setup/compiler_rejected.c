/*
 * A run-time compiler refused its input: compiler-rejected, or library-shadowed if a newer copy
 * would have taken it, or library-missing for NVRTC's builtins.
 */
#include <string.h>

#include "analyzer/libraries/libraries.h"
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/rules.h"
#include "analyzer/rules/setup/compiler_rejected.h"
#include "analyzer/rules/setup/library_advice.h"
#include "analyzer/rules/setup/library_errors.h"
#include "analyzer/rules/survival.h"
#include "common/ptx_versions.h"
#include "common/text.h"
#include "format/cuda_codes.h"

enum { NVRTC_NO_BUILTINS = 7, NVVM_IR_VERSION_MISMATCH = 3, OPTIONS_SHOWN = 200 };

static const struct compiler {
    const char *family;
    int bad_option, cancelled;
} compilers[] = {
    [LIBRARY_NVVM] = {"nvvm", 7, 10},
    [LIBRARY_NVRTC] = {"nvrtc", 5, 16},
    [LIBRARY_JITLINK] = {"nvJitLink", 1, 0},
};

/* The oldest and newest architecture, from each CUDA release that changed them. */
static const struct range {
    int release;
    unsigned oldest, newest;
} ranges[] = {
    {9000, 30, 70},   {9010, 30, 72},   {10000, 30, 75},  {11000, 35, 80},
    {11010, 35, 86},  {11040, 35, 87},  {11080, 35, 90},  {12000, 50, 90},
    {12080, 50, 120}, {12090, 50, 121}, {13000, 75, 121},
};

struct rejection {
    const struct library_error *failure;
    const struct event_tool_error *event;
    const struct library_choice *choice; /* may be NULL */
    const char *name;                    /* "NVRTC 13.0" */
    const char *option;                  /* the one refused, or NULL */
    const char *arch_at;                 /* its number, if it names an architecture */
    unsigned arch;
    struct range range; /* zeros if unknown */
};

static struct range range_of(int release)
{
    struct range found = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(ranges); i++)
        if (ranges[i].release <= release && release < 14000)
            found = ranges[i];
    return found;
}

static int release_of(const struct library_copy *copy)
{
    char *end;
    int64_t major = g_ascii_strtoll(copy->version, &end, 10);
    int64_t minor = *end == '.' ? g_ascii_strtoll(end + 1, NULL, 10) : 0;
    return major < 100 && minor < 100 ? (int)(major * 1000 + minor * 10) : 0;
}

static GPtrArray *options_of(struct arena *arena, const struct event_tool_error *event)
{
    GPtrArray *options = arena_list(arena);
    for (size_t at = 0, length; at < event->options.count; at += length + 1) {
        const char *word = (const char *)event->options.data + at;
        length = strnlen(word, event->options.count - at);
        g_ptr_array_add(options, (void *)arena_printf(arena, "%.*s", (int)length, word));
    }
    return options;
}

static const char *arch_in(const char *option)
{
    static const char *const starts[] = {"-arch", "--gpu-architecture", "sm_", "compute_"};
    const char *last = strrchr(option, '_');
    return HAS_ANY_PREFIX(option, starts) && last && g_ascii_isdigit(last[1]) ? last + 1 : NULL;
}

static bool log_names(const char *log, const char *option)
{
    size_t length = strlen(option);
    for (const char *at = log; length && (at = strstr(at, option)); at++)
        if ((at == log || strchr(" '\"", at[-1])) && strchr(" '\"\n", at[length]))
            return true;
    return false;
}

static void find_option(struct rejection *rejection, const GPtrArray *options)
{
    static const char *const bad_arch[] = {"value for --gpu-architecture",
                                           "unsupported architecture", "unrecognized architecture"};
    const struct event_tool_error *event = rejection->event;
    bool is_arch = HAS_ANY_PART(event->log, bad_arch);
    if (!is_arch && event->code != compilers[event->tool].bad_option)
        return;
    FOR_EACH (const char, option, options)
        if (is_arch ? arch_in(option) != NULL : !rejection->option && log_names(event->log, option))
            rejection->option = option;
    rejection->arch_at = rejection->option ? arch_in(rejection->option) : NULL;
    if (rejection->arch_at)
        rejection->arch = (unsigned)g_ascii_strtoull(rejection->arch_at, NULL, 10);
}

static void rejection_init(struct rejection *rejection, struct arena *arena,
                           const struct library_error *failure)
{
    const struct event_tool_error *event = failure->event;
    *rejection = (struct rejection){
        .failure = failure,
        .event = event,
        .choice = libraries_choice(failure->process, compilers[event->tool].family, event->path),
        .name = library_kind_name(event->tool),
        .range = range_of(event->release),
    };
    if (event->release)
        rejection->name =
            arena_printf(arena, "%s %s", rejection->name, release_text(arena, event->release));
    if (event->archs.count) {
        rejection->range.oldest = (unsigned)event->archs.data[0];
        rejection->range.newest = (unsigned)event->archs.data[event->archs.count - 1];
    }
    find_option(rejection, options_of(arena, event));
}

static bool answers_to(const struct library_copy *copy, const char *name)
{
    return strchr(name, '/') ||
           g_ptr_array_find_with_equal_func(copy->names, name, g_str_equal, NULL);
}

/* A newer copy that the program could have got, and that would have taken the input. */
static const struct library_copy *better_copy(const struct rejection *rejection)
{
    const struct event_tool_error *event = rejection->event;
    bool arch_too_new = rejection->range.newest && rejection->arch > rejection->range.newest;
    bool ir_too_new = event->tool == LIBRARY_NVVM && event->code == NVVM_IR_VERSION_MISMATCH &&
                      event->release && event->release < 12000;
    if (!rejection->choice || !(arch_too_new || ir_too_new))
        return NULL;
    FOR_EACH (const struct library_copy, copy, rejection->choice->others) {
        struct range range = range_of(release_of(copy));
        if (!copy->stub && answers_to(copy, rejection->choice->name) &&
            (arch_too_new ? range.oldest <= rejection->arch && rejection->arch <= range.newest
                          : range.release >= 12000))
            return copy;
    }
    return NULL;
}

static void note_library(struct finding *finding, const struct rejection *rejection)
{
    finding_note(finding, "the library is %s", rejection->event->file);
    finding_detail(finding, "path", rejection->event->file);
    if (rejection->event->release)
        finding_detail(finding, "version", release_text(finding->arena, rejection->event->release));
}

/* NVVM makes only PTX, and so did NVRTC before 11.1. */
static bool makes_only_ptx(const struct event_tool_error *event)
{
    return event->tool == LIBRARY_NVVM ||
           (event->tool == LIBRARY_NVRTC && event->release && event->release < 11010);
}

/* The newest that the compiler lists and that is not above `arch`; `arch` if there is none. */
static unsigned listed_arch(const struct event_tool_error *event, unsigned arch)
{
    for (uint32_t i = event->archs.count; i > 0; i--)
        if (event->archs.data[i - 1] <= arch)
            return (unsigned)event->archs.data[i - 1];
    return arch;
}

/* CUDA 13 renamed one. */
static unsigned current_arch(const struct rejection *rejection)
{
    return rejection->arch == 101 && rejection->event->release >= 13000 ? 110 : rejection->arch;
}

static void note_architectures(struct finding *finding, const struct rejection *rejection)
{
    const struct range *range = &rejection->range;
    unsigned arch = rejection->arch;
    if (range->newest && (arch < range->oldest || arch > range->newest))
        finding_note(finding, "%s takes architectures from %u to %u", rejection->name,
                     range->oldest, range->newest);
    else if (current_arch(rejection) != arch)
        finding_note(finding, "%s knows architecture %u as %u", rejection->name, arch,
                     current_arch(rejection));
    else if (listed_arch(rejection->event, arch) != arch)
        finding_note(finding, "%s has no architecture %u", rejection->name, arch);
    if (makes_only_ptx(rejection->event) && strstr(rejection->option, "sm_"))
        finding_note(finding, "%s makes only PTX, so it takes compute_ and not sm_",
                     rejection->name);
}

static const char *note_refusal(struct finding *finding, const struct rejection *rejection)
{
    const char *first = finding_note_compiler_log(finding, rejection->event->log);
    const char *options =
        finding_keep(finding, format_command(options_of(finding->arena, rejection->event)));
    if (*options) {
        finding_detail(finding, "options", options);
        if (!rejection->option)
            finding_note(finding, "options: %.*s%s", OPTIONS_SHOWN, options,
                         strlen(options) > OPTIONS_SHOWN ? " ..." : "");
    }
    if (rejection->option)
        finding_detail(finding, "option", rejection->option);
    if (rejection->arch)
        note_architectures(finding, rejection);
    return first;
}

static void help_with_arch(struct finding *finding, const struct rejection *rejection)
{
    const struct range *range = &rejection->range;
    const struct event_device *device = process_device(finding->process, 0);
    const char *option = rejection->option;
    unsigned arch = current_arch(rejection), gpu = device ? device_arch(device) : 0;
    unsigned near = gpu ? MIN(gpu, range->newest) : CLAMP(arch, range->oldest, range->newest);
    near = listed_arch(rejection->event, near);
    /* Only PTX runs on a later GPU. */
    bool needs_ptx = makes_only_ptx(rejection->event) ||
                     (rejection->event->tool == LIBRARY_NVRTC && near < MAX(gpu, arch));
    const char *machine = strstr(option, "sm_");
    const char *other =
        needs_ptx && machine
            ? arena_printf(finding->arena, "%.*scompute_%u", (int)(machine - option), option, near)
            : arena_printf(finding->arena, "%.*s%u", (int)(rejection->arch_at - option), option,
                           near);
    bool offered = range->newest && near >= range->oldest && strcmp(other, option) != 0;
    if (offered)
        finding_help(finding, "in place of %s, pass %s", option, other);
    int release = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(ranges); i++)
        if (ranges[i].oldest <= arch && arch <= ranges[i].newest &&
            (!release || arch < range->oldest))
            release = ranges[i].release;
    if (release && (arch < range->oldest || arch > range->newest))
        finding_help(finding, "%sfor a GPU of architecture %u, use the %s of CUDA %s or %s",
                     offered ? "or, " : "", arch, library_kind_name(rejection->event->tool),
                     release_text(finding->arena, release),
                     arch < range->oldest ? "earlier" : "later");
    else if (!offered)
        finding_help(finding, "name an architecture that %s knows", rejection->name);
}

/* Where the packages that ship NVRTC put CUDA's headers, or NULL for another layout. */
static char *include_folder(const char *library)
{
    if (*library != '/')
        return NULL;
    g_autofree char *folder = g_path_get_dirname(library);
    if (g_str_has_suffix(folder, "/cuda_nvrtc/lib"))
        return g_canonicalize_filename("../../cuda_runtime/include", folder);
    if (g_str_has_suffix(folder, "/lib") || g_str_has_suffix(folder, "/lib64"))
        return g_canonicalize_filename("../include", folder);
    return NULL;
}

/* False if the error is not about a missing header. */
static bool help_with_header(struct finding *finding, const struct rejection *rejection,
                             const char *error)
{
    static const char *const of_cuda[] = {"cuda_", "cooperative_groups", "mma.h", "vector_types.h"};
    static const char marker[] = "open source file \"";
    const char *at = strstr(error, marker);
    if (!at)
        return false;
    at += strlen(marker);
    const char *header = arena_printf(finding->arena, "%.*s", (int)strcspn(at, "\""), at);
    g_autofree char *folder = include_folder(rejection->event->file);
    if (folder && HAS_ANY_PREFIX(header, of_cuda))
        finding_help(finding,
                     "name the folder that holds %s; if CUDA's headers are installed "
                     "beside this NVRTC, pass -I%s",
                     header, folder);
    else
        finding_help(finding, "name the folder that holds %s with -I, or drop that #include",
                     header);
    return true;
}

static struct finding *add_rejected(struct report *report, const struct rejection *rejection)
{
    struct finding *finding =
        report_add_for_library(report, FINDING_COMPILER_REJECTED, rejection->failure);
    if (rejection->option)
        finding_title(finding, "%s rejected the option %s", rejection->name, rejection->option);
    else
        finding_title(finding, "%s could not %s the program", rejection->name,
                      rejection->event->tool == LIBRARY_JITLINK ? "link" : "compile");
    const char *first = note_refusal(finding, rejection);
    /* Generated sources get a new file name in each run. */
    const char *message = strstr(first, "): ");
    finding_identify(finding, "%s %d %s", rejection->name, rejection->event->code,
                     rejection->option ? rejection->option
                     : message         ? message
                                       : first);
    note_library(finding, rejection);
    if (rejection->arch)
        help_with_arch(finding, rejection);
    else if (rejection->option)
        finding_help(finding, "leave out %s", rejection->option);
    else if (!*first)
        finding_help(finding, "it left no log; check the arguments of that call");
    else if (!help_with_header(finding, rejection, first))
        finding_help(finding, "correct the first error in the log");
    return finding;
}

static struct finding *add_shadowed(struct report *report, const struct rejection *rejection,
                                    const struct library_copy *better)
{
    struct finding *finding =
        report_add_for_library(report, FINDING_LIBRARY_SHADOWED, rejection->failure);
    finding_title(finding, "%s was loaded instead of %s, and rejected %s", rejection->name,
                  release_text(report->arena, release_of(better)),
                  rejection->option ? rejection->option : "the IR's version");
    finding->certainty = rejection->option ? CERTAINTY_PROVEN : CERTAINTY_LIKELY;
    finding_identify(finding, "%s", rejection->name);
    finding_note_choice(finding, rejection->choice);
    note_refusal(finding, rejection);
    finding_help_prefer(finding, rejection->choice, better);
    return finding;
}

static struct finding *add_missing_builtins(struct report *report,
                                            const struct rejection *rejection)
{
    const struct event_tool_error *event = rejection->event;
    FOR_EACH (struct finding, known, report->findings) {
        if (known->process == rejection->failure->process &&
            finding_is(known, FINDING_LIBRARY_MISSING) && strstr(known->title, "nvrtc-builtins")) {
            g_ptr_array_remove(report->findings, known);
            break;
        }
    }
    struct finding *finding =
        report_add_for_library(report, FINDING_LIBRARY_MISSING, rejection->failure);
    const char *version = release_text(report->arena, event->release);
    finding_title(finding, "%s cannot load libnvrtc-builtins.so.%s", rejection->name, version);
    finding_identify(finding, "%s", rejection->name);
    finding_detail(finding, "library", "nvrtc-builtins");
    finding_note_compiler_log(finding, event->log);
    note_library(finding, rejection);
    if (!*event->builtins) {
        finding_help(finding, "reinstall %s: its builtins are not beside it", rejection->name);
        return finding;
    }
    g_autofree char *folder = g_path_get_dirname(event->builtins);
    finding_note(finding, "%s is beside it, but that folder is not searched", event->builtins);
    finding_detail(finding, "other_path", event->builtins);
    finding_help(finding,
                 "add the folder to the search path: "
                 "export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}%s",
                 finding_keep(finding, format_word(folder)));
    return finding;
}

/* What a program gets that goes on with code it does not have. */
static bool lacks_code(const struct error *error)
{
    enum api_role role = call_role(error->event->call);
    const struct image *image = process_image(error->process, error->event->image);
    int code = error->event->code;
    if (role == ROLE_LOAD_DATA || role == ROLE_LINK_DATA)
        return !image || !*image->event->code;
    return (role == ROLE_GET_FUNCTION || call_launches(error->event->call)) &&
           !error->event->kernel && (code == ERROR_INVALID_HANDLE || code == ERROR_INVALID_VALUE);
}

/* Autotuners and feature probes compile things that fail. */
static void weigh(struct finding *finding, const struct library_error *failure)
{
    if (failure->recovered) {
        finding->severity = SEVERITY_WARNING;
        finding_note(finding, "a later compilation succeeded");
        return;
    }
    FOR_EACH (struct error, error, failure->process->errors)
        if (!error->claimed && error->time > failure->time && lacks_code(error))
            finding_absorb(finding, error);
    if (!finding->follow_on && !finding_may_have_failed_command(finding))
        finding->severity = SEVERITY_WARNING;
}

void rule_compilers(struct report *report, const struct process *process)
{
    const GPtrArray *failures = library_errors(report->arena, process);
    FOR_EACH (const struct library_error, failure, failures) {
        const struct event_tool_error *event = failure->event;
        if (event->tool >= G_N_ELEMENTS(compilers) || event->tool == LIBRARY_NVML ||
            event->code == compilers[event->tool].cancelled)
            continue;
        struct rejection rejection;
        rejection_init(&rejection, report->arena, failure);
        const struct library_copy *better = better_copy(&rejection);
        if (event->tool == LIBRARY_NVRTC && event->code == NVRTC_NO_BUILTINS)
            weigh(add_missing_builtins(report, &rejection), failure);
        else if (better)
            weigh(add_shadowed(report, &rejection, better), failure);
        else
            weigh(add_rejected(report, &rejection), failure);
    }
    rule_driver_jit(report, process);
}
