/* The options and the error log of a failed call into the driver's compiler. */
#include <stdlib.h>
#include <string.h>

#include "format/secrets.h"
#include "preload/recorder/libraries/library_errors.h"

#define OPTIONS_MAX 32
#define LINKS 16
#define EVENTS_MAX 1024

struct jit {
    uint64_t link;
    uint64_t pairs[2 * OPTIONS_MAX];
    uint32_t words;
    uint64_t log, log_size;
    uint64_t log_size_at; /* where the driver says how much it wrote */
};

static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct jit links[LINKS]; /* with more open, the oldest is lost */
    unsigned next_link, events;
} jits;

/* Where each call has its count, options and values. */
static const struct layout {
    unsigned entry, count, options, values;
    bool of_link;
} layouts[] = {
    {API_cuModuleLoadDataEx, 2, 3, 4, false},    {API_cuLibraryLoadData, 4, 2, 3, false},
    {API_cuLibraryLoadFromFile, 4, 2, 3, false}, {API_cuLinkCreate, 0, 1, 2, false},
    {API_cuLinkCreate_v2, 0, 1, 2, false},       {API_cuLinkAddData, 5, 6, 7, true},
    {API_cuLinkAddData_v2, 5, 6, 7, true},       {API_cuLinkAddFile, 3, 4, 5, true},
    {API_cuLinkAddFile_v2, 3, 4, 5, true},
};

static void add_options(struct jit *jit, const struct layout *layout, const uint64_t *args)
{
    uint32_t count = (uint32_t)args[layout->count];
    for (uint32_t i = 0; i < count && jit->words < COUNT_OF(jit->pairs); i++) {
        uint32_t option;
        uint64_t value, value_at = args[layout->values] + i * sizeof value;
        if (safe_read(args[layout->options] + i * sizeof option, &option, sizeof option) !=
                sizeof option ||
            safe_read(value_at, &value, sizeof value) != sizeof value)
            return;
        jit->pairs[jit->words++] = option;
        jit->pairs[jit->words++] = value;
        if (option == CU_JIT_ERROR_LOG_BUFFER) {
            jit->log = value;
        } else if (option == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) {
            jit->log_size = (uint32_t)value;
            jit->log_size_at = value_at;
        }
    }
}

static struct jit *find_link(uint64_t link)
{
    for (struct jit *jit = jits.links; link && jit < jits.links + LINKS; jit++)
        if (jit->link == link)
            return jit;
    return NULL;
}

static void remember_link(const struct layout *layout, const uint64_t *args)
{
    struct jit jit = {.link = *(const uint64_t *)args[3]};
    add_options(&jit, layout, args);
    pthread_mutex_lock(&jits.lock);
    struct jit *place = find_link(jit.link);
    *(place ? place : &jits.links[jits.next_link++ % LINKS]) = jit;
    pthread_mutex_unlock(&jits.lock);
}

static void read_log(const struct jit *jit, char log[COMPILER_LOG_SIZE])
{
    uint32_t written = 0;
    safe_read(jit->log_size_at, &written, sizeof written);
    size_t size = written ? written : jit->log_size;
    size = safe_read(jit->log, log, size < COMPILER_LOG_SIZE ? size : COMPILER_LOG_SIZE - 1);
    /* A buffer that the driver left alone may hold anything. */
    size_t length = 0;
    while (length < size && (log[length] == '\n' || log[length] == '\t' || log[length] >= ' '))
        length++;
    log[length] = 0;
    secrets_mask_string(log);
}

void jit_returned(const struct call *call, int result)
{
    const struct layout *layout = NULL;
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i].entry == call->entry)
            layout = &layouts[i];
    if (!result && (call->entry == API_cuLinkCreate || call->entry == API_cuLinkCreate_v2))
        remember_link(layout, call->args);
    bool completes = call->entry == API_cuLinkComplete;
    if (!result || api_error_is_sticky(result) || !(layout || completes) ||
        ADD(jits.events, 1) > EVENTS_MAX)
        return;

    struct jit jit = {0};
    pthread_mutex_lock(&jits.lock);
    const struct jit *link = completes || layout->of_link ? find_link(call->args[0]) : NULL;
    if (link)
        jit = *link;
    pthread_mutex_unlock(&jits.lock);
    if (layout)
        add_options(&jit, layout, call->args);
    char *log = jit.log ? malloc(COMPILER_LOG_SIZE) : NULL;
    if (log)
        read_log(&jit, log);
    const struct record *record = &thread_current()->record;
    if (jit.words)
        EMIT(jit_error, .code = result, .stack = record->stack, .image = record->image,
             .options = {jit.pairs, jit.words}, .log = log);
    free(log);
}
