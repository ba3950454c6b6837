#include "analyzer/device_code/store.h"

#include <lz4.h>
#include <string.h>
#include <zstd.h>

#include "analyzer/device_code/describe.h"
#include "common/json.h"
#include "common/read_file.h"
#include "common/text.h"
#include "format/image.h"
#include "format/saved_code.h"
#include "format/trace_layout.h"

/* The first two are for a whole run, and the last for one process. */
enum { SECONDS_MAX = 10, FACTS_SIZE_MAX = 8 << 20, UNPACKED_MAX = 512 << 20 };

/* No disassembler is started with less than a second left. */
enum { HASTE_US = 300 * 1000 };

struct reader {
    struct arena *arena;
    struct surroundings surroundings;
    GPtrArray *kernels;
    const char *path; /* of the current image */
    GPtrArray *images;
    uint64_t unpacked;
};

/* Empty if it is damaged or too large. */
static struct cursor unpack(struct reader *reader, const struct saved_record *record,
                            struct cursor packed)
{
    if (record->compression == COMPRESSION_NONE) {
        /* libelf needs it aligned. */
        packed.at = arena_copy(reader->arena, packed.at, packed.left);
        return packed;
    }
    size_t size = record->unpacked_size;
    char *bytes = size <= UNPACKED_MAX - reader->unpacked ? g_try_malloc(size) : NULL;
    if (!bytes)
        return (struct cursor){0};
    arena_adopt(reader->arena, bytes, g_free);
    reader->unpacked += size;
    size_t got = record->compression == COMPRESSION_ZSTD
                     ? ZSTD_decompress(bytes, size, packed.at, packed.left)
                     : (size_t)LZ4_decompress_safe((const char *)packed.at, bytes, (int)packed.left,
                                                   (int)size);
    if (got > size || record->part_size > got || record->part_offset > got - record->part_size)
        return (struct cursor){0};
    if (record->part_size)
        memmove(bytes, bytes + record->part_offset, got = record->part_size);
    return (struct cursor){.at = (uint8_t *)bytes, .left = got};
}

static void read_text(struct reader *reader, const struct saved_record *record, char *text)
{
    struct arena *arena = reader->arena;
    if (record->kind == SAVED_VARIABLE) {
        char *name = strsep(&text, "=");
        g_hash_table_insert(reader->surroundings.variables, name, text);
    } else if (record->kind == SAVED_LIBRARY) {
        g_ptr_array_add(reader->surroundings.libraries, text);
    } else if (record->kind == SAVED_FOLDER && *text == '/') {
        reader->surroundings.folder = text;
    } else if (record->kind == SAVED_IMAGE) {
        reader->path = text;
        reader->images = arena_list(arena);
    } else if (record->kind == SAVED_KERNEL && reader->kernels->len < SAVED_KERNELS_MAX) {
        CODE_ADD(arena, reader->kernels, struct saved_kernel, record->kernel, text, reader->path,
                 reader->images, NULL);
    }
}

static void read_records(struct reader *reader, struct cursor saved)
{
    struct saved_record record;
    while (saved.left >= sizeof record) {
        memcpy(&record, cursor_take(&saved, sizeof record).at, sizeof record);
        struct cursor data = cursor_take(&saved, record.size);
        if (saved.failed)
            break;
        if (record.kind != SAVED_CODE) {
            char *text = g_strndup((const char *)data.at, data.left);
            read_text(reader, &record, arena_adopt(reader->arena, text, g_free));
        } else if (data.left && (data = unpack(reader, &record, data)).left) {
            g_ptr_array_add(reader->images, arena_copy(reader->arena, &data, sizeof data));
        }
    }
}

static size_t size_of(const json_t *json)
{
    return json_dumpb(json, NULL, 0, JSON_COMPACT);
}

void device_code_add_saved(json_t *facts, uint64_t process, struct cursor saved, int64_t deadline)
{
    struct arena *arena = arena_create();
    struct reader reader = {
        .arena = arena,
        .surroundings = {arena_table(arena, g_str_hash, g_str_equal), arena_list(arena), "/"},
        .kernels = arena_list(arena),
        .path = "",
        .images = arena_list(arena)};
    read_records(&reader, saved);
    kernels_describe(arena, &reader.surroundings, reader.kernels, deadline);
    size_t size = size_of(facts);
    FOR_EACH (const struct saved_kernel, kernel, reader.kernels) {
        json_t *json = kernel->code ? kernel_code_to_json(kernel->code) : NULL;
        g_autofree char *key = device_code_key(process, kernel->id);
        if (json && (size += size_of(json)) <= FACTS_SIZE_MAX)
            json_object_set(facts, key, json);
        json_decref(json);
    }
    arena_destroy(arena);
}

bool device_code_store(const char *folder, const char *trace, bool in_haste, char **error)
{
    gint64 deadline =
        g_get_monotonic_time() + (in_haste ? HASTE_US : (gint64)SECONDS_MAX * G_USEC_PER_SEC);
    struct arena *arena = arena_create();
    json_t *facts = json_object();
    const GPtrArray *paths = list_folder(arena, folder);
    FOR_EACH (const char, path, paths) {
        if (!g_str_has_suffix(path, SAVED_CODE_SUFFIX) || g_get_monotonic_time() >= deadline)
            continue;
        size_t size;
        g_autofree char *saved = read_bounded(path, SAVED_BYTES_MAX, &size);
        if (saved)
            device_code_add_saved(facts, g_ascii_strtoull(file_name(path), NULL, 16),
                                  (struct cursor){.at = (uint8_t *)saved, .left = size}, deadline);
    }
    g_autofree char *stored = g_build_filename(trace, TRACE_DEVICE_CODE, NULL);
    bool ok = !json_object_size(facts) ||
              json_store(facts, JSON_COMPACT, stored, "the lines of device code", error);
    json_decref(facts);
    arena_destroy(arena);
    return ok;
}
