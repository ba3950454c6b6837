#include "cli/processes/rings.h"

#include "common/process_log.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

/* Allocated whole: on a full tmpfs, a write to a hole would kill the program that made it. */
static struct event_ring *create_file(struct rings *rings)
{
    rings->lock = open(rings->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (rings->lock < 0)
        return NULL;
    void *ring = MAP_FAILED;
    if (fchmod(rings->lock, 0600) == 0 && flock(rings->lock, LOCK_EX) == 0 &&
        posix_fallocate(rings->lock, 0, sizeof(struct event_ring)) == 0)
        ring = mmap(NULL, sizeof(struct event_ring), PROT_READ | PROT_WRITE, MAP_SHARED,
                    rings->lock, 0);
    if (ring != MAP_FAILED)
        return ring;
    unlink(rings->path);
    return NULL;
}

static struct event_ring *create_fallback(char ***environment)
{
    *environment = g_environ_unsetenv(*environment, ENV_FALLBACK_RING);
    int id = shmget(IPC_PRIVATE, sizeof(struct event_ring), 0600);
    if (id < 0)
        return NULL;
    struct event_ring *ring = shmat(id, NULL, 0);
    /* Linux keeps it, and lets others attach, for as long as one process has it. */
    shmctl(id, IPC_RMID, NULL);
    if ((intptr_t)ring == -1)
        return NULL;
    g_autofree char *text = g_strdup_printf("%d", id);
    *environment = g_environ_setenv(*environment, ENV_FALLBACK_RING, text, true);
    return ring;
}

static bool label(struct event_ring *ring, const char *pages)
{
    if (ring) {
        g_strlcpy(ring->pages, pages, sizeof ring->pages);
        ring->user = getuid();
    }
    return ring;
}

bool rings_init(struct rings *rings, const char *pages, char ***environment)
{
    rings->path = g_build_filename(pages, EVENT_RING_FILE, NULL);
    bool has_file = label(rings->file = create_file(rings), pages);
    return label(rings->fallback = create_fallback(environment), pages) || has_file;
}

/* So that a process that outlives the run never waits for room. */
static void abandon(struct event_ring *ring)
{
    if (ring)
        __atomic_store_n(&ring->unread, true, __ATOMIC_RELAXED);
}

void rings_deinit(struct rings *rings)
{
    abandon(rings->file);
    abandon(rings->fallback);
    if (rings->file)
        munmap(rings->file, sizeof *rings->file);
    if (rings->fallback)
        shmdt(rings->fallback);
    if (rings->lock >= 0)
        close(rings->lock);
    g_free(rings->path);
}

static void collect(const struct process_event *event, void *events)
{
    g_ptr_array_add(events, process_event_copy(event));
}

static int compare_times(const void *left, const void *right)
{
    const struct process_event *a = *(void *const *)left, *b = *(void *const *)right;
    return (a->time > b->time) - (a->time < b->time);
}

void rings_read(const struct rings *rings, process_event_handler *handle, void *data)
{
    g_autoptr(GPtrArray) events = g_ptr_array_new_with_free_func(g_free);
    if (rings->file)
        event_ring_read(rings->file, collect, events);
    guint from_file = events->len;
    if (rings->fallback)
        event_ring_read(rings->fallback, collect, events);
    if (from_file && events->len > from_file)
        g_ptr_array_sort(events, compare_times);
    FOR_EACH (const struct process_event, event, events)
        handle(event, data);
}

static uint64_t lost_in(const struct event_ring *ring)
{
    return ring ? __atomic_load_n(&ring->lost, __ATOMIC_RELAXED) : 0;
}

uint64_t rings_lost(const struct rings *rings)
{
    return lost_in(rings->file) + lost_in(rings->fallback);
}
