/*
 * A thread listens to the news of the job's processes while the command runs. It is no subreaper
 * and no ptrace, since a program could tell.
 */
#include "cli/processes/monitor.h"

#include "cli/processes/survivors.h"
#include "cli/processes/untraced.h"
#include "cli/storage/manifest.h"
#include "common/procfs.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <sys/stat.h>

#define LOOK_INTERVAL (250 * MILLISECOND)
#define LINGER_INTERVAL (20 * MILLISECOND)

enum { FIFO_SIZE = 1024 * 1024, BATCH_US = 1000 };

static struct watch {
    char *fifo_path, *exits_path;
    int fifo, failure;
    size_t capacity;
    char *buffer;
    const struct fallback_shm *box;
    uint32_t heard[FALLBACK_SHM_SIGNALS]; /* the serial last seen in each of its slots */
    struct process_table *process_table;
    struct untraced *untraced;
    uint64_t stored_version, ended;
    pthread_t thread;
    bool stop;
} watch;

/* Held by whoever works on the watch. A fork must not copy one of GLib's locks from the thread. */
static pthread_mutex_t working = PTHREAD_MUTEX_INITIALIZER;

static void begin_work(void)
{
    pthread_mutex_lock(&working);
}

static void end_work(void)
{
    pthread_mutex_unlock(&working);
}

/* From senders that cannot open the FIFO: another user, or one with no free descriptor. */
static void hear_box(void)
{
    for (size_t i = 0; watch.box && i < FALLBACK_SHM_SIGNALS; i++) {
        uint32_t serial = __atomic_load_n(&watch.box->signals[i].serial, __ATOMIC_ACQUIRE);
        if (serial == watch.heard[i])
            continue;
        if (serial - watch.heard[i] > FALLBACK_SHM_SIGNALS)
            process_table_note_lost_events(watch.process_table);
        watch.heard[i] = serial;
        struct process_event event = watch.box->signals[i].event;
        event.name[sizeof event.name - 1] = 0;
        if (event.kind == PROC_SIGNAL || event.kind == PROC_SIGNAL_TO_DESCENDANT)
            process_table_handle_event(watch.process_table, &event);
    }
}

static void hear_all(void)
{
    /* Records are written whole and we take all there is, so none is ever split. */
    ssize_t size = read(watch.fifo, watch.buffer, watch.capacity);
    hear_box();
    if (size > 0 && (size_t)size > watch.capacity / 2)
        process_table_note_lost_events(watch.process_table);
    struct process_event event;
    for (ssize_t at = 0; at + (ssize_t)sizeof event <= size; at += event.text_size) {
        memcpy(&event, watch.buffer + at, sizeof event);
        at += (ssize_t)sizeof event;
        if (event.text_size > MIN(PROC_TEXT_MAX, size - at) || event.kind > PROC_INTERRUPT)
            return;
        char text[PROC_TEXT_MAX + 2];
        memcpy(text, watch.buffer + at, event.text_size);
        text[event.text_size] = text[event.text_size + 1] = 0;
        event.name[sizeof event.name - 1] = 0;
        if (event.kind) {
            process_table_handle_event(watch.process_table, &event);
            untraced_hear(watch.untraced, &event, text);
        }
    }
}

static bool store(void)
{
    uint64_t version =
        process_table_version(watch.process_table) + untraced_version(watch.untraced);
    if (version == watch.stored_version && (!watch.ended || !version))
        return true;
    if (process_table_deaths_dropped(watch.process_table))
        untraced_add_gap(watch.untraced, "", false,
                         g_strdup("so many processes died that only the first and the last are "
                                  "reported"));
    json_auto_t *process_exits =
        json_pack("{sososI}", "deaths", process_table_deaths(watch.process_table), "gaps",
                  untraced_gaps(watch.untraced), "ended", (json_int_t)watch.ended);
    g_autofree char *draft = g_strconcat(watch.exits_path, ".new", NULL);
    /* Renamed into place, for readers of a growing trace. */
    bool stored = json_dump_file(process_exits, draft, JSON_COMPACT) == 0 &&
                  chmod(draft, 0600) == 0 && rename(draft, watch.exits_path) == 0;
    if (stored)
        watch.stored_version = version;
    else
        unlink(draft);
    return stored;
}

/* Until then, or until there is something to do. The news comes first: it says who is to blame. */
static void listen_until(uint64_t time)
{
    struct pollfd sources[] = {
        {.fd = watch.fifo, .events = POLLIN},
        {.fd = process_table_descriptor(watch.process_table), .events = POLLIN}};
    uint64_t now = clock_now();
    end_work();
    /* A storm of short processes must not pay for waking us each time. */
    if (time > now)
        g_usleep(BATCH_US);
    poll(sources, 2, time > now ? (int)((time - now) / MILLISECOND) + 1 : 0);
    begin_work();
    hear_all();
    if (sources[1].revents)
        process_table_note_ends(watch.process_table);
}

