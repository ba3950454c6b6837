#include "analyzer/read/ctf/packet_filter.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/read/ctf/metadata.h"
#include "analyzer/read/ctf/packet_index.h"
#include "common/input_limits.h"
#include "common/read_file.h"
#include "common/text.h"

#define COMPLAIN(packet_filter, ...)                                                               \
    g_ptr_array_add((packet_filter)->problems,                                                     \
                    (void *)arena_printf((packet_filter)->arena, __VA_ARGS__))

struct period {
    uint64_t from, to;
};

static int create_file(const char *path)
{
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static bool write_text(const char *path, const char *text)
{
    int file = create_file(path);
    if (file < 0)
        return false;
    errno = ENOSPC;
    bool ok = write(file, text, strlen(text)) == (ssize_t)strlen(text);
    return close(file) == 0 && ok;
}

static bool stage_metadata(struct staging *packet_filter, const char *source, const char *folder)
{
    size_t size, whole;
    const char *path = arena_printf(packet_filter->arena, "%s/" METADATA, source);
    g_autofree char *data = read_bounded(path, METADATA_FILE_MAX, &size);
    if (!data) {
        if (errno == EFBIG)
            COMPLAIN(packet_filter, "the CTF metadata is over the limit of %d MiB",
                     METADATA_FILE_MAX >> 20);
        else
            COMPLAIN(packet_filter, "cannot read the CTF metadata: %s", g_strerror(errno));
        return false;
    }
    g_autofree char *text = metadata_unpack(data, size, &whole);
    if (whole != size || !*text)
        COMPLAIN(packet_filter, "the CTF metadata cannot be read past byte %zu", whole);
    if (!*text)
        return false;
    g_autofree char *fewer =
        packet_filter->left_out ? metadata_without(text, packet_filter->left_out) : NULL;
    g_autofree char *shorter = metadata_shorten(fewer ? fewer : text);
    if (mkdir(folder, 0700) == 0 &&
        write_text(arena_printf(packet_filter->arena, "%s/" METADATA, folder), shorter))
        return true;
    COMPLAIN(packet_filter, "cannot write to %s: %s", folder, g_strerror(errno));
    return false;
}

/* A packet that is cut short becomes a smaller one, so that its first events can be read. */
static bool copy_packet(int source, int copy, const struct packet *packet)
{
    struct packet_header header = packet->header;
    header.packet_size = packet->size * 8;
    header.content_size = MIN(header.content_size, header.packet_size);
    if (write(copy, &header, sizeof header) != sizeof header)
        return false;
    off_t at = (off_t)(packet->offset + sizeof header);
    off_t end = (off_t)(packet->offset + packet->size);
    while (at < end && sendfile(copy, source, &at, (size_t)(end - at)) > 0)
        continue;
    return at == end;
}

static bool copy_packets(int source, const char *to, const GPtrArray *packets)
{
    int copy = create_file(to);
    bool ok = copy >= 0;
    FOR_EACH (const struct packet, packet, packets)
        ok = ok && copy_packet(source, copy, packet);
    return copy >= 0 && close(copy) == 0 && ok;
}

/* By descriptor, since a running job may unlink the file. */
static bool link_to(int source, const char *to)
{
    g_autofree char *target = g_strdup_printf("/proc/self/fd/%d", source);
    return access(target, R_OK) == 0 && symlink(target, to) == 0;
}

static void close_file(void *file)
{
    close(GPOINTER_TO_INT(file));
}

static const struct packet *packet_at(const struct stream_file *file, guint index)
{
    return &g_array_index(file->packets, struct packet, index);
}

/* Takes in the stream's nearest packet on each side. */
static struct period widen(const struct selection *selection, const GPtrArray *files)
{
    struct period period = {0, UINT64_MAX};
    FOR_EACH (const struct stream_file, file, files)
        for (guint i = 0; i < file->packets->len; i++) {
            const struct packet_header *header = &packet_at(file, i)->header;
            if (header->end < selection->from)
                period.from = MAX(period.from, header->end);
            if (header->begin > selection->to)
                period.to = MIN(period.to, header->begin);
        }
    return period;
}

static void stage_file(struct staging *packet_filter, const struct stream_file *file,
                       struct period period, const char *folder)
{
    g_autoptr(GPtrArray) wanted = g_ptr_array_new();
    for (guint i = 0; i < file->packets->len; i++) {
        const struct packet *packet = packet_at(file, i);
        if (packet->header.end >= period.from && packet->header.begin <= period.to) {
            g_ptr_array_add(wanted, (void *)packet);
            packet_filter->bytes += packet->size;
        }
    }
    if (!wanted->len)
        return;
    g_autofree char *staged = g_build_filename(folder, file_name(file->path), NULL);
    int source = open_regular(file->path);
    if (source < 0 && errno == ENOENT)
        return;
    if (source >= 0) {
        arena_adopt(packet_filter->arena, GINT_TO_POINTER(source), close_file);
        bool as_it_is = !file->damaged && wanted->len == file->packets->len;
        if ((as_it_is && link_to(source, staged)) || copy_packets(source, staged, wanted))
            return;
    }
    COMPLAIN(packet_filter, "cannot prepare %s for reading: %s", file_name(file->path),
             g_strerror(errno));
    unlink(staged);
}

/* A list of files for each stream that has events. A stream's files are next to each other. */
static GPtrArray *find_streams(struct arena *arena, const struct selection *selection)
{
    GPtrArray *paths = streams_list_files(arena, selection->trace, NULL);
    GPtrArray *files = streams_scan(arena, paths, selection->channel);
    GPtrArray *streams = arena_list(arena), *stream = NULL;
    const char *name = "";
    FOR_EACH (struct stream_file, file, files) {
        if (!file->packets->len)
            continue;
        if (!stream || strcmp(name, file->stream) != 0)
            g_ptr_array_add(streams, stream = arena_list(arena));
        name = file->stream;
        g_ptr_array_add(stream, file);
    }
    return streams;
}

/* Each folder with a metadata file is a CTF trace of its own; LTTng makes one for each user. */
static const char *stage_folder(struct staging *packet_filter, const struct stream_file *file,
                                const char *scratch, GHashTable *staged)
{
    char *source = arena_adopt(packet_filter->arena, g_path_get_dirname(file->path), g_free);
    if (!g_hash_table_contains(staged, source)) {
        const char *folder =
            arena_printf(packet_filter->arena, "%s/%u", scratch, g_hash_table_size(staged));
        bool ok = stage_metadata(packet_filter, source, folder);
        g_hash_table_insert(staged, source, ok ? (void *)folder : NULL);
        if (ok)
            g_ptr_array_add(packet_filter->folders, (void *)folder);
    }
    return g_hash_table_lookup(staged, source);
}

void packet_filter_init(struct staging *packet_filter, const struct selection *selection,
                        const char *scratch, GHashTable *left_out)
{
    struct arena *arena = arena_create();
    *packet_filter =
        (struct staging){arena, arena_list(arena), arena_list(arena), .left_out = left_out};
    GHashTable *staged = arena_table(arena, g_str_hash, g_str_equal);
    GPtrArray *streams = find_streams(arena, selection);
    FOR_EACH (const GPtrArray, files, streams) {
        int place = packet_filter->streams++;
        if (selection->stream != ALL_STREAMS && selection->stream != place)
            continue;
        const char *folder = stage_folder(packet_filter, files->pdata[0], scratch, staged);
        struct period period = widen(selection, files);
        for (guint i = 0; folder && i < files->len; i++)
            stage_file(packet_filter, files->pdata[i], period, folder);
    }
}

void packet_filter_deinit(struct staging *packet_filter)
{
    arena_destroy(packet_filter->arena);
}
