#include "analyzer/read/ctf/packet_index.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/input_limits.h"
#include "common/read_file.h"
#include "common/text.h"
#include "format/trace_layout.h"

enum { DAMAGE_SKIPPED_MAX = 64 << 20 }; /* in search of the next packet */

static bool is_folder(DIR *parent, const struct dirent *entry)
{
    struct stat status;
    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    return fstatat(dirfd(parent), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISDIR(status.st_mode);
}

static void list_files(struct arena *arena, const char *folder, int depth, GPtrArray *files,
                       bool *too_deep)
{
    DIR *entries = opendir(folder);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        const char *name = entry->d_name;
        if (*name == '.' || strcmp(name, "index") == 0)
            continue;
        char *path = arena_adopt(arena, g_strconcat(folder, "/", name, NULL), g_free);
        if (!is_folder(entries, entry))
            g_ptr_array_add(files, path);
        else if (depth < CTF_DEPTH_MAX)
            list_files(arena, path, depth + 1, files, too_deep);
        else
            *too_deep = true;
    }
    closedir(entries);
}

static int compare_paths(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

GPtrArray *streams_list_files(struct arena *arena, const char *trace, bool *too_deep)
{
    GPtrArray *files = arena_list(arena);
    bool deep = false;
    list_files(arena, arena_printf(arena, "%s/" TRACE_CTF, trace), 0, files, &deep);
    g_ptr_array_sort(files, compare_paths);
    if (too_deep)
        *too_deep = deep;
    return files;
}

/* Stream files are named CHANNEL_CPU, or CHANNEL_CPU_TURN. */
bool is_stream_of(const char *path, const char *channel)
{
    const char *name = file_name(path);
    if (!g_str_has_prefix(name, channel))
        return false;
    name += strlen(channel);
    return *name == '_' && !name[strspn(name, "_0123456789")];
}

static bool read_header(int file, uint64_t offset, struct packet_header *header)
{
    return pread(file, header, sizeof *header, (off_t)offset) == sizeof *header &&
           header->magic == PACKET_MAGIC && header->content_size / 8 >= sizeof *header &&
           header->content_size <= header->packet_size && header->packet_size % 8 == 0;
}

static void scan_packets(int file, struct stream_file *stream)
{
    uint64_t size = (uint64_t)lseek(file, 0, SEEK_END), skipped = 0;
    for (uint64_t at = 0; at < size && skipped < DAMAGE_SKIPPED_MAX;) {
        struct packet packet = {.offset = at};
        if (!read_header(file, at, &packet.header)) {
            at += PACKET_ALIGNMENT - at % PACKET_ALIGNMENT;
            skipped += PACKET_ALIGNMENT;
            continue;
        }
        packet.size = MIN(packet.header.packet_size / 8, size - at);
        if (stream->whole_size == at && packet.size == packet.header.packet_size / 8)
            stream->whole_size += packet.size;
        stream->discarded = MAX(stream->discarded, packet.header.events_discarded);
        if (MIN(packet.header.content_size / 8, packet.size) > sizeof packet.header)
            g_array_append_val(stream->packets, packet);
        at += packet.size;
    }
    stream->damaged = stream->whole_size != size;
}

static void destroy_array(void *array)
{
    g_array_unref(array);
}

static struct stream_file *scan_file(struct arena *arena, const char *path, const char *channel)
{
    const char *cpu = file_name(path) + strlen(channel) + 1;
    int file = open_regular(path);
    if (file < 0 && errno == ENOENT && strcmp(channel, FLOW_CHANNEL) == 0)
        return NULL; /* a running job drops its oldest */
    struct stream_file *stream = ARENA_NEW(arena, struct stream_file);
    *stream = (struct stream_file){
        .path = path,
        .stream = arena_printf(arena, "%.*s", (int)(strchrnul(cpu, '_') - path), path),
        .packets =
            arena_adopt(arena, g_array_new(FALSE, FALSE, sizeof(struct packet)), destroy_array),
        .damaged = true};
    if (file >= 0) {
        scan_packets(file, stream);
        close(file);
    }
    return stream;
}

GPtrArray *streams_scan(struct arena *arena, const GPtrArray *files, const char *channel)
{
    GPtrArray *streams = arena_list(arena);
    FOR_EACH (const char, path, files) {
        struct stream_file *file =
            is_stream_of(path, channel) ? scan_file(arena, path, channel) : NULL;
        if (file)
            g_ptr_array_add(streams, file);
    }
    return streams;
}
