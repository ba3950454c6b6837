/*
 * Most images stay where they were: in a library, a file, or a compiler's cache in memory. A hash
 * shows that later. Some programs free or delete theirs straight after the load, so small ones are
 * copied too.
 */
#include "preload/recorder/resources/image_bytes.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "preload/recorder/dispatch.h"
#include "preload/recorder/map.h"

#define COPIES_BUDGET (512 << 10)
#define COPIES_MAX 256
#define TEXT_MAX (64 << 20)
#define BLOCK 4096
#define BLOCKS_HASHED 32

struct kept {
    uint64_t start, size, hash;
    void *copy;       /* or NULL */
    bool has_lines;   /* so it is most likely the user's own code */
    bool is_replaced; /* the copy is all that is left */
    char path[];      /* empty for one in memory */
};

static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct map by_id;
    struct kept *copies[COPIES_MAX]; /* oldest first */
    size_t copy_count, copy_bytes;
} images;

static size_t read_memory(const struct image_source *source, uint64_t at, void *to, size_t size)
{
    (void)source;
    return safe_read(at, to, size);
}

static size_t read_file(const struct image_source *source, uint64_t at, void *to, size_t size)
{
    ssize_t count = pread(source->descriptor, to, size, (off_t)at);
    return count < 0 ? 0 : (size_t)count;
}

const struct image_source image_in_memory = {.read = read_memory, .in_memory = true};

struct image_source image_in_file(const char *path)
{
    return (struct image_source){.read = read_file,
                                 .descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
}

static uint64_t text_size(const struct image_source *source, uint64_t start, char *block)
{
    uint64_t size = 0;
    while (size < TEXT_MAX) {
        /* A read that runs into an unmapped page may give nothing at all. */
        size_t wanted = BLOCK - (start + size) % BLOCK;
        size_t length = strnlen(block, source->read(source, start + size, block, wanted));
        size += length;
        if (length < wanted)
            break;
    }
    return size;
}

static bool accept_entry(const struct image_entry *entry, void *unused)
{
    (void)entry;
    (void)unused;
    return true;
}

static uint64_t measure(const struct image_source *source, uint64_t start, char *block)
{
    struct image_walk walk = {.source = source, .limit = UINT64_MAX, .visit = accept_entry};
    if (image_walk_fatbin(&walk, start))
        return walk.end - start;
    uint64_t size = image_cubin_size(source, start);
    return size ? size : text_size(source, start, block);
}

/* Of a large image, blocks spread from its first to its last. */
static uint64_t hash_bytes(const struct image_source *source, const struct kept *kept,
                           uint64_t *block)
{
    uint64_t hash = 1, blocks = (kept->size + BLOCK - 1) / BLOCK;
    uint64_t count = blocks < BLOCKS_HASHED ? blocks : BLOCKS_HASHED;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t at = (i ? i * (blocks - 1) / (count - 1) : 0) * BLOCK, left = kept->size - at;
        memset(block, 0, BLOCK);
        source->read(source, kept->start + at, block, left < BLOCK ? left : BLOCK);
        for (size_t word = 0; word < BLOCK / sizeof *block; word++)
            hash = hash_mix(hash, block[word]);
    }
    return hash;
}

static struct image_source source_open(const struct kept *kept)
{
    return kept->path[0] ? image_in_file(kept->path) : image_in_memory;
}

static void source_close(const struct image_source *source)
{
    if (!source->in_memory && source->descriptor >= 0)
        close(source->descriptor);
}

/* Without a size, it is part of a library: reading it would only bring pages in from the disk. */
static bool is_unchanged(const struct kept *kept, void *block)
{
    struct image_source source = source_open(kept);
    bool is_same = !kept->size || hash_bytes(&source, kept, block) == kept->hash;
    source_close(&source);
    return is_same;
}

static void drop_copy(size_t index)
{
    struct kept *kept = images.copies[index];
    free(kept->copy);
    kept->copy = NULL;
    images.copy_bytes -= kept->size;
    memmove(images.copies + index, images.copies + index + 1,
            (--images.copy_count - index) * sizeof(void *));
}

static bool has_room(size_t size)
{
    return images.copy_count < COPIES_MAX && images.copy_bytes + size <= COPIES_BUDGET;
}