static void *listen_to_job(void *unused)
{
    (void)unused;
    begin_work();
    uint64_t next_look = clock_now() + LOOK_INTERVAL;
    while (!__atomic_load_n(&watch.stop, __ATOMIC_ACQUIRE)) {
        uint64_t next_start = untraced_look(watch.untraced, false);
        listen_until(MIN(next_look, next_start));
        if (clock_now() >= next_look) {
            process_table_poll(watch.process_table, false);
            store();
            next_look = clock_now() + LOOK_INTERVAL;
        }
    }
    end_work();
    return NULL;
}

static void release(void)
{
    if (watch.fifo >= 0)
        close(watch.fifo);
    unlink(watch.fifo_path);
    untraced_destroy(watch.untraced);
    process_table_destroy(watch.process_table);
    g_free(watch.buffer);
    g_free(watch.fifo_path);
    g_free(watch.exits_path);
    watch = (struct watch){.failure = watch.failure};
}

static int start_listening(void)
{
    if (mkfifo(watch.fifo_path, 0600) != 0 || chmod(watch.fifo_path, 0600) != 0)
        return errno;
    watch.fifo = open(watch.fifo_path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (watch.fifo < 0)
        return errno;
    fcntl(watch.fifo, F_SETPIPE_SZ, FIFO_SIZE);
    int capacity = fcntl(watch.fifo, F_GETPIPE_SZ);
    watch.capacity = capacity > 0 ? (size_t)capacity : FIFO_SIZE;
    watch.buffer = g_malloc(watch.capacity);
    pthread_atfork(begin_work, end_work, end_work);
    return pthread_create(&watch.thread, NULL, listen_to_job, NULL);
}

void process_monitor_prepare(const struct workspace *workspace, const struct fallback_shm *box)
{
    watch.box = box;
    watch.fifo = -1;
    watch.fifo_path = g_build_filename(workspace->pages, PROCESS_EVENTS_FILE, NULL);
    watch.exits_path = g_build_filename(workspace->pages, PROCESS_EXITS_FILE, NULL);
    watch.process_table = process_table_create(workspace->pages);
    watch.untraced = untraced_create(workspace->pages, watch.process_table);
    watch.failure = start_listening();
    if (watch.failure)
        release();
}

static void tell(struct process_event event)
{
    event.pid = getpid();
    event.time = clock_now();
    /* A full FIFO is noticed by its reader. */
    if (watch.process_table && write(watch.fifo, &event, sizeof event) < 0)
        return;
}

void process_monitor_note_signal(int signal, pid_t sender)
{
    struct process_event event = {PROC_INTERRUPT, .other = sender, .value = signal};
    g_autofree char *name = procfs_name(sender);
    g_strlcpy(event.name, name, sizeof event.name);
    tell(event);
}

static void report_survivors(const GArray *survivors, json_t *manifest)
{
    bool reported = false;
    for (guint i = 0; i < survivors->len; i++) {
        const struct survivor *survivor = &g_array_index(survivors, struct survivor, i);
        g_autofree char *name = procfs_name(survivor->pid);
        if (survivor->cuda_likelihood == CUDA_CERTAIN && !reported)
            manifest_add_gap(manifest, g_strdup_printf("process %d (%s) outlived the command, and "
                                                       "its later calls were not recorded",
                                                       survivor->pid, name));
        else if (survivor->cuda_likelihood == CUDA_POSSIBLE)
            untraced_add_gap(watch.untraced, name, false,
                             g_strdup_printf("process %d (%s) outlived the command, so any later "
                                             "use of CUDA there was not recorded",
                                             survivor->pid, name));
        reported |= survivor->cuda_likelihood == CUDA_CERTAIN;
    }
}

static void await_survivors(const char *pages, json_t *manifest)
{
    for (;;) {
        listen_until(0);
        g_autoptr(GArray) survivors = survivors_find(pages, watch.process_table);
        if (!survivors_worth_waiting(survivors, clock_now() - watch.ended)) {
            report_survivors(survivors, manifest);
            return;
        }
        for (uint64_t next = clock_now() + LINGER_INTERVAL; clock_now() < next;) {
            uint64_t next_start = untraced_look(watch.untraced, false);
            listen_until(MIN(next, next_start));
        }
    }
}

void process_monitor_finish(const struct workspace *workspace, json_t *manifest, pid_t command,
                            int status)
{
    if (watch.failure) {
        manifest_add_gap(manifest, g_strdup_printf("cannot follow the command's processes: %s",
                                                   g_strerror(watch.failure)));
        return;
    }
    __atomic_store_n(&watch.stop, true, __ATOMIC_RELEASE);
    tell((struct process_event){0});
    pthread_join(watch.thread, NULL);
    begin_work();
    hear_all();
    watch.ended = clock_now();
    process_table_handle_event(
        watch.process_table, &(struct process_event){PROC_REAPED, .pid = getpid(), .other = command,
                                                     .value = status, .time = watch.ended});
    await_survivors(workspace->pages, manifest);
    hear_all();
    process_table_poll(watch.process_table, true);
    untraced_look(watch.untraced, true);
    if (!store())
        manifest_add_gap(manifest, g_strdup("cannot store how the command's processes ended"));
    release();
    end_work();
}
