/* Decides when the CUPTI tracer runs, and when it makes way for another client. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "preload/elf/loaded_object.h"
#include "preload/recorder/libraries/cupti.h"

/* The holder may be waiting for the loader's lock, which the program's constructor holds. */
#define YIELD_TIMEOUT (2 * SECOND)

PER_PROCESS struct cupti_tracing tracing;

static PER_PROCESS struct {
    pthread_mutex_t lock;
    bool insists, has_attached;
    struct cupti_status status;
} control;

/* A forked child inherits the program's use of CUPTI. */
static bool program_has_cupti;

static void say(enum cupti_state state, int code, const char *detail)
{
    EMIT(tracer, .state = state, .insists = control.insists, .path = control.status.path,
         .code = code, .detail = detail);
}

static int defines_cupti(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    struct object object;
    return object_init(&object, info) && !strstr(object.soname, "cupti") &&
           object_find_definition(&object, "cuptiSubscribe") &&
           object_find_definition(&object, "cuptiGetCubinCrc");
}

const char *cupti_rival(void)
{
    static const char *const variables[] = {
        "CUDA_INJECTION64_PATH",
        "NSYS_PROFILING_SESSION_ID",
        "NV_COMPUTE_PROFILER_PERFWORKS_DIR",
        "NV_NSIGHT_INJECTION_PORT_BASE",
        "NV_SANITIZER_INJECTION_PORT_BASE",
    };
    static const char *const libraries[] = {
        "libToolsInjection64",
        "libcuda-injection",
        "libsanitizer-collection",
        "libInterceptorInjectionTarget",
    };
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value && *value)
            return variables[i];
    }
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if (objects_include(libraries[i], NULL))
            return libraries[i];
    return NULL;
}

static bool is_set_to_one(const char *variable)
{
    const char *value = getenv(variable);
    return value && strcmp(value, "1") == 0;
}

static const char *reason_to_stay_out(void)
{
    /* The driver writes no core dump while CUPTI is attached. */
    if (preload->settings.mode == MODE_DEEP)
        return "deep mode";
    if (control.insists)
        return NULL;
    if (is_set_to_one("CUDA_ENABLE_COREDUMP_ON_EXCEPTION"))
        return "CUDA_ENABLE_COREDUMP_ON_EXCEPTION";
    const char *rival = cupti_rival();
    /* Calls into a static CUPTI cannot be seen in time to hand over. */
    return rival || !dl_iterate_phdr(defines_cupti, NULL) ? rival : "a statically linked CUPTI";
}

static const struct cupti_tracer *open_tracer(void)
{
    Dl_info self;
    char path[PATH_MAX];
    if (!dladdr((void *)open_tracer, &self))
        return NULL;
    snprintf(path, sizeof path, "%.*s" CUPTI_TRACER_FILE,
             (int)(basename(self.dli_fname) - self.dli_fname), self.dli_fname);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    __typeof__(cutrace_cupti_tracer_open) *open =
        library ? dlsym(library, CUPTI_TRACER_OPEN) : NULL;
    return open ? open(&cupti_tracer_host) : NULL;
}

static void attach(const struct cupti_tracer *tracer)
{
    struct cupti_status *status = &control.status;
    int driver_version = 0;
    DRIVER(cuDriverGetVersion, &driver_version);
    if (!tracer->load(driver_version, status)) {
        say(status->state, 0, status->detail);
        return;
    }
    tracing.cupti_start = status->start;
    STORE(tracing.cupti_size, status->size);
    pthread_mutex_lock(&control.lock);
    if (control.insists || !LOAD(program_has_cupti)) {
        STORE(tracing.attached, tracer->attach(preload->settings.kernel_times, status));
        STORE(control.has_attached, tracing.attached);
        say(status->state, status->code, status->detail);
    }
    pthread_mutex_unlock(&control.lock);
}

static void start(void)
{
    const char *reason = reason_to_stay_out();
    const struct cupti_tracer *tracer = open_tracer();
    STORE(tracing.tracer, tracer);
    if (!reason && !control.insists && LOAD(program_has_cupti))
        reason = "the program's own use of CUPTI";
    if (reason)
        say(CUPTI_STAYED_OUT, 0, reason);
    else if (tracer)
        attach(tracer);
    else
        say(CUPTI_UNUSABLE, 0, dlerror());
}

/* Loading and calling CUPTI must not change the program's dlerror, nor its counts of calls. */
struct thread_state {
    struct pending_dlerror dlerror;
    uint64_t *counts;
};

static void thread_state_save(struct thread_state *saved)
{
    *saved = (struct thread_state){dlerror_set_aside(), preload->link()->counts};
    preload->link()->counts = NULL;
}

static void thread_state_restore(const struct thread_state *saved)
{
    dlerror_put_back(saved->dlerror);
    preload->link()->counts = saved->counts;
}

void cupti_tracer_start(void)
{
    if (preload->settings.cupti == CUPTI_SETTING_OFF)
        return;
    control.insists = preload->settings.cupti == CUPTI_SETTING_ON;
    struct thread_state saved;
    thread_state_save(&saved);
    start();
    thread_state_restore(&saved);
}

void cupti_tracer_yield(const char *call, const void *function, bool must)
{
    STORE(program_has_cupti, true);
    if (!LOAD(tracing.tracer) || !lock_by(&control.lock, now() + YIELD_TIMEOUT))
        return;
    if (tracing.attached && (must || !control.insists)) {
        struct thread_state saved;
        thread_state_save(&saved);
        STORE(tracing.attached, false);
        tracing.tracer->detach(function);
        thread_state_restore(&saved);
        say(CUPTI_HANDED_OVER, 0, call);
    } else if (tracing.attached && is_in_cupti(function) && strstr(call, "Activity")) {
        /* A copy has one pair of buffer callbacks, and the program's must not get our buffers. */
        tracing.tracer->stop_times();
    }
    pthread_mutex_unlock(&control.lock);
}

void cupti_tracer_flush(void)
{
    if (!LOAD(tracing.attached) || pthread_mutex_trylock(&control.lock) != 0)
        return;
    struct thread_link *link = preload->link();
    bool was_busy = link->busy;
    link->busy = true;
    if (tracing.attached)
        tracing.tracer->flush_times();
    link->busy = was_busy;
    pthread_mutex_unlock(&control.lock);
}

const char *cupti_tracer_path(void)
{
    return control.status.path;
}

/* The driver keeps to the first copy that attached, even once that has been finalised. */
bool cupti_tracer_excludes(const void *function)
{
    return LOAD(tracing.attached) || (LOAD(control.has_attached) && !is_in_cupti(function));
}
