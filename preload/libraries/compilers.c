/* Hooks NVVM, NVRTC and nvJitLink. Their logs can be read again, so the program loses nothing. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "preload/libraries/hook_errors.h"

#define LINKS 32
#define ARCHS_MAX 64

enum step { STEP_COMPILE, STEP_VERIFY };

/* A call that compiles or verifies a program. */
struct request {
    enum library_kind library;
    enum step step;
    void *program;
    int count;
    const char *const *options;
};

struct options {
    uint32_t size;
    uint8_t text[COMPILER_OPTIONS_SIZE];
};

/* One exported name may be a shell around another, and only the outer call is recorded. */
static __thread unsigned depth __attribute__((tls_model("initial-exec")));

/* Those that do not fit are left out, and later ones still get their turn. */
static void copy_options(struct options *options, int count, const char *const *list)
{
    options->size = 0;
    for (int i = 0; list && i < count; i++) {
        size_t size = list[i] ? strlen(list[i]) + 1 : 0;
        size_t room = sizeof options->text - options->size;
        if (!size || size + (strstr(list[i], "arch") ? 0 : 64) > room)
            continue;
        memcpy(options->text + options->size, list[i], size);
        options->size += (uint32_t)size;
    }
}

/* `name` and `name`Size take a handle. `ending` is the version in nvJitLink's names. */
static char *read_log(const struct hooked_copy *copy, void *handle, const char *name,
                      const char *ending)
{
    char symbol[96];
    snprintf(symbol, sizeof symbol, "%sSize%s", name, ending);
    int (*get_size)(void *, size_t *) = hooked_copy_function(copy, symbol);
    snprintf(symbol, sizeof symbol, "%s%s", name, ending);
    int (*get)(void *, char *) = hooked_copy_function(copy, symbol);
    size_t size = 0;
    if (!handle || !get_size || !get || get_size(handle, &size) != 0 || !size)
        return NULL;
    char *log = calloc(1, size + 1);
    if (log)
        get(handle, log);
    return log;
}

static int parse_release(const char *text)
{
    char *end;
    long major = strtol(text, &end, 10);
    return *end == '.' ? (int)(major * 1000 + strtol(end + 1, NULL, 10) * 10) : 0;
}

/* NVVM's own version is 2.0 in many releases, so go by the heading that it puts on its PTX. */
static int release_in_heading(const struct hooked_copy *copy)
{
    static const char heading[] = "Cuda compilation tools, release ";
    static uint64_t known; /* serial << 32 | release */
    uint64_t cached = __atomic_load_n(&known, __ATOMIC_RELAXED);
    if (cached >> 32 == copy->serial)
        return (int)(uint32_t)cached;
    int release = 0;
    for (unsigned i = 0; i < copy->info.dlpi_phnum && !release; i++) {
        const ElfW(Phdr) *segment = &copy->info.dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || (segment->p_flags & (PF_R | PF_W)) != PF_R)
            continue;
        const char *found = memmem((void *)(copy->info.dlpi_addr + segment->p_vaddr),
                                   segment->p_filesz, heading, sizeof heading - 1);
        release = found ? parse_release(found + sizeof heading - 1) : 0;
    }
    __atomic_store_n(&known, (uint64_t)copy->serial << 32 | (uint32_t)release, __ATOMIC_RELAXED);
    return release;
}

static int release_of(const struct hooked_copy *copy, const char *function)
{
    int (*get)(int *, int *) = function ? hooked_copy_function(copy, function) : NULL;
    int major = 0, minor = 0;
    return get && get(&major, &minor) == 0 ? major * 1000 + minor * 10 : release_in_heading(copy);
}

static uint32_t nvrtc_archs(const struct hooked_copy *copy, uint64_t archs[ARCHS_MAX])
{
    int (*get_count)(int *) = hooked_copy_function(copy, "nvrtcGetNumSupportedArchs");
    int (*get)(int *) = hooked_copy_function(copy, "nvrtcGetSupportedArchs");
    int count = 0, list[ARCHS_MAX];
    if (!get_count || !get || get_count(&count) != 0 || count < 0 || count > ARCHS_MAX ||
        get(list) != 0)
        return 0;
    for (int i = 0; i < count; i++)
        archs[i] = (uint64_t)list[i];
    return (uint32_t)count;
}

/* Out of line, to keep its buffers off the stack of a call that succeeds. */
static __attribute__((noinline)) void program_failed(struct hooked_call *call,
                                                     const struct request *request, int result)
{
    int saved = errno;
    const struct hooked_copy *copy = call->function->copy;
    bool nvrtc = request->library == LIBRARY_NVRTC;
    struct options options;
    uint64_t archs[ARCHS_MAX];
    copy_options(&options, request->count, request->options);
    char *log =
        read_log(copy, request->program, nvrtc ? "nvrtcGetProgramLog" : "nvvmGetProgramLog", "");
    hook_failed(call, request->step,
                (struct event_tool_error){
                    .tool = request->library,
                    .code = result,
                    .release = release_of(copy, nvrtc ? "nvrtcVersion" : NULL),
                    .options = {options.text, options.size},
                    .log = log,
                    .archs = {archs, nvrtc ? nvrtc_archs(copy, archs) : 0},
                });
    free(log);
    errno = saved;
}

