/* Opens a file and hands it to the reader for its kind. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/binary/scan.h"

#define STUB_ENTRY_MAX 4096

bool scan_fail(struct scan *scan, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (!scan->error)
        scan->error = scan->member ? g_strdup_printf("%s(%s): %s", scan->path, scan->member, text)
                                   : g_strdup_printf("%s: %s", scan->path, text);
    return false;
}

bool scan_damaged(struct scan *scan, uint64_t offset, const char *why)
{
    return scan_fail(scan, "damaged at byte %" PRIu64 ": %s", offset, why);
}

GMappedFile *scan_map(struct scan *scan, const char *path)
{
    struct stat status;
    GMappedFile *file = NULL;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0 || fstat(descriptor, &status) != 0) {
        scan_fail(scan, "%s", strerror(errno));
    } else if (!S_ISREG(status.st_mode)) {
        scan_fail(scan, "%s", S_ISDIR(status.st_mode) ? strerror(EISDIR) : "not a regular file");
    } else {
        g_autoptr(GError) error = NULL;
        file = g_mapped_file_new_from_fd(descriptor, false, &error);
        if (!file)
            scan_fail(scan, "%s", error->message);
    }
    if (descriptor >= 0)
        close(descriptor);
    return file;
}

/* The device linker's output for no inputs is a cubin of a few kilobytes for each target. */
static bool could_be_stub(const GArray *entries)
{
    for (unsigned i = 0; i < entries->len; i++) {
        const struct image_entry *entry = &g_array_index(entries, struct image_entry, i);
        if (entry->code.kind != CODE_CUBIN ||
            (entry->part_size ? entry->part_size : entry->size) > STUB_ENTRY_MAX)
            return false;
    }
    return true;
}

bool scan_fatbins(struct scan *scan, const struct bytes *bytes, const struct fatbins *fatbins)
{
    for (uint64_t at = fatbins->start;;) {
        while (at < fatbins->end && bytes->data[at] == 0)
            at++;
        if (at == fatbins->end)
            return true;
        struct image_walk walk = summary_walk(scan, bytes);
        walk.limit = fatbins->end;
        if (!image_walk_fatbin(&walk, at))
            return scan_damaged(scan, walk.error_at,
                                walk.error ? walk.error : "a fat binary should begin here");
        void *found;
        bool other = fatbins->roles && g_hash_table_lookup_extended(
                                           fatbins->roles, GSIZE_TO_POINTER(at), NULL, &found);
        enum role role = other ? GPOINTER_TO_UINT(found) : fatbins->role;
        if (!other && role == ROLE_STUB && !could_be_stub(scan->entries))
            role = ROLE_EMBEDDED;
        summary_image(scan, role, at);
        at = walk.end;
    }
}

void scan_embedded(struct scan *scan, const struct bytes *bytes, uint64_t start, uint64_t end)
{
    /* The magic, version 1, and the header's size. memchr for a rare byte outruns memmem. */
    static const uint8_t signature[] = {0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0};
    for (uint64_t at = start; at + sizeof signature <= end; at++) {
        const uint8_t *hit =
            memchr(bytes->data + at + 1, signature[1], end - at - sizeof signature + 1);
        if (!hit)
            return;
        at = (uint64_t)(hit - 1 - bytes->data);
        if (memcmp(hit - 1, signature, sizeof signature) != 0)
            continue;
        struct image_walk walk = summary_walk(scan, bytes);
        walk.limit = end;
        if (image_walk_fatbin(&walk, at)) {
            summary_image(scan, ROLE_EMBEDDED, at);
            at = walk.end - 1;
        }
    }
}

static bool scan_fatbin_file(struct scan *scan, const struct bytes *bytes)
{
    struct image_walk walk = summary_walk(scan, bytes);
    if (!image_walk_fatbin(&walk, 0) && !walk.error)
        return false;
    scan->type = "fat binary";
    return scan_fatbins(scan, bytes, &(struct fatbins){.end = bytes->size, .role = ROLE_MODULE});
}

static size_t read_bytes(const struct image_source *source, uint64_t at, void *to, size_t size)
{
    const struct bytes *bytes = (const struct bytes *)source;
    if (at >= bytes->size)
        return 0;
    size = MIN(size, bytes->size - at);
    memcpy(to, bytes->data + at, size);
    return size;
}

bool scan_any(struct scan *scan, const void *data, uint64_t size)
{
    static bool (*const readers[])(struct scan *, const struct bytes *) = {
        scan_elf, scan_archive, scan_fatbin_file, scan_ptx};
    struct bytes bytes = {.source.read = read_bytes, .data = data, .size = size};
    for (size_t i = 0; size > 0 && !scan->error && i < G_N_ELEMENTS(readers); i++)
        if (readers[i](scan, &bytes))
            return true;
    return false;
}

static const char *describe_foreign(const void *data, size_t size)
{
    static const struct {
        const char *magic, *description;
    } kinds[] = {
        {"#!", "a script; name the library or program that it runs"},
        {"MZ", "a Windows program or library; only ELF ones can be read"},
        {"PK\3\4", "a zip archive or wheel; unpack it and name a file in it"},
        {"BC\xc0\xde", "LLVM bitcode, which is not yet compiled for a GPU"},
        {"\xed\x43\x4e\x7f", "bare LTO code; name the object or fat binary that holds it"},
    };
    if (size == 0)
        return "the file is empty";
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        size_t length = strlen(kinds[i].magic);
        if (size >= length && memcmp(data, kinds[i].magic, length) == 0)
            return kinds[i].description;
    }
    return "not an executable, library, object, fat binary, cubin or PTX file "
           "(PTX must be UTF-8, or UTF-16 with a byte-order mark)";
}

static void group_destroy(void *group)
{
    g_free(((struct group *)group)->member);
    g_free(group);
}

struct binary *binary_create_from(const char *path, const void *data, size_t size, char **error)
{
    struct binary *binary = g_new0(struct binary, 1);
    binary->groups = g_ptr_array_new_with_free_func(group_destroy);
    binary->target_summaries = g_ptr_array_new_with_free_func(g_free);
    struct scan scan = {.binary = binary, .path = path};
    summary_init(&scan);
    bool read = scan_any(&scan, data, size) || scan_fail(&scan, "%s", describe_foreign(data, size));
    summary_deinit(&scan);
    if (!read) {
        *error = scan.error;
        binary_destroy(binary);
        return NULL;
    }
    binary->type = scan.type;
    return binary;
}

struct binary *binary_create(const char *path, char **error)
{
    struct scan scan = {.path = path};
    g_autoptr(GMappedFile) file = scan_map(&scan, path);
    if (!file) {
        *error = scan.error;
        return NULL;
    }
    return binary_create_from(path, g_mapped_file_get_contents(file),
                              g_mapped_file_get_length(file), error);
}

void binary_destroy(struct binary *binary)
{
    if (!binary)
        return;
    g_ptr_array_unref(binary->groups);
    g_ptr_array_unref(binary->target_summaries);
    g_free(binary);
}

uint64_t binary_images(const struct binary *binary)
{
    return binary->by_role[ROLE_MODULE] + binary->by_role[ROLE_LINKED] +
           binary->by_role[ROLE_RELOCATABLE] + binary->by_role[ROLE_EMBEDDED];
}
