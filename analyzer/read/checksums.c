#include "analyzer/read/checksums.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "analyzer/read/ctf/packet_index.h"
#include "analyzer/read/upgrade/upgrade.h"
#include "common/read_file.h"
#include "common/text.h"
#include "format/process_event.h"
#include "format/sparse_file.h"
#include "format/trace_layout.h"

static bool holds_only_detail(const char *name)
{
    return is_stream_of(name, FLOW_CHANNEL) || g_str_has_prefix(name, TRACE_DUMPS "/");
}

/* As crc32() over that many zeros, in logarithmic time. zlib inverts the sum before and after. */
static uLong add_zeros(uLong sum, off_t count)
{
    return crc32_combine(sum ^ UINT32_MAX, 0, count) ^ UINT32_MAX;
}

/* -1 if it cannot be read. Most of a stored page is holes, which are not read. */
static json_int_t checksum(const char *path)
{
    int file = open_regular(path);
    if (file < 0)
        return -1;
    uint8_t block[1 << 16];
    uLong sum = crc32(0, NULL, 0);
    off_t at = 0, size = lseek(file, 0, SEEK_END);
    while (at < size) {
        struct extent data = next_extent(file, at, size);
        sum = add_zeros(sum, data.start - at);
        ssize_t count =
            pread(file, block, MIN(sizeof block, (size_t)(data.end - data.start)), data.start);
        if (count <= 0 && data.start < size)
            break;
        sum = crc32(sum, block, (uInt)MAX(count, 0));
        at = data.start + MAX(count, 0);
    }
    close(file);
    return at == size ? (json_int_t)sum : -1;
}

static void add_files(json_t *inventory, const char *folder, const GPtrArray *paths)
{
    FOR_EACH (const char, path, paths) {
        const char *name = path + strlen(folder) + 1;
        struct stat status;
        if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
            continue;
        json_t *entry = json_pack("[I]", (json_int_t)status.st_size);
        if (!is_stream_of(name, FLOW_CHANNEL))
            json_array_append_new(entry, json_integer(checksum(path)));
        json_object_set_new(inventory, name, entry);
    }
}

json_t *checksums_create(const char *folder)
{
    struct arena *arena = arena_create();
    json_t *inventory = json_object();
    add_files(inventory, folder, streams_list_files(arena, folder, NULL));
    add_files(inventory, folder,
              list_folder(arena, arena_printf(arena, "%s/" TRACE_PAGES, folder)));
    add_files(inventory, folder,
              list_folder(arena, arena_printf(arena, "%s/" TRACE_DUMPS, folder)));
    arena_destroy(arena);
    return inventory;
}

static void check_file(struct trace *trace, const char *name, const json_t *entry)
{
    g_autofree char *path = g_build_filename(trace->path, name, NULL);
    json_int_t size = json_integer_value(json_array_get(entry, 0));
    const json_t *sum = json_array_get(entry, 1);
    /* Lost events are counted elsewhere. Nothing else would show a lost gap or a wrong byte. */
    bool has_gaps = g_str_has_suffix(name, "/" PROCESS_LOG_FILE) || upgrade_knows_file(name);
    enum gap_kind loss = holds_only_detail(name) ? GAP_FLOW : has_gaps ? GAP_HOOKING : GAP_STATE;
    enum gap_kind change = is_stream_of(name, FLOW_CHANNEL) ? GAP_FLOW : GAP_HOOKING;
    struct stat status;
    if (stat(path, &status) != 0) {
        /* Some ways to archive a folder leave out its empty files. */
        if (errno != ENOENT)
            trace_add_gap(trace, loss, "cannot read the file %s: %s", name, g_strerror(errno));
        else if (size || loss == GAP_HOOKING)
            trace_add_gap(trace, loss, "the file %s is missing", name);
    } else if (status.st_size < size) {
        trace_add_gap(trace, loss, "the file %s has %lld of its %lld bytes", name,
                      (long long)status.st_size, size);
    } else if (status.st_size > size || (sum && checksum(path) != json_integer_value(sum))) {
        trace_add_gap(trace, change, "the file %s has changed since it was recorded", name);
    }
}

void checksums_check(struct trace *trace, json_t *inventory)
{
    const char *name;
    const json_t *entry;
    json_object_foreach(inventory, name, entry)
    {
        if (strstr(name, "../"))
            trace_add_gap(trace, GAP_STATE, TRACE_MANIFEST " lists a file outside the trace");
        else
            check_file(trace, name, entry);
    }
}
