/* Kernels: their names and parameters, and what their finished launches were given. */
#include <stdlib.h>
#include <string.h>

#include "preload/recorder/map.h"
#include "preload/recorder/resources/resources.h"

#define PARAMS_MAX 1024
#define KERNELS_MAX (256 * 1024)
/* Later ones are written only if a failure involves them. */
#define KERNELS_DESCRIBED 65536

/* A launch takes either kind, but the driver's queries log an error when given the other. */
struct handle {
    bool is_library_kernel;
    uint32_t image;
    struct kernel *kernel; /* from its first launch on */
    char name[];
};

static PER_PROCESS struct {
    pthread_mutex_t lock, history_lock;
    struct map handles, by_name;
    uint64_t generation;   /* changes when a handle loses its meaning */
    struct kernel **by_id; /* readers need no lock */
    uint32_t count;
} kernels;

static size_t recent_place(uint64_t key)
{
    return (hash_mix(0, key) >> 32) % RECENT_KERNELS;
}

static struct handle *handle_create(const char *name, uint32_t image, bool is_library_kernel)
{
    size_t size = strlen(name) + 1;
    struct handle *handle = malloc(sizeof *handle + size);
    if (handle) {
        *handle = (struct handle){is_library_kernel, image, NULL};
        memcpy(handle->name, name, size);
    }
    return handle;
}

/* Takes `handle`. */
static void remember(uint64_t key, struct handle *handle)
{
    if (!handle)
        return;
    pthread_mutex_lock(&kernels.lock);
    struct handle *old = map_get(&kernels.handles, key);
    bool same = old && old->image == handle->image && strcmp(old->name, handle->name) == 0;
    if (old && !same)
        ADD(kernels.generation, 1);
    if (same && handle->kernel)
        old->kernel = handle->kernel;
    free(!same && map_put(&kernels.handles, key, handle) ? old : handle);
    pthread_mutex_unlock(&kernels.lock);
}

static struct handle *copy_known(uint64_t key)
{
    pthread_mutex_lock(&kernels.lock);
    const struct handle *known = map_get(&kernels.handles, key);
    struct handle *copy =
        known ? handle_create(known->name, known->image, known->is_library_kernel) : NULL;
    pthread_mutex_unlock(&kernels.lock);
    return copy;
}

/* For handles that came from an enumeration, a graph, or the runtime's private interface. */
static struct handle *ask_driver(uint64_t key)
{
    const char *name = NULL;
    CUmodule module = NULL;
    CUlibrary library = NULL;
    if (DRIVER(cuFuncGetName, &name, (CUfunction)key) != CUDA_SUCCESS &&
        DRIVER(cuKernelGetName, &name, (CUkernel)key) == CUDA_SUCCESS) {
        DRIVER(cuKernelGetLibrary, &library, (CUkernel)key);
        return handle_create(name, image_of((uint64_t)library), true);
    }
    if (DRIVER(cuFuncGetModule, &module, (CUfunction)key) != CUDA_SUCCESS && !name)
        return NULL;
    return handle_create(name ? name : "", image_of((uint64_t)module), false);
}

void kernel_found(struct record *record)
{
    record->image = image_of(record->args[1]);
    record->name = (const char *)record->args[2];
    record->value = record_output(record, 0);
    if (record->value)
        remember(record->value, handle_create(record->name, record->image,
                                              record->entry == API_cuLibraryGetKernel));
}

/* cuBLAS asks again before each launch. */
static bool asked_before(uint64_t kernel, uint64_t function)
{
    struct recent_function *recent = &thread_current()->recent_functions[recent_place(kernel)];
    struct recent_function asked = {kernel, function, LOAD(kernels.generation)};
    bool same = function && memcmp(recent, &asked, sizeof asked) == 0;
    *recent = asked;
    return same;
}

bool kernel_function_was_asked_for(uint64_t kernel)
{
    return thread_current()->recent_functions[recent_place(kernel)].kernel == kernel;
}

void kernel_function_found(struct record *record)
{
    record->value = record_output(record, 0);
    if ((record->repeated = asked_before(record->args[1], record->value)))
        return;
    struct handle *handle = copy_known(record->args[1]);
    if (handle) {
        record->image = handle->image;
        handle->is_library_kernel = false;
    }
    remember(record->value, handle);
}

static bool belongs_to_image(void *value, void *image)
{
    /* One whose image is not known may be of this one. */
    struct handle *handle = value;
    if (handle->image && handle->image != *(uint32_t *)image)
        return false;
    free(handle);
    return true;
}

static bool belongs_to_context(void *value, void *unused)
{
    (void)unused;
    struct handle *handle = value;
    if (handle->is_library_kernel)
        return false;
    free(handle);
    return true;
}

