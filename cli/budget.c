#include "cli/budget.h"

#include "cli/ended_pages.h"
#include "cli/error.h"
#include "cli/flow_files.h"
#include "cli/room.h"
#include "cli/session.h"
#include "format/bounds.h"
#include "format/page_size.h"
#include "format/run.h"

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
    GAP_FILES_MAX = 256,
    SURVEY_PERIOD_US = 5 * 1000 * 1000, /* the trace may be on a server that many ranks share */
    PAGES_AT_EASE = 4 * MIB,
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
    return (room_in(workspace->trace) + used) /
           (workspace->options->output ? NAMED_SHARE : TEMPORARY_SHARE);
}

static struct board *create_board(const char *home, char **error)
{
    g_autofree char *path = g_build_filename(home, BOARD_FILE, NULL);
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct board *board = MAP_FAILED;
    if (fd >= 0 && fchmod(fd, 0660) == 0 && (errno = posix_fallocate(fd, 0, sizeof *board)) == 0)
        board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (board == MAP_FAILED)
        error_set_errno(error, "cannot create %s", path);
    if (fd >= 0)
        close(fd);
    if (board == MAP_FAILED)
        return NULL;
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    for (size_t i = 0; i < BOARD_WRITERS; i++)
        pthread_mutex_init(&board->writers[i].life, &attributes);
    pthread_mutexattr_destroy(&attributes);
    return board;
}

bool budget_init(struct budget *budget, const struct workspace *workspace, char **error)
{
    *budget = (struct budget){.workspace = workspace, .reserve = -1};
    if (!(budget->board = create_board(workspace->lttng_home, error)))
        return false;
    uint64_t share = disk_share(workspace, 0);
    uint64_t file_size =
        session_flow_file_size(MIN(workspace->options->max_size, share) / FLOW_FILES);
    budget->most = budget->limit = workspace->options->max_size;
    budget->board->flow_file_size = file_size;
    budget->board->ctf_limit = MIN(budget->most / 2, file_size * FLOW_FILES);

    uint64_t held = room_in(workspace->trace) / HELD_SHARE;
    g_autofree char *path = g_build_filename(workspace->ctf, SPARE_FILE, NULL);
    int spare = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (spare >= 0) {
        fallocate(spare, FALLOC_FL_KEEP_SIZE, 0, (off_t)MIN(SPARE, held));
        close(spare);
    }
    budget->reserve = open(workspace->trace, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    budget->board->reserve = CLAMP(held, RESERVE_MINIMUM, RESERVE);
    if (budget->reserve >= 0)
        fallocate(budget->reserve, FALLOC_FL_KEEP_SIZE, 0, (off_t)budget->board->reserve);
    return true;
}

void budget_release(struct budget *budget)
{
    if (budget->reserve >= 0)
        close(budget->reserve);
    budget->reserve = -1;
    if (!budget->board)
        return;
    g_autofree char *spare = g_build_filename(budget->workspace->ctf, SPARE_FILE, NULL);
    unlink(spare);
    BOARD_SET(budget->board->stopping, true);
}

void budget_deinit(struct budget *budget)
{
    budget_release(budget);
    if (budget->board)
        munmap(budget->board, sizeof *budget->board);
    budget->board = NULL;
}

/* The gap files that stay already say that the record is incomplete. */
static void free_shared_memory(struct budget *budget)
{
    unsigned gaps = 0;
    const struct workspace *workspace = budget->workspace;
    g_autoptr(GDir) dir = g_dir_open(workspace->pages, 0, NULL);
    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *path = g_build_filename(workspace->pages, name, NULL);
        if (g_str_has_suffix(name, PAGE_SUFFIX))
            budget->ended_size += ended_page_move(workspace, path);
        else if (g_str_has_suffix(name, GAP_SUFFIX) && ++gaps > GAP_FILES_MAX)
            unlink(path);
    }
}

static uint64_t minus(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static gint64 cpu_time_us(void)
{
    struct timespec time = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * G_USEC_PER_SEC + time.tv_nsec / 1000;
}

static void survey_trace(struct budget *budget, uint64_t pages)
{
    const struct workspace *workspace = budget->workspace;
    struct board *board = budget->board;
    struct ctf_size ctf = flow_files_measure(workspace->ctf);
    uint64_t dumps = folder_size(workspace->dumps);
    uint64_t files = budget->ended_size + folder_size(workspace->trace);

    budget->limit = MIN(budget->most, disk_share(workspace, ctf.flow + ctf.other + dumps + files));
    uint64_t room = minus(budget->limit - budget->limit / MARGIN_SHARE, pages + files);
    uint64_t ctf_limit = MIN(minus(room, dumps), ctf.other + board->flow_file_size * FLOW_FILES);
    BOARD_SET(board->ctf_limit, ctf_limit);
    if (ctf.flow + ctf.other > ctf_limit)
        flow_files_prune(workspace->ctf, ctf_limit, 0);

    /* Only what cannot be dropped counts, and a disk that others have filled may empty again. */
    uint64_t lasting = ctf.other + files;
    BOARD_SET(board->refusing, lasting > MAX(budget->limit - budget->limit / 4, LASTING_MINIMUM));
}

int budget_enforce(struct budget *budget)
{
    const char *folder = budget->workspace->pages;
    gint64 began = cpu_time_us(), now = g_get_monotonic_time();
    uint64_t pages = folder_size(folder);
    if (pages > MIN(PAGES_AT_EASE, room_in(folder) / 4)) {
        free_shared_memory(budget);
        pages = folder_size(folder);
    }
    uint64_t all_pages = pages + budget->ended_size;
    if (now >= budget->next_survey || all_pages > budget->surveyed_pages + MIB / 2 ||
        budget->board->stopping) {
        survey_trace(budget, pages);
        budget->next_survey = now + SURVEY_PERIOD_US;
        budget->surveyed_pages = all_pages;
    }
    budget->surveyed_pages = MIN(budget->surveyed_pages, all_pages);
    return (int)CLAMP((cpu_time_us() - began) * IDLE_RATIO / 1000, PERIOD_MIN_MS, PERIOD_MAX_MS);
}

char *budget_find_gap(const struct budget *budget)
{
    if (BOARD_GET(budget->board->disk_full))
        return g_strdup("the disk that holds the trace was full, so events are missing");
    uint32_t refused = BOARD_GET(budget->board->refused);
    if (!refused)
        return NULL;
    return g_strdup_printf("%u process%s went unrecorded, because the records of earlier ones had "
                           "used up %s",
                           refused, refused == 1 ? "" : "es",
                           budget->limit < budget->most ? "the trace's share of the disk"
                                                        : "--max-size");
}
