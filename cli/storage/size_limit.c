#include "cli/storage/size_limit.h"

#include "cli/storage/flow_files.h"
#include "cli/storage/free_space.h"
#include "cli/storage/page_archive.h"
#include "common/error.h"
#include "format/limits.h"
#include "format/page.h"
#include "format/trace_layout.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MIB = 1024 * 1024,
    BLOCK = 512,
    FLOW_FILES = FLOW_FILE_NAMES / 4, /* so that names never wrap around onto a file that is kept */
    TEMPORARY_SHARE = 4,              /* of the free disk */
    NAMED_SHARE = 2,
    MARGIN_SHARE = 8, /* for the symbols, and for what grows between two looks */
    RESERVE = 4 * MIB,
    SPARE = MIB / 2,
    HELD_SHARE = 32, /* of the free disk, for each of those two: the program may need it */
    RESERVE_MINIMUM = MIB / 8,
    LASTING_MINIMUM = 2 * MIB,
    PROCESS_COST = 64 * 1024, /* more than a small program leaves that cannot be dropped */
    MEASURE_PERIOD_US = 5 * 1000 * 1000, /* the trace may be on a server that many ranks share */
    PAGES_AT_EASE = 4 * MIB,
    PAGES_SHARE = 16, /* of the limit, past which ended pages are archived too */
    PERIOD_MIN_MS = 100,
    PERIOD_MAX_MS = 2000,
    IDLE_RATIO = 20, /* of resting to working */
};

/* Some sandboxes count the holes of a file as taken, and a live page is mostly one. */
static uint64_t room_taken(const char *path)
{
    struct stat info;
    if (lstat(path, &info) != 0)
        return 0;
    uint64_t size = (uint64_t)info.st_blocks * BLOCK;
    int page =
        size > MIB && g_str_has_suffix(path, PAGE_SUFFIX) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (page < 0)
        return size;
    uint64_t used = (uint64_t)page_file_used(page);
    close(page);
    return MIN(size, used);
}

/* Not counting what lies in its subfolders. */
static uint64_t folder_size(const char *path)
{
    uint64_t size = 0;
    g_autoptr(GDir) dir = path ? g_dir_open(path, 0, NULL) : NULL;
    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *file = g_build_filename(path, name, NULL);
        size += room_taken(file);
    }
    return size;
}

static uint64_t disk_share(const struct workspace *workspace, uint64_t used)
{
    return (free_space_in(workspace->trace) + used) /
           (workspace->options->output ? NAMED_SHARE : TEMPORARY_SHARE);
}