static void forget(bool (*drop)(void *value, void *data), void *data)
{
    pthread_mutex_lock(&kernels.lock);
    map_remove_if(&kernels.handles, drop, data);
    ADD(kernels.generation, 1);
    pthread_mutex_unlock(&kernels.lock);
}

void kernels_forget_image(uint32_t image)
{
    forget(belongs_to_image, &image);
}

/* Those of contexts that live on are asked about again. */
void kernels_forget_functions(void)
{
    forget(belongs_to_context, NULL);
}

/* Before CUDA 13.2 the driver gives no count: it refuses the first index past the end. */
static uint32_t read_layout(uint64_t key, bool is_library_kernel, uint64_t *layout)
{
    size_t most;
    if ((is_library_kernel ? DRIVER(cuKernelGetParamCount, (CUkernel)key, &most)
                           : DRIVER(cuFuncGetParamCount, (CUfunction)key, &most)) ||
        most > PARAMS_MAX)
        most = PARAMS_MAX;
    uint32_t count = 0;
    for (size_t offset, size; count < most; layout[count++] = offset << 32 | size)
        if (is_library_kernel ? DRIVER(cuKernelGetParamInfo, (CUkernel)key, count, &offset, &size)
                              : DRIVER(cuFuncGetParamInfo, (CUfunction)key, count, &offset, &size))
            break;
    return count;
}

static struct kernel *kernel_create(uint64_t key, const struct handle *handle)
{
    uint64_t *layout = malloc(PARAMS_MAX * sizeof *layout);
    if (!layout)
        return NULL;
    uint32_t count = read_layout(key, handle->is_library_kernel, layout);
    uint64_t end = count ? (layout[count - 1] >> 32) + (uint32_t)layout[count - 1] : 0;
    uint32_t size = end < OP_ARGS_MAX ? (uint32_t)end : OP_ARGS_MAX, words = (size + 7) / 8;
    size_t name_size = strlen(handle->name) + 1;

    struct kernel *kernel =
        calloc(1, sizeof *kernel + (count + 2 * (size_t)words) * sizeof *layout + name_size);
    if (kernel) {
        kernel->image = handle->image;
        kernel->name_hash = hash_text(0, handle->name);
        kernel->param_count = count;
        kernel->args_size = size;
        kernel->layout = memcpy(kernel + 1, layout, count * sizeof *layout);
        kernel->last_args = kernel->layout + count;
        kernel->varied = kernel->last_args + words;
        kernel->name = memcpy(kernel->varied + words, handle->name, name_size);
    }
    free(layout);
    return kernel;
}

/* Takes `kernel`. The same code has one record, though each context has its own handle to it. */
static struct kernel *publish(struct kernel *kernel)
{
    uint64_t key = hash_mix(hash_mix(kernel->name_hash, kernel->image), kernel->args_size);
    for (uint32_t i = 0; i < kernel->param_count; i++)
        key = hash_mix(key, kernel->layout[i]);
    pthread_mutex_lock(&kernels.lock);
    struct kernel *known = kernel->name[0] ? map_get(&kernels.by_name, key) : NULL;
    if (!kernels.by_id)
        kernels.by_id = calloc(KERNELS_MAX, sizeof(void *));
    bool added = !known && kernels.by_id && kernels.count < KERNELS_MAX;
    if (added) {
        kernels.by_id[kernels.count] = kernel;
        STORE(kernels.count, kernel->id = kernels.count + 1);
        map_put(&kernels.by_name, key, kernel);
    }
    pthread_mutex_unlock(&kernels.lock);
    if (!added) {
        free(kernel);
        return known;
    }
    if (kernel->id <= KERNELS_DESCRIBED)
        kernel_describe(kernel);
    return kernel;
}

static COLD struct kernel *look_up(uint64_t key)
{
    pthread_mutex_lock(&kernels.lock);
    const struct handle *known = map_get(&kernels.handles, key);
    struct kernel *kernel = known ? known->kernel : NULL;
    pthread_mutex_unlock(&kernels.lock);
    if (kernel || !key)
        return kernel;

    struct handle *handle = known ? copy_known(key) : ask_driver(key);
    if (handle && (kernel = kernel_create(key, handle)))
        handle->kernel = kernel = publish(kernel);
    remember(key, handle);
    return kernel;
}

uint64_t kernels_generation(void)
{
    return LOAD(kernels.generation);
}

HOT struct kernel *kernel_for(uint64_t key)
{
    struct recent_kernel *recent = &thread_current()->recent_kernels[recent_place(key)];
    uint64_t generation = LOAD(kernels.generation);
    if (recent->handle != key || recent->generation != generation || !recent->kernel)
        *recent = (struct recent_kernel){key, generation, look_up(key)};
    return recent->kernel;
}

bool kernel_is_known(uint64_t key)
{
    pthread_mutex_lock(&kernels.lock);
    bool known = map_get(&kernels.handles, key);
    pthread_mutex_unlock(&kernels.lock);
    return known;
}

