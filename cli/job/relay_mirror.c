#include "cli/job/relay_mirror.h"

#include "common/arena.h"
#include "common/error.h"
#include "common/read_file.h"
#include "format/page.h"
#include "format/process_event.h"
#include "format/stall_file.h"
#include "format/trace_layout.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A stream file that LTTng has started anew has another first packet header. */
enum { BLOCK = 64 * 1024, HEAD_SIZE = 128, DEPTH_MAX = 8 };
enum { LONG_WAIT_US = 2 * G_USEC_PER_SEC };

struct copy {
    struct relay_stream stream;
    bool open, ended;
    uint64_t size, pass;
    char *sum; /* of the head of a file that only grows, and of the whole of any other */
};

struct mirror {
    const struct relay_address *address;
    const char *trace, *name;
    struct relay_link link;
    bool connected, last;
    uint64_t pass;
    char *failure;      /* of the last pass */
    gint64 timed_out;   /* when a pass last failed after a long wait */
    GHashTable *copies; /* by path in the trace */
};

static void destroy_copy(void *copy)
{
    g_free(((struct copy *)copy)->sum);
    g_free(copy);
}

struct mirror *mirror_create(const struct relay_address *address, const char *trace,
                             const char *name)
{
    struct mirror mirror = {
        .address = address,
        .trace = trace,
        .name = name,
        .link = {-1, -1},
        .copies = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, destroy_copy)};
    return g_memdup2(&mirror, sizeof mirror);
}

void mirror_destroy(struct mirror *mirror)
{
    relay_link_deinit(&mirror->link);
    g_hash_table_unref(mirror->copies);
    g_free(mirror->failure);
    g_free(mirror);
}

static bool only_grows(const char *path)
{
    return g_str_has_prefix(path, TRACE_CTF "/");
}

/* A relay cannot remove a file. These mean nothing when empty. */
static bool may_be_emptied(const char *path)
{
    return only_grows(path) || g_str_has_prefix(path, TRACE_LIVE "/");
}

/* Any other file that may yet vanish waits for the end. */
static bool is_sent_early(const char *path)
{
    if (g_str_has_prefix(path, TRACE_PAGES "/"))
        return g_str_has_suffix(path, PAGE_SUFFIX) ||
               g_str_has_suffix(path, "/" PROCESS_LOG_FILE) || g_str_has_suffix(path, STALL_SUFFIX);
    return may_be_emptied(path) || strcmp(path, TRACE_SYMBOLS) == 0 ||
           strcmp(path, TRACE_SOURCES) == 0;
}

/* LTTng's indexes, and drafts. */
static bool is_needless(const char *path)
{
    return *basename(path) == '.' || strcmp(basename(path), "index") == 0;
}

static char *checksum(int file, uint64_t size)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_MD5);
    guchar block[BLOCK];
    ssize_t count;
    for (uint64_t at = 0; (count = pread(file, block, MIN(BLOCK, size - at), (off_t)at)) > 0;
         at += count)
        g_checksum_update(sum, block, count);
    return g_strdup(g_checksum_get_string(sum));
}

static bool close_copy(const struct mirror *mirror, struct copy *copy, char **error)
{
    bool was_open = copy->open;
    copy->open = false;
    return !was_open || relay_stream_close(&mirror->link, &copy->stream, error);
}

static bool restart_copy(const struct mirror *mirror, const char *path, struct copy *copy,
                         char **error)
{
    g_autofree char *remote = g_build_filename(mirror->name, path, NULL);
    copy->size = 0;
    copy->open = close_copy(mirror, copy, error) &&
                 relay_stream_open(&mirror->link, remote, &copy->stream, error);
    return copy->open;
}

static bool send_rest(const struct mirror *mirror, const char *path, struct copy *copy, int file,
                      uint64_t size, char **error)
{
    char block[BLOCK];
    while (copy->size < size) {
        ssize_t count = pread(file, block, MIN(BLOCK, size - copy->size), (off_t)copy->size);
        if (count <= 0)
            return count == 0 || FAIL_ERRNO(error, "cannot read %s", path);
        if (!relay_stream_write(&mirror->link, &copy->stream, block, count, error))
            return false;
        copy->size += count;
    }
    return true;
}

static bool update_copy(const struct mirror *mirror, const char *path, struct copy *copy, int file,
                        char **error)
{
    off_t end =
        g_str_has_suffix(path, PAGE_SUFFIX) ? page_file_used(file) : lseek(file, 0, SEEK_END);
    uint64_t size = (uint64_t)MAX(end, 0);
    bool grows = only_grows(path);
    g_autofree char *sum = checksum(file, grows ? MIN(size, HEAD_SIZE) : size);
    bool same = g_strcmp0(sum, copy->sum) == 0 && size >= copy->size;
    if (same && size == copy->size)
        return true;
    if (!(same && copy->open) && !restart_copy(mirror, path, copy, error))
        return false;
    g_free(copy->sum);
    /* A page may change between the sum and the sending, and even change back. */
    copy->sum = grows ? g_steal_pointer(&sum) : NULL;
    if (!send_rest(mirror, path, copy, file, size, error))
        return false;
    if (grows)
        return true;
    g_autofree char *after = checksum(file, size);
    if (strcmp(after, sum) == 0)
        copy->sum = g_steal_pointer(&after);
    return close_copy(mirror, copy, error);
}

