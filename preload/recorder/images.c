/* Modules and libraries, and the device code that each holds. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "format/image.h"
#include "preload/recorder/map.h"
#include "preload/recorder/program.h"

static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct map by_handle; /* the values are ids */
    uint32_t count;
} images;

static size_t read_memory(const struct image_source *source, uint64_t at, void *to, size_t size)
{
    (void)source;
    return peek(at, to, size);
}

static size_t read_file(const struct image_source *source, uint64_t at, void *to, size_t size)
{
    ssize_t count = pread(source->descriptor, to, size, (off_t)at);
    return count < 0 ? 0 : (size_t)count;
}

static bool read_codes(uint64_t address, const char *path, struct image_codes *codes)
{
    if (!path)
        return image_read(&(struct image_source){.read = read_memory, .in_memory = true}, address,
                          codes);
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return false;
    bool read = image_read(&(struct image_source){.read = read_file, .descriptor = file}, 0, codes);
    close(file);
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

void image_loading(struct record *record)
{
    (void)record;
}

void image_loaded(struct record *record)
{
    /* After a fault every load fails, whatever it holds. */
    if (api_error_is_sticky(record->result) || record->result == CUDA_ERROR_DEINITIALIZED)
        return;
    enum api_role role = record->api->role;
    bool links = role == ROLE_LINK_DATA || role == ROLE_LINK_FILE;
    bool from_file = role == ROLE_LOAD_FILE || role == ROLE_LINK_FILE;
    uint64_t source = record->args[links ? 2 : 1];
    const char *path = from_file ? (const char *)source : NULL;
    char *full_path = path ? realpath(path, NULL) : NULL;

    struct image_codes codes;
    char text[IMAGE_TEXT_SIZE] = "";
    if (source && read_codes(source, path, &codes))
        image_codes_format(&codes, text);
    record->image = ADD(images.count, 1);
    EMIT(image, .id = record->image, .call = record->api->name, .address = from_file ? 0 : source,
         .path = full_path ? full_path : path, .code = text, .result = record->result,
         .stack = record_stack(record));
    free(full_path);
    if (!links) {
        record->value = record_output(record, 0);
        remember(record->value, record->image);
    }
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