uint32_t kernel_image(uint64_t key)
{
    pthread_mutex_lock(&kernels.lock);
    const struct handle *handle = map_get(&kernels.handles, key);
    uint32_t image = handle ? handle->image : 0;
    pthread_mutex_unlock(&kernels.lock);
    return image;
}

struct kernel *kernel_by_id(uint32_t id)
{
    return id && id <= LOAD(kernels.count) ? kernels.by_id[id - 1] : NULL;
}

void kernel_describe(const struct kernel *kernel)
{
    EMIT(kernel, .id = kernel->id, .name = kernel->name, .image = kernel->image,
         .layout = {kernel->layout, kernel->param_count});
}

void kernel_describe_late(const struct kernel *kernel)
{
    if (kernel && kernel->id > KERNELS_DESCRIBED)
        kernel_describe(kernel);
}

void kernel_locate(uint64_t key)
{
    struct handle *handle = copy_known(key);
    CUfunction function = NULL;
    if (!handle || !handle->is_library_kernel ||
        DRIVER(cuKernelGetFunction, &function, (CUkernel)key) != CUDA_SUCCESS) {
        free(handle);
        return;
    }
    handle->is_library_kernel = false;
    handle->kernel = kernel_for(key);
    remember((uint64_t)function, handle);
}

/* Undocumented, so it is read with care here, and the analyzer checks it against the code. */
static uint64_t entry_of(uint64_t function)
{
    enum { ENTRY_OFFSET = 0x68, CODE_ALIGNMENT = 128 };
    uint64_t entry = 0;
    safe_read(function + ENTRY_OFFSET, &entry, sizeof entry);
    return entry % CODE_ALIGNMENT ? 0 : entry;
}

uint32_t kernel_at(uint64_t pc, uint64_t *entry)
{
    uint32_t id = 0;
    const struct handle *handle;
    pthread_mutex_lock(&kernels.lock);
    for (size_t cursor = 0; (handle = map_next(&kernels.handles, &cursor));) {
        if (!handle->kernel || handle->is_library_kernel)
            continue;
        uint64_t start = entry_of(kernels.handles.entries[cursor - 1].key);
        if (start <= pc && start > *entry) {
            *entry = start;
            id = handle->kernel->id;
        }
    }
    pthread_mutex_unlock(&kernels.lock);
    return id;
}

int kernel_attribute(uint64_t key, CUfunction_attribute attribute)
{
    struct handle *handle = copy_known(key);
    int value = 0;
    CUdevice device = 0;
    if (handle && !handle->is_library_kernel)
        DRIVER(cuFuncGetAttribute, &value, attribute, (CUfunction)key);
    else if (handle && DRIVER(cuCtxGetDevice, &device) == CUDA_SUCCESS)
        DRIVER(cuKernelGetAttribute, &value, attribute, (CUkernel)key, device);
    free(handle);
    return value;
}

static void note_differences(uint64_t *varied, const uint64_t *last, const uint64_t *words,
                             uint32_t count)
{
    typedef uint64_t pair __attribute__((vector_size(16), aligned(8), may_alias));
    for (uint32_t i = 0; i + 1 < count; i += 2)
        *(pair *)(varied + i) |= *(const pair *)(last + i) ^ *(const pair *)(words + i);
    if (count % 2)
        varied[count - 1] |= last[count - 1] ^ words[count - 1];
}

void kernel_histories_release(bool *held)
{
    if (*held)
        pthread_mutex_unlock(&kernels.history_lock);
    *held = false;
}

void kernel_finished(const struct page_op *op, const uint8_t *args, bool *held)
{
    struct kernel *kernel = op->args_size ? kernel_by_id(op->subject) : NULL;
    if (!kernel)
        return;
    uint32_t count = (op->args_size + 7U) / 8;
    prefetch(kernel->last_args, 2 * sizeof(uint64_t) * count);
    if (!*held)
        pthread_mutex_lock(&kernels.history_lock);
    *held = true;
    if (kernel->finished)
        note_differences(kernel->varied, kernel->last_args, (const uint64_t *)args, count);
    else
        STORE(kernel->first_launch, op->launch);
    memcpy(kernel->last_args, args, count * sizeof(uint64_t));
    kernel->finished++;
    if (op->time > kernel->last_finished)
        kernel->last_finished = op->time;
}

void kernel_describe_history(struct kernel *kernel, uint32_t snapshot)
{
    pthread_mutex_lock(&kernels.history_lock);
    if (kernel->finished)
        EMIT(snapshot_history, .snapshot = snapshot, .kernel = kernel->id,
             .launches = kernel->finished, .last_finished = kernel->last_finished,
             .args = {(const uint8_t *)kernel->last_args, kernel->args_size},
             .varied = {(const uint8_t *)kernel->varied, kernel->args_size});
    pthread_mutex_unlock(&kernels.history_lock);
}