static uint64_t minus(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

/*
 * Lets in only as many more processes as fit beside the `lasting` bytes that cannot be dropped, so
 * the limit holds however fast they come, and however late our next look is.
 */
static void admit_processes(struct size_limit *size_limit, uint64_t lasting)
{
    uint64_t room = minus(MAX(size_limit->limit - size_limit->limit / 4, LASTING_MINIMUM), lasting);
    size_limit->measured_arrivals = SESSION_GET(size_limit->session_state->arrivals);
    SESSION_SET(size_limit->session_state->arrivals_max,
                MIN(size_limit->measured_arrivals + room / PROCESS_COST, UINT32_MAX));
}

static bool admission_is_half_used(const struct size_limit *size_limit)
{
    const struct session_state *session_state = size_limit->session_state;
    uint32_t since = SESSION_GET(session_state->arrivals) - size_limit->measured_arrivals;
    return since > (session_state->arrivals_max - size_limit->measured_arrivals) / 2;
}

static struct session_state *create_session_state(const char *home, char **error)
{
    g_autofree char *path = g_build_filename(home, SESSION_FILE, NULL);
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct session_state *session_state = MAP_FAILED;
    if (fd >= 0 && fchmod(fd, 0660) == 0 &&
        (errno = posix_fallocate(fd, 0, sizeof *session_state)) == 0)
        session_state =
            mmap(NULL, sizeof *session_state, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (session_state == MAP_FAILED)
        error_set_errno(error, "cannot create %s", path);
    if (fd >= 0)
        close(fd);
    if (session_state == MAP_FAILED)
        return NULL;
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    for (size_t i = 0; i < SESSION_WRITERS; i++)
        pthread_mutex_init(&session_state->writers[i].life, &attributes);
    pthread_mutexattr_destroy(&attributes);
    return session_state;
}

bool size_limit_init(struct size_limit *size_limit, const struct workspace *workspace, char **error)
{
    *size_limit = (struct size_limit){.workspace = workspace, .reserve = -1};
    if (!(size_limit->session_state = create_session_state(workspace->lttng_home, error)))
        return false;
    uint64_t share = disk_share(workspace, 0);
    uint64_t wanted = MIN(workspace->options->max_size, share) / FLOW_FILES;
    uint64_t file_size = MAX(MIN(wanted, file_size_limit()) / FLOW_PACKET, 1) * FLOW_PACKET;
    size_limit->most = size_limit->limit = workspace->options->max_size;
    size_limit->session_state->flow_file_size = file_size;
    size_limit->session_state->ctf_limit = MIN(size_limit->most / 2, file_size * FLOW_FILES);
    admit_processes(size_limit, 0);

    uint64_t held = free_space_in(workspace->trace) / HELD_SHARE;
    g_autofree char *path = g_build_filename(workspace->ctf, SPARE_FILE, NULL);
    int spare = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (spare >= 0) {
        fallocate(spare, FALLOC_FL_KEEP_SIZE, 0, (off_t)MIN(SPARE, held));
        close(spare);
    }
    size_limit->reserve = open(workspace->trace, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    size_limit->session_state->reserve = CLAMP(held, RESERVE_MINIMUM, RESERVE);
    if (size_limit->reserve >= 0)
        fallocate(size_limit->reserve, FALLOC_FL_KEEP_SIZE, 0,
                  (off_t)size_limit->session_state->reserve);
    return true;
}

void size_limit_release(struct size_limit *size_limit)
{
    if (size_limit->reserve >= 0)
        close(size_limit->reserve);
    size_limit->reserve = -1;
    if (!size_limit->session_state)
        return;
    g_autofree char *spare = g_build_filename(size_limit->workspace->ctf, SPARE_FILE, NULL);
    unlink(spare);
    SESSION_SET(size_limit->session_state->stopping, true);
}

void size_limit_deinit(struct size_limit *size_limit)
{
    size_limit_release(size_limit);
    if (size_limit->session_state)
        munmap(size_limit->session_state, sizeof *size_limit->session_state);
    size_limit->session_state = NULL;
}

static void free_shared_memory(struct size_limit *size_limit)
{
    const struct workspace *workspace = size_limit->workspace;
    g_autoptr(GDir) dir = g_dir_open(workspace->pages, 0, NULL);
    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *path = g_build_filename(workspace->pages, name, NULL);
        if (g_str_has_suffix(name, PAGE_SUFFIX))
            size_limit->ended_size += ended_page_move(workspace, path);
    }
}

static gint64 cpu_time_us(void)
{
    struct timespec time = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * G_USEC_PER_SEC + time.tv_nsec / 1000;
}

static void measure_trace(struct size_limit *size_limit, uint64_t pages)
{
    const struct workspace *workspace = size_limit->workspace;
    struct session_state *session_state = size_limit->session_state;
    struct ctf_size ctf = flow_files_measure(workspace->ctf);
    uint64_t dumps = folder_size(workspace->dumps);
    uint64_t files = size_limit->ended_size + folder_size(workspace->trace);

    size_limit->limit =
        MIN(size_limit->most, disk_share(workspace, ctf.flow + ctf.other + dumps + files));
    uint64_t room = minus(size_limit->limit - size_limit->limit / MARGIN_SHARE, pages + files);
    uint64_t ctf_limit =
        MIN(minus(room, dumps), ctf.other + session_state->flow_file_size * FLOW_FILES);
    SESSION_SET(session_state->ctf_limit, ctf_limit);
    if (ctf.flow + ctf.other > ctf_limit)
        flow_files_prune(workspace->ctf, ctf_limit, 0);

    /* A busy process's page shrinks when it is archived, so shared memory counts only in part. */
    admit_processes(size_limit, ctf.other + files + MIN(pages, size_limit->limit / PAGES_SHARE));
}

int size_limit_enforce(struct size_limit *size_limit)
{
    const char *folder = size_limit->workspace->pages;
    gint64 began = cpu_time_us(), now = g_get_monotonic_time();
    uint64_t pages = folder_size(folder);
    uint64_t at_ease = MIN(PAGES_AT_EASE, size_limit->limit / PAGES_SHARE);
    if (pages > MIN(at_ease, free_space_in(folder) / 4)) {
        free_shared_memory(size_limit);
        pages = folder_size(folder);
    }
    uint64_t all_pages = pages + size_limit->ended_size;
    if (now >= size_limit->next_measure || all_pages > size_limit->measured_pages + MIB / 2 ||
        admission_is_half_used(size_limit) || size_limit->session_state->stopping) {
        measure_trace(size_limit, pages);
        size_limit->next_measure = now + MEASURE_PERIOD_US;
        size_limit->measured_pages = all_pages;
    }
    size_limit->measured_pages = MIN(size_limit->measured_pages, all_pages);
    return (int)CLAMP((cpu_time_us() - began) * IDLE_RATIO / 1000, PERIOD_MIN_MS, PERIOD_MAX_MS);
}

char *size_limit_find_gap(const struct size_limit *size_limit)
{
    if (SESSION_GET(size_limit->session_state->disk_full))
        return g_strdup("the disk that holds the trace was full, so events are missing");
    uint32_t refused = SESSION_GET(size_limit->session_state->refused);
    if (!refused)
        return NULL;
    return g_strdup_printf("%u process%s went unrecorded, because the records of earlier ones had "
                           "used up %s",
                           refused, refused == 1 ? "" : "es",
                           size_limit->limit < size_limit->most ? "the trace's share of the disk"
                                                                : "--max-size");
}