/* An original that has outlasted later loads is likely to stay, so its copy goes first. */
static bool make_room(const struct kept *wanted, void *block)
{
    for (size_t i = 0; i < images.copy_count && !has_room(wanted->size);) {
        struct kept *kept = images.copies[i];
        kept->is_replaced = kept->is_replaced || !is_unchanged(kept, block);
        if (kept->is_replaced)
            i++;
        else
            drop_copy(i);
    }
    for (size_t i = 0; i < images.copy_count && !has_room(wanted->size);) {
        if (images.copies[i]->has_lines)
            i++;
        else
            drop_copy(i);
    }
    while (wanted->has_lines && !has_room(wanted->size))
        drop_copy(0);
    return has_room(wanted->size);
}

static bool holds(const void *bytes, size_t size, const char *text)
{
    return memmem(bytes, size, text, strlen(text)) != NULL;
}

static void copy_bytes(const struct image_source *source, struct kept *kept)
{
    kept->copy = malloc(kept->size);
    if (kept->copy && source->read(source, kept->start, kept->copy, kept->size) == kept->size) {
        kept->has_lines =
            holds(kept->copy, kept->size, ".debug_line") || holds(kept->copy, kept->size, ".file");
        return;
    }
    free(kept->copy);
    kept->copy = NULL;
}

static struct kept *kept_create(uint64_t address, const char *path, void *block)
{
    size_t path_size = path ? strlen(path) + 1 : 1;
    struct kept *kept = calloc(1, sizeof *kept + path_size);
    if (!kept)
        return NULL;
    memcpy(kept->path, path ? path : "", path_size);
    struct fatbin_wrapper wrapper = {0};
    if (!path)
        safe_read(address, &wrapper, sizeof wrapper);
    if (wrapper.magic == FATBIN_WRAPPER_MAGIC) {
        kept->start = wrapper.data;
        return kept;
    }
    struct image_source source = source_open(kept);
    kept->start = address;
    kept->size = measure(&source, address, block);
    kept->hash = hash_bytes(&source, kept, block);
    if (kept->size && kept->size <= COPIES_BUDGET)
        copy_bytes(&source, kept);
    source_close(&source);
    return kept;
}

static void kept_destroy(struct kept *kept)
{
    for (size_t i = 0; kept && kept->copy && i < images.copy_count; i++)
        if (images.copies[i] == kept)
            drop_copy(i);
    if (kept)
        free(kept->copy);
    free(kept);
}

/* It outlives an unload, which is often the very call that learns of a fault. */
void image_bytes_keep(uint32_t image, uint64_t address, const char *path)
{
    void *block = malloc(BLOCK);
    struct kept *kept = block ? kept_create(address, path, block) : NULL;
    pthread_mutex_lock(&images.lock);
    kept_destroy(map_remove(&images.by_id, image));
    if (kept && !map_put(&images.by_id, image, kept)) {
        kept_destroy(kept);
    } else if (kept && kept->copy && make_room(kept, block)) {
        images.copies[images.copy_count++] = kept;
        images.copy_bytes += kept->size;
    } else if (kept) {
        free(kept->copy);
        kept->copy = NULL;
    }
    pthread_mutex_unlock(&images.lock);
    free(block);
}

static void visit_kept(uint32_t image, const struct kept *kept, void *block,
                       void (*visit)(const struct image_bytes *bytes, void *data), void *data)
{
    if (!kept->copy && !is_unchanged(kept, block))
        return;
    struct image_source source = kept->copy ? image_in_memory : source_open(kept);
    visit(&(struct image_bytes){image, &source, kept->copy ? (uint64_t)kept->copy : kept->start,
                                kept->size, kept->path},
          data);
    source_close(&source);
}

void image_bytes_visit(uint32_t image, void (*visit)(const struct image_bytes *bytes, void *data),
                       void *data)
{
    void *block = malloc(BLOCK);
    pthread_mutex_lock(&images.lock);
    const struct kept *kept = map_get(&images.by_id, image);
    if (kept && block)
        visit_kept(image, kept, block, visit, data);
    pthread_mutex_unlock(&images.lock);
    free(block);
}
