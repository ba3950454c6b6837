/* Modules and libraries, and the device code that each holds. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "format/image.h"
#include "format/page.h"
#include "preload/recorder/map.h"
#include "preload/recorder/resources/image_bytes.h"
#include "preload/recorder/resources/resources.h"

static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct map by_handle; /* the values are ids */
} images;

static bool read_codes(uint64_t address, const char *path, struct image_codes *codes)
{
    if (!path)
        return image_read(&image_in_memory, address, codes);
    struct image_source file = image_in_file(path);
    if (file.descriptor < 0)
        return false;
    bool read = image_read(&file, 0, codes);
    close(file.descriptor);
    return read;
}

static void remember(uint64_t handle, uint32_t image)
{
    pthread_mutex_lock(&images.lock);
    if (image)
        map_put(&images.by_handle, handle, (void *)(uintptr_t)image);
    pthread_mutex_unlock(&images.lock);
}

uint32_t image_of(uint64_t module_or_library)
{
    pthread_mutex_lock(&images.lock);
    uint32_t image = (uint32_t)(uintptr_t)map_get(&images.by_handle, module_or_library);
    pthread_mutex_unlock(&images.lock);
    return image;
}

struct source {
    uint64_t address; /* 0 for a file */
    const char *path;
    char full_path[PATH_MAX];
    char code[IMAGE_TEXT_SIZE];
};

static __thread struct source *loading; /* during this thread's call */

static bool links(const struct record *record)
{
    return record->api->role == ROLE_LINK_DATA || record->api->role == ROLE_LINK_FILE;
}

static struct source *source_create(const struct record *record)
{
    struct source *source = calloc(1, sizeof *source);
    uint64_t given = record->args[links(record) ? 2 : 1];
    if (!source || !given)
        return source;
    if (record->api->role == ROLE_LOAD_FILE || record->api->role == ROLE_LINK_FILE)
        source->path =
            realpath((const char *)given, source->full_path) ? source->full_path : (char *)given;
    else
        source->address = given;
    struct image_codes codes;
    if (read_codes(source->address, source->path, &codes))
        image_codes_format(&codes, source->code);
    return source;
}

static void show_loading(uint32_t image, const struct source *source)
{
    struct page_load *load = &page->load;
    pthread_mutex_lock(&images.lock);
    STORE(page->header.loading_thread, 0);
    page->header.loading_image = image;
    load->address = source ? source->address : 0;
    memccpy(load->path, source && source->path ? source->path : "", 0, sizeof load->path - 1);
    memccpy(load->code, source ? source->code : "", 0, sizeof load->code - 1);
    STORE(page->header.loading_thread, thread_current()->id);
    pthread_mutex_unlock(&images.lock);
}

/* Libraries ask before every launch, but only the first time can load anything. */
static void show_kernels_image(uint64_t kernel)
{
    static __thread uint64_t recent[RECENT_KERNELS];
    uint64_t *place = &recent[hash_mix(1, kernel) % RECENT_KERNELS];
    if (*place != kernel)
        show_loading(kernel_image(kernel), NULL);
    else if (LOAD(page->header.loading_thread))
        STORE(page->header.loading_thread, 0);
    *place = kernel;
}

/* The driver may crash on the code, and then only the page can say what it was. */
void image_loading(struct record *record)
{
    enum api_role role = record->api->role;
    if (role == ROLE_GET_MODULE || role == ROLE_GET_FUNCTION) {
        record_stack(record); /* lazy loading can block here */
        show_loading(image_of(record->args[1]), NULL);
    } else if (role == ROLE_KERNEL_FUNCTION) {
        if (!kernel_function_was_asked_for(record->args[1]))
            record_stack(record);
        show_kernels_image(record->args[1]);
    } else {
        record_stack(record);
        loading = source_create(record);
        show_loading(0, loading);
    }
}

void image_loaded(struct record *record)
{
    struct source *source = loading;
    loading = NULL;
    /* After a fault every load fails, whatever it holds. */
    if (source && !api_error_is_sticky(record->result) &&
        record->result != CUDA_ERROR_DEINITIALIZED) {
        record->image =
            image_describe(&(struct event_image){.call = record->api->name,
                                                 .address = source->address,
                                                 .path = source->path ? source->path : "",
                                                 .code = source->code,
                                                 .result = record->result,
                                                 .stack = record_stack(record)},
                           record->result == CUDA_SUCCESS && !links(record));
        if (!links(record)) {
            record->value = record_output(record, 0);
            remember(record->value, record->image);
        }
        if (record->value && record->image && source->code[0])
            image_bytes_keep(record->image, source->address, source->path);
    }
    free(source);
}

static bool is_image(void *value, void *image)
{
    return value == image;
}

/* Before the call, since another thread may be given the same handles straight after it. */
void image_unloading(struct record *record)
{
    uint32_t image = image_of(record->args[0]);
    pthread_mutex_lock(&images.lock);
    map_remove_if(&images.by_handle, is_image, (void *)(uintptr_t)image);
    pthread_mutex_unlock(&images.lock);
    kernels_forget_image(image);
    image_retire(image);
}

void image_module_found(struct record *record)
{
    record->image = image_of(record->args[1]);
    record->value = record_output(record, 0);
    remember(record->value, record->image);
}

void image_global_found(struct record *record)
{
    record->image = image_of(record->args[2]);
    record->name = (const char *)record->args[3];
    record->value = record_output(record, 0);
    if (!record->value)
        return;
    buffer_add_global(record, record->value, record_output(record, 1));
    if (strcmp(record->name, "exception_flag") == 0)
        flag_global_found(record->value, record->image);
}
