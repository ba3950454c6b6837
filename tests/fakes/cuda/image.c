#include "tests/fakes/cuda/image.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WRAPPER_MAGIC 0x466243b1
#define FATBIN_MAGIC 0xba55ed50
#define NEWEST_PTX 90

enum { ENTRY_PTX = 1, ENTRY_CUBIN = 2 };
enum { FLAG_COMPRESSED = 0x2000 | 0x8000, FLAG_A = 0x100000, FLAG_F = 0x200000 };

struct fatbin_header {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
};

struct fatbin_entry {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size;
    uint32_t compressed_size, options;
    uint16_t minor, major;
    uint32_t sm, name_offset, name_size;
    uint64_t flags;
};

static CUresult read_fatbin(struct image *image, const char *data, size_t size)
{
    struct fatbin_header header;
    if (size < sizeof header)
        return CUDA_ERROR_INVALID_IMAGE;
    memcpy(&header, data, sizeof header);
    if (header.header_size > size || header.size > size - header.header_size)
        return CUDA_ERROR_INVALID_IMAGE;
    image->size = header.header_size + header.size;
    struct fatbin_entry entry;
    for (size_t at = header.header_size; at < image->size; at += entry.header_size + entry.size) {
        size_t left = image->size - at;
        if (left < sizeof entry)
            return CUDA_ERROR_INVALID_IMAGE;
        memcpy(&entry, data + at, sizeof entry);
        if (entry.header_size < sizeof entry || entry.header_size > left ||
            entry.size > left - entry.header_size)
            return CUDA_ERROR_INVALID_IMAGE;
        if (entry.kind != ENTRY_PTX && entry.kind != ENTRY_CUBIN)
            continue;
        struct image_entry found = {entry.kind == ENTRY_PTX, (int)entry.sm, 0,
                                    entry.major * 10 + entry.minor};
        if (entry.flags & (FLAG_A | FLAG_F))
            found.variant = entry.flags & FLAG_A ? 'a' : 'f';
        APPEND(image->entries, image->count, found);
        if (found.is_ptx && !image->ptx && !(entry.flags & FLAG_COMPRESSED))
            image->ptx = strndup(data + at + entry.header_size, entry.size);
    }
    return CUDA_SUCCESS;
}

static CUresult read_cubin(struct image *image, const char *data, size_t size)
{
    Elf64_Ehdr header;
    if (size < sizeof header)
        return CUDA_ERROR_INVALID_IMAGE;
    memcpy(&header, data, sizeof header);
    image->size = header.e_shoff + (size_t)header.e_shnum * header.e_shentsize;
    if (header.e_machine != EM_CUDA || image->size > size)
        return CUDA_ERROR_INVALID_IMAGE;
    unsigned sm = header.e_ident[EI_ABIVERSION] >= 8 ? header.e_flags >> 8 : header.e_flags;
    APPEND(image->entries, image->count, ((struct image_entry){.sm = (int)(sm & 0xff)}));
    return CUDA_SUCCESS;
}

static CUresult read_ptx(struct image *image, const char *text)
{
    const char *version = strstr(text, ".version");
    const char *target = strstr(text, ".target");
    struct image_entry entry = {.is_ptx = true};
    int major, minor;
    if (!version)
        return CUDA_ERROR_INVALID_IMAGE;
    if (sscanf(version, ".version %d.%d", &major, &minor) != 2 || !target ||
        sscanf(target, ".target sm_%d%c", &entry.sm, &entry.variant) < 1)
        return CUDA_ERROR_INVALID_PTX;
    if (entry.variant != 'a' && entry.variant != 'f')
        entry.variant = 0;
    entry.ptx_version = major * 10 + minor;
    APPEND(image->entries, image->count, entry);
    image->bare_ptx = true;
    image->ptx = strdup(text);
    return CUDA_SUCCESS;
}

static bool has_magic(const void *data, uint32_t magic)
{
    return strncmp(data, (const char *)&magic, sizeof magic) == 0;
}

CUresult image_init(struct image *image, const void *data, size_t size)
{
    *image = (struct image){0};
    if (size == SIZE_MAX && has_magic(data, WRAPPER_MAGIC))
        data = ((const void *const *)data)[1];
    CUresult result;
    if (has_magic(data, FATBIN_MAGIC))
        result = read_fatbin(image, data, size);
    else if (strncmp(data, ELFMAG, SELFMAG) == 0)
        result = read_cubin(image, data, size);
    else
        result = read_ptx(image, data);
    if (result == CUDA_SUCCESS)
        image->bytes = duplicate(data, image->size);
    else
        image_deinit(image);
    return result;
}

void image_deinit(struct image *image)
{
    free(image->entries);
    free(image->ptx);
    free(image->bytes);
    *image = (struct image){0};
}

static bool fits(const struct image_entry *entry, int sm)
{
    if (entry->variant == 'a')
        return entry->sm == sm;
    return entry->sm <= sm && ((entry->is_ptx && !entry->variant) || entry->sm / 10 == sm / 10);
}

CUresult image_judge(const struct image *image, int sm)
{
    bool too_new = false;
    for (size_t i = 0; i < image->count; i++) {
        const struct image_entry *entry = &image->entries[i];
        if (entry->is_ptx && entry->ptx_version > NEWEST_PTX)
            too_new |= image->bare_ptx || fits(entry, sm);
        else if (fits(entry, sm))
            return CUDA_SUCCESS;
    }
    if (too_new)
        return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    return image->bare_ptx ? CUDA_ERROR_INVALID_PTX : CUDA_ERROR_NO_BINARY_FOR_GPU;
}
