/*
 * A thread listens to the news of the job's processes while the command runs. It is no subreaper
 * and no tracer, since a program could tell.
 */
#include "cli/descendants.h"

#include "cli/lingering.h"
#include "cli/manifest.h"
#include "cli/procfs.h"
#include "cli/untraced.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <sys/stat.h>

#define LOOK_INTERVAL MILLISECONDS(250)
#define LINGER_INTERVAL MILLISECONDS(20)

enum { FIFO_SIZE = 1024 * 1024, BATCH_US = 1000 };

static struct watch {
    char *fifo_path, *lives_path;
    int fifo, failure;
    size_t capacity;
    char *buffer;
    const struct gap_box *box;
    uint32_t heard[GAP_BOX_SIGNALS]; /* the serial last seen in each of its slots */
    struct census *census;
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
    for (size_t i = 0; watch.box && i < GAP_BOX_SIGNALS; i++) {
        uint32_t serial = __atomic_load_n(&watch.box->signals[i].serial, __ATOMIC_ACQUIRE);
        if (serial == watch.heard[i])
            continue;
        if (serial - watch.heard[i] > GAP_BOX_SIGNALS)
            census_note_lost_news(watch.census);
        watch.heard[i] = serial;
        struct news_item news = watch.box->signals[i].news;
        news.name[sizeof news.name - 1] = 0;
        if (news.kind == NEWS_SIGNAL || news.kind == NEWS_SIGNAL_DOWN)
            census_hear(watch.census, &news);
    }
}

static void hear_all(void)
{
    /* Records are written whole and we take all there is, so none is ever split. */
    ssize_t size = read(watch.fifo, watch.buffer, watch.capacity);
    hear_box();
    if (size > 0 && (size_t)size > watch.capacity / 2)
        census_note_lost_news(watch.census);
    struct news_item news;
    for (ssize_t at = 0; at + (ssize_t)sizeof news <= size; at += news.text_size) {
        memcpy(&news, watch.buffer + at, sizeof news);
        at += (ssize_t)sizeof news;
        if (news.text_size > MIN(NEWS_TEXT_MAX, size - at) || news.kind > NEWS_INTERRUPT)
            return;
        char text[NEWS_TEXT_MAX + 2];
        memcpy(text, watch.buffer + at, news.text_size);
        text[news.text_size] = text[news.text_size + 1] = 0;
        news.name[sizeof news.name - 1] = 0;
        if (news.kind) {
            census_hear(watch.census, &news);
            untraced_hear(watch.untraced, &news, text);
        }
    }
}

static bool store(void)
{
    uint64_t version = census_version(watch.census) + untraced_version(watch.untraced);
    if (version == watch.stored_version && (!watch.ended || !version))
        return true;
    if (census_deaths_dropped(watch.census))
        untraced_add_gap(watch.untraced, "", false,
                         g_strdup("so many processes died that only the first and the last are "
                                  "reported"));
    json_auto_t *lives = json_pack("{sososI}", "deaths", census_deaths(watch.census), "gaps",
                                   untraced_gaps(watch.untraced), "ended", (json_int_t)watch.ended);
    g_autofree char *draft = g_strconcat(watch.lives_path, ".new", NULL);
    /* Renamed into place, for readers of a growing trace. */
    bool stored = json_dump_file(lives, draft, JSON_COMPACT) == 0 && chmod(draft, 0600) == 0 &&
                  rename(draft, watch.lives_path) == 0;
    if (stored)
        watch.stored_version = version;
    else
        unlink(draft);
    return stored;
}