static bool send_file(struct mirror *mirror, const char *path, char **error)
{
    g_autofree char *local = g_build_filename(mirror->trace, path, NULL);
    int file = open_regular(local);
    if (file < 0)
        return !mirror->last || FAIL_ERRNO(error, "cannot read %s", local);
    struct copy *copy = g_hash_table_lookup(mirror->copies, path);
    if (!copy) {
        copy = g_new0(struct copy, 1);
        g_hash_table_insert(mirror->copies, g_strdup(path), copy);
    }
    copy->pass = mirror->pass;
    /* The page of a process that has ended is a link, and there may be thousands. */
    bool settled = copy->ended && copy->sum && !mirror->last;
    copy->ended = g_file_test(local, G_FILE_TEST_IS_SYMLINK);
    bool ok = settled || update_copy(mirror, path, copy, file, error);
    close(file);
    return ok;
}

/* Follows links, since the pages of a growing trace are behind one. */
static bool send_folder(struct mirror *mirror, struct arena *arena, const char *folder, int depth,
                        char **error)
{
    GPtrArray *entries = list_folder(arena, folder);
    FOR_EACH (const char, entry, entries) {
        const char *path = entry + strlen(mirror->trace) + 1;
        struct stat info;
        if (stat(entry, &info) != 0 || is_needless(path) || strcmp(path, TRACE_MANIFEST) == 0)
            continue;
        if (S_ISDIR(info.st_mode) && depth < DEPTH_MAX &&
            !send_folder(mirror, arena, entry, depth + 1, error))
            return false;
        if (S_ISREG(info.st_mode) && (mirror->last || is_sent_early(path)) &&
            !send_file(mirror, path, error))
            return false;
    }
    return true;
}

/* Empties the files that were dropped, as for --max-size, and at the end closes the rest. */
static bool settle(struct mirror *mirror, char **error)
{
    GHashTableIter at;
    void *path, *value;
    g_hash_table_iter_init(&at, mirror->copies);
    while (g_hash_table_iter_next(&at, &path, &value)) {
        struct copy *copy = value;
        bool dropped = copy->pass != mirror->pass && may_be_emptied(path);
        if (dropped && !restart_copy(mirror, path, copy, error))
            return false;
        if ((dropped || mirror->last) && !close_copy(mirror, copy, error))
            return false;
        if (dropped)
            g_hash_table_iter_remove(&at);
    }
    return true;
}

static void forget_copy(void *path, void *value, void *unused)
{
    (void)path;
    (void)unused;
    struct copy *copy = value;
    copy->open = false;
    g_clear_pointer(&copy->sum, g_free);
}

/* The manifest says that a trace is finished, so its final version goes last. */
static bool send_all(struct mirror *mirror)
{
    gint64 began = g_get_monotonic_time();
    bool just_waited = mirror->timed_out && began - mirror->timed_out < LONG_WAIT_US;
    char **error = &mirror->failure;
    g_clear_pointer(error, g_free);
    struct arena *arena = arena_create();
    mirror->pass++;
    mirror->connected = (mirror->connected ||
                         relay_link_init(&mirror->link, mirror->address, just_waited, error)) &&
                        (mirror->last || g_hash_table_contains(mirror->copies, TRACE_MANIFEST) ||
                         send_file(mirror, TRACE_MANIFEST, error)) &&
                        send_folder(mirror, arena, mirror->trace, 0, error) &&
                        settle(mirror, error) &&
                        (!mirror->last || send_file(mirror, TRACE_MANIFEST, error));
    arena_destroy(arena);
    if (!mirror->connected) {
        gint64 now = g_get_monotonic_time();
        mirror->timed_out = now - began > LONG_WAIT_US ? now : 0;
        relay_link_deinit(&mirror->link);
        g_hash_table_remove(mirror->copies, TRACE_MANIFEST);
        g_hash_table_foreach(mirror->copies, forget_copy, NULL);
    }
    return mirror->connected;
}

bool mirror_update(struct mirror *mirror)
{
    return send_all(mirror);
}

bool mirror_complete(struct mirror *mirror, char **error)
{
    mirror->last = true;
    /* An old connection may have died unnoticed, with a relay that has since been restarted. */
    if (mirror->connected && send_all(mirror))
        return true;
    /* A link that has come back takes a new connection at once, while the old one backs off. */
    g_autofree char *earlier = mirror->timed_out ? g_strdup(mirror->failure) : NULL;
    return send_all(mirror) || FAIL(error, "%s", earlier ? earlier : mirror->failure);
}