static int run_program(struct hooked_call *call, const struct request *request)
{
    int (*original)(void *, int, const char *const *) = call->function->original;
    depth++;
    int result = original(request->program, request->count, request->options);
    if (--depth)
        return result;
    if (result) {
        program_failed(call, request, result);
        return result;
    }
    hook_succeeded(request->library, request->step);
    if (request->step == STEP_COMPILE)
        hook_succeeded(request->library, STEP_VERIFY);
    return result;
}

static int nvvm_compile(void *program, int count, const char *const *options)
{
    struct hooked_call call = HOOKED_CALL;
    return run_program(&call,
                       &(struct request){LIBRARY_NVVM, STEP_COMPILE, program, count, options});
}

static int nvvm_verify(void *program, int count, const char *const *options)
{
    struct hooked_call call = HOOKED_CALL;
    return run_program(&call,
                       &(struct request){LIBRARY_NVVM, STEP_VERIFY, program, count, options});
}

static int nvrtc_compile(void *program, int count, const char *const *options)
{
    struct hooked_call call = HOOKED_CALL;
    return run_program(&call,
                       &(struct request){LIBRARY_NVRTC, STEP_COMPILE, program, count, options});
}

/* nvJitLink takes its options first and fails later. With more links open, the oldest is lost. */
static struct link {
    void *handle;
    bool failed;
    struct options options;
} links[LINKS];

static struct link *link_find(const void *handle)
{
    for (struct link *link = links; handle && link < links + LINKS; link++)
        if (__atomic_load_n(&link->handle, __ATOMIC_ACQUIRE) == handle)
            return link;
    return NULL;
}

static void link_failed(struct hooked_call *call, void *handle, const struct options *options,
                        int result)
{
    int saved = errno;
    const char *ending =
        call->function->symbol[0] == '_' ? strchr(call->function->symbol + 2, '_') : NULL;
    char *log =
        read_log(call->function->copy, handle,
                 ending ? "__nvJitLinkGetErrorLog" : "nvJitLinkGetErrorLog", ending ? ending : "");
    hook_failed(call, STEP_COMPILE,
                (struct event_tool_error){
                    .tool = LIBRARY_JITLINK,
                    .code = result,
                    .release = release_of(call->function->copy, "nvJitLinkVersion"),
                    .options = {options ? options->text : NULL, options ? options->size : 0},
                    .log = log,
                });
    free(log);
    errno = saved;
}

static int link_create(void **output, uint32_t count, const char *const *options)
{
    static unsigned next;
    struct hooked_call call = HOOKED_CALL;
    void *before = output ? *output : NULL;
    depth++;
    int result = ORIGINAL(call, link_create)(output, count, options);
    if (--depth)
        return result;
    /* A refusal may leave a handle for the log, or whatever the variable held before. */
    void *handle = output && (!result || *output != before) ? *output : NULL;
    struct link *link = link_find(handle);
    if (!link)
        link = &links[__atomic_fetch_add(&next, 1, __ATOMIC_RELAXED) % LINKS];
    __atomic_store_n(&link->handle, NULL, __ATOMIC_RELEASE);
    link->failed = result != 0;
    copy_options(&link->options, (int)count, options);
    __atomic_store_n(&link->handle, handle, __ATOMIC_RELEASE);
    if (result)
        link_failed(&call, handle, &link->options, result);
    return result;
}

static int link_step_returned(struct hooked_call *call, void *handle, bool completes, int result)
{
    if (--depth)
        return result;
    struct link *link = link_find(handle);
    bool failed_before = link && link->failed;
    if (result && link)
        link->failed = true;
    /* A link completes even after it has refused an input. */
    if (result && !failed_before)
        link_failed(call, handle, link ? &link->options : NULL, result);
    else if (!result && !failed_before && completes)
        hook_succeeded(LIBRARY_JITLINK, STEP_COMPILE);
    return result;
}

static int link_add_data(void *handle, int type, const void *data, size_t size, const char *name)
{
    struct hooked_call call = HOOKED_CALL;
    depth++;
    int result = ORIGINAL(call, link_add_data)(handle, type, data, size, name);
    return link_step_returned(&call, handle, false, result);
}

static int link_add_file(void *handle, int type, const char *path)
{
    struct hooked_call call = HOOKED_CALL;
    depth++;
    int result = ORIGINAL(call, link_add_file)(handle, type, path);
    return link_step_returned(&call, handle, false, result);
}

static int link_complete(void *handle)
{
    struct hooked_call call = HOOKED_CALL;
    depth++;
    int result = ORIGINAL(call, link_complete)(handle);
    return link_step_returned(&call, handle, true, result);
}

/* clang-format off */
HOOK_LIBRARY("libnvvm",
    HOOK("nvvmCompileProgram", nvvm_compile),
    HOOK("nvvmVerifyProgram", nvvm_verify));

HOOK_LIBRARY("libnvrtc",
    HOOK("nvrtcCompileProgram", nvrtc_compile));

HOOK_LIBRARY("libnvJitLink",
    HOOK("nvJitLinkCreate", link_create),
    HOOK("__nvJitLinkCreate_*", link_create),
    HOOK("nvJitLinkAddData", link_add_data),
    HOOK("__nvJitLinkAddData_*", link_add_data),
    HOOK("nvJitLinkAddFile", link_add_file),
    HOOK("__nvJitLinkAddFile_*", link_add_file),
    HOOK("nvJitLinkComplete", link_complete),
    HOOK("__nvJitLinkComplete_*", link_complete));
/* clang-format on */