/* Until then, or until there is something to do. The news comes first: it says who is to blame. */
static void listen_until(uint64_t time)
{
    struct pollfd sources[] = {{.fd = watch.fifo, .events = POLLIN},
                               {.fd = census_descriptor(watch.census), .events = POLLIN}};
    uint64_t now = clock_now();
    end_work();
    /* A storm of short processes must not pay for waking us each time. */
    if (time > now)
        g_usleep(BATCH_US);
    poll(sources, 2, time > now ? (int)((time - now) / MILLISECONDS(1)) + 1 : 0);
    begin_work();
    hear_all();
    if (sources[1].revents)
        census_note_ends(watch.census);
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
            census_look(watch.census, false);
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
    census_destroy(watch.census);
    g_free(watch.buffer);
    g_free(watch.fifo_path);
    g_free(watch.lives_path);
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

void descendants_prepare(const struct workspace *workspace, const struct gap_box *box)
{
    watch.box = box;
    watch.fifo = -1;
    watch.fifo_path = g_build_filename(workspace->pages, NEWS_NAME, NULL);
    watch.lives_path = g_build_filename(workspace->pages, LIVES_NAME, NULL);
    watch.census = census_create(workspace->pages);
    watch.untraced = untraced_create(workspace->pages, watch.census);
    watch.failure = start_listening();
    if (watch.failure)
        release();
}

static void tell(struct news_item news)
{
    news.pid = getpid();
    news.time = clock_now();
    /* A full FIFO is noticed by its reader. */
    if (watch.census && write(watch.fifo, &news, sizeof news) < 0)
        return;
}

void descendants_note_signal(int signal, pid_t sender)
{
    struct news_item news = {NEWS_INTERRUPT, .other = sender, .value = signal};
    g_autofree char *name = procfs_name(sender);
    g_strlcpy(news.name, name, sizeof news.name);
    tell(news);
}

static void report_lingerers(const GArray *lingerers, json_t *manifest)
{
    bool reported = false;
    for (guint i = 0; i < lingerers->len; i++) {
        const struct lingerer *lingerer = &g_array_index(lingerers, struct lingerer, i);
        g_autofree char *name = procfs_name(lingerer->pid);
        if (lingerer->prospect == CUDA_CERTAIN && !reported)
            manifest_add_gap(manifest, g_strdup_printf("process %d (%s) outlived the command, and "
                                                       "its later calls were not recorded",
                                                       lingerer->pid, name));
        else if (lingerer->prospect == CUDA_POSSIBLE)
            untraced_add_gap(watch.untraced, name, false,
                             g_strdup_printf("process %d (%s) outlived the command, so any later "
                                             "use of CUDA there was not recorded",
                                             lingerer->pid, name));
        reported |= lingerer->prospect == CUDA_CERTAIN;
    }
}

static void await_lingerers(const char *pages, json_t *manifest)
{
    for (;;) {
        listen_until(0);
        g_autoptr(GArray) lingerers = lingering_find(pages, watch.census);
        if (!lingering_worth_waiting(lingerers, clock_now() - watch.ended)) {
            report_lingerers(lingerers, manifest);
            return;
        }
        for (uint64_t next = clock_now() + LINGER_INTERVAL; clock_now() < next;) {
            uint64_t next_start = untraced_look(watch.untraced, false);
            listen_until(MIN(next, next_start));
        }
    }
}

void descendants_finish(const struct workspace *workspace, json_t *manifest, pid_t command,
                        int status)
{
    if (watch.failure) {
        manifest_add_gap(manifest, g_strdup_printf("cannot follow the command's processes: %s",
                                                   g_strerror(watch.failure)));
        return;
    }
    __atomic_store_n(&watch.stop, true, __ATOMIC_RELEASE);
    tell((struct news_item){0});
    pthread_join(watch.thread, NULL);
    begin_work();
    hear_all();
    watch.ended = clock_now();
    census_hear(watch.census, &(struct news_item){NEWS_REAPED, .pid = getpid(), .other = command,
                                                  .value = status, .time = watch.ended});
    await_lingerers(workspace->pages, manifest);
    hear_all();
    census_look(watch.census, true);
    untraced_look(watch.untraced, true);
    if (!store())
        manifest_add_gap(manifest, g_strdup("cannot store how the command's processes ended"));
    release();
    end_work();
}
