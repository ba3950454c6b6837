#include "cli/lttng/session.h"

#include "cli/lttng/series.h"
#include "cli/lttng/shim/libc_overrides.h"
#include "cli/storage/free_space.h"
#include "common/error.h"
#include "common/file_tree.h"
#include "format/limits.h"
#include "format/trace_layout.h"

#include <dlfcn.h>
#include <glib.h>
#include <lttng/lttng.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define SESSION "cutrace"
#define METADATA_CHANNEL "metadata"

enum {
    KIB = 1024,
    MIB = 1024 * KIB,
    SUBBUFFERS = 8,
    FLOW_BUFFERS_TOTAL = 16 * MIB, /* a busy process has all of them resident */
    MEMORY_SHARE = 16,
    DAEMON_DESCRIPTORS = 64, /* measured in all: 84 with 2 buffers, 96 with 4, 144 with 8 */
    DESCRIPTORS_PER_BUFFER = 12,
    /* With a read timer the consumer polls, and programs write no wake-up bytes to descriptors. */
    READ_TIMER_US = 5 * 1000,
    SWITCH_TIMER_US = 500 * 1000,
    STATE_TIMER_US = 100 * 1000, /* a fault's report waits for this */
    METADATA_TIMER_US = 100 * 1000,
    DRAIN_POLL_US = 2 * 1000,
};

/* Bytes in each buffer. The smallest flow buffer holds four read periods at 45 MB/s. */
static const struct buffer_sizes {
    uint64_t state, flow;
} buffer_sizes[] = {
    {2 * MIB, 8 * MIB},
    {2 * MIB, 4 * MIB},
    {2 * MIB, 2 * MIB},
    {MIB, MIB},
};

/* The list looks like "0-3,8-11", and LTTng sizes by its highest number. */
static unsigned possible_cpus(void)
{
    g_autofree char *list = NULL;
    if (!g_file_get_contents(POSSIBLE_CPUS_FILE, &list, NULL, NULL))
        return sysconf(_SC_NPROCESSORS_CONF);
    const char *last = strrchr(g_strdelimit(list, "-", ','), ',');
    return strtoul(last ? last + 1 : list, NULL, 10) + 1;
}

/*
 * A buffer for each of hundreds of CPUs would cost seconds and a thousand descriptors in every
 * program. The recorder folds CPU numbers into TRACE_BUFFERS instead.
 */
unsigned session_buffer_count(void)
{
    unsigned cpus = possible_cpus();
    return MIN(cpus, TRACE_BUFFERS);
}

/* A buffer is a file in memory, with a spare sub-buffer and a header. */
static uint64_t file_size(const struct buffer_sizes *sizes)
{
    return MAX(sizes->state, sizes->flow) / SUBBUFFERS * (SUBBUFFERS + 2);
}

bool session_check_limits(char **error)
{
    struct rlimit limit;
    /* The daemon raises its soft limit to the hard one. */
    unsigned descriptors = DAEMON_DESCRIPTORS + DESCRIPTORS_PER_BUFFER * session_buffer_count();
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_max < descriptors)
        return FAIL(error, "open files are limited to %lu (ulimit -Hn), and recording needs %u",
                    limit.rlim_max, descriptors);
    uint64_t needed = file_size(&buffer_sizes[G_N_ELEMENTS(buffer_sizes) - 1]);
    /* The soft limit binds the command, which writes its progress page. */
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur >= needed ||
           FAIL(error, "files are limited to %lu KiB (ulimit -f), and recording needs %lu KiB",
                limit.rlim_cur / KIB, needed / KIB);
}

static bool choose_buffers(struct buffer_sizes *sizes, char **error)
{
    uint64_t cpus = session_buffer_count();
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    uint64_t total = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(buffer_sizes); i++) {
        *sizes = buffer_sizes[i];
        total = cpus * (sizes->state + sizes->flow);
        if (cpus * sizes->flow <= FLOW_BUFFERS_TOTAL && total <= memory / MEMORY_SHARE &&
            file_size(sizes) <= file_size_limit())
            return true;
    }
    return total <= memory / 2 ||
           FAIL(error, "the buffers for %lu CPUs need %lu MiB, and the machine has %lu", cpus,
                total / MIB, memory / MIB);
}

static bool check(int result, const char *action, char **error)
{
    return result >= 0 || FAIL(error, "LTTng could not %s: %s", action, lttng_strerror(result));
}

static struct lttng_handle *create_handle(void)
{
    struct lttng_domain domain = {.type = LTTNG_DOMAIN_UST, .buf_type = LTTNG_BUFFER_PER_UID};
    return lttng_create_handle(SESSION, &domain);
}

struct channel_plan {
    const char *name, *events;
    unsigned switch_timer;
    uint64_t size, packet;
    uint64_t file_size; /* 0 for one file that grows */
};

/* The headers of the build may be older than the library. */
static void set_watchdog(struct lttng_channel *channel)
{
    int (*set)(struct lttng_channel *, uint64_t) =
        dlsym(RTLD_DEFAULT, "lttng_channel_set_watchdog_timer_interval");
    if (set)
        set(channel, READ_TIMER_US);
}

static bool enable_channel(struct lttng_handle *handle, struct channel_plan plan, char **error)
{
    struct lttng_channel *channel = lttng_channel_create(&handle->domain);
    if (!channel)
        return FAIL(error, "out of memory");
    g_strlcpy(channel->name, plan.name, sizeof channel->name);
    channel->enabled = 1;
    channel->attr.overwrite = 0;
    uint64_t packet = plan.packet ? plan.packet : plan.size / SUBBUFFERS;
    channel->attr.subbuf_size = MAX(packet, (uint64_t)getpagesize());
    channel->attr.num_subbuf = plan.size / channel->attr.subbuf_size;
    channel->attr.read_timer_interval = plan.events ? READ_TIMER_US : 0;
    channel->attr.switch_timer_interval = plan.switch_timer;
    channel->attr.tracefile_size = plan.file_size;
    channel->attr.tracefile_count = plan.file_size ? FLOW_FILE_NAMES : 0;
    lttng_channel_set_blocking_timeout(channel, 0);
    lttng_channel_set_monitor_timer_interval(channel, 0);
    set_watchdog(channel);
    int result = lttng_enable_channel(handle, channel);
    lttng_channel_destroy(channel);
    if (!check(result, "create a channel", error))
        return false;
    if (!plan.events)
        return true;
    struct lttng_event event = {.type = LTTNG_EVENT_TRACEPOINT, .loglevel = -1};
    g_strlcpy(event.name, plan.events, sizeof event.name);
    return check(lttng_enable_event(handle, &event, plan.name), "enable events", error);
}

static bool create_session(const char *output, char **error)
{
    struct lttng_session_descriptor *descriptor =
        lttng_session_descriptor_local_create(SESSION, output);
    if (!descriptor)
        return FAIL(error, "out of memory");
    int code = lttng_create_session_ext(descriptor);
    lttng_session_descriptor_destroy(descriptor);
    return check(code == LTTNG_OK ? 0 : -code, "create a session", error);
}

bool session_start(const char *output, const struct session_state *session_state, char **error)
{
    struct buffer_sizes sizes;
    if (!choose_buffers(&sizes, error) || !create_session(output, error))
        return false;
    struct lttng_handle *handle = create_handle();
    if (!handle)
        return FAIL(error, "out of memory");
    const struct channel_plan plans[] = {
        {.name = METADATA_CHANNEL, .switch_timer = METADATA_TIMER_US, .size = 256 * KIB},
        {STATE_CHANNEL, STATE_EVENTS_PATTERN, STATE_TIMER_US, .size = sizes.state},
        {FLOW_CHANNEL, FLOW_EVENTS_PATTERN, SWITCH_TIMER_US, sizes.flow, FLOW_PACKET,
         session_state->flow_file_size},
    };
    bool ok = true;
    /* From 2.14 on, the metadata's channel cannot be set up. */
    for (size_t i = series_loaded() >= SERIES_2_14; ok && i < G_N_ELEMENTS(plans); i++)
        ok = enable_channel(handle, plans[i], error);
    ok = ok && check(lttng_start_tracing(SESSION), "start recording", error);
    lttng_destroy_handle(handle);
    return ok;
}

/* liblttng-ctl's own wait polls only every 200 ms. */
static bool drain(char **error)
{
    if (!check(lttng_stop_tracing_no_wait(SESSION), "write the last events", error))
        return false;
    int pending;
    while ((pending = lttng_data_pending(SESSION)) > 0)
        g_usleep(DRAIN_POLL_US);
    return check(pending, "write the last events", error);
}

char *session_find_full_file(const char *output)
{
    uint64_t limit = file_size_limit();
    if (limit == RLIM_INFINITY || !tree_has_file(output, STATE_CHANNEL "_*", limit))
        return NULL;
    return g_strdup_printf("the trace reached the limit of %lu KiB on files (ulimit -f), so "
                           "events are missing",
                           limit / KIB);
}

static bool has_unfinished_event(const struct session_state *session_state)
{
    for (uint32_t i = 0, count = session_state_writer_count(session_state); i < count; i++)
        if (SESSION_GET(session_state->writers[i].writing))
            return true;
    return SESSION_GET(session_state->torn) || SESSION_GET(session_state->unlisted_writing);
}

static void await_fresh_look(const struct session_state *session_state)
{
    for (uint32_t round = SESSION_GET(session_state->rounds);
         SESSION_GET(session_state->rounds) - round < 2;)
        g_usleep(DRAIN_POLL_US);
}

/* LTTng does not count a packet that a killed process left unfinished as pending. */
static bool await_repairs(const struct session_state *session_state, char **error)
{
    while (has_unfinished_event(session_state)) {
        await_fresh_look(session_state);
        int pending = SESSION_GET(session_state->stalled) ? 1 : lttng_data_pending(SESSION);
        if (pending > 0)
            continue;
        /* Reading may have brought another such packet to the front. */
        await_fresh_look(session_state);
        if (!SESSION_GET(session_state->stalled))
            return check(pending, "write the last events", error);
    }
    return true;
}

bool session_stop(const struct session_state *session_state, char **error)
{
    if (!drain(error)) {
        /* The daemon may be out of reach while the consumer works on, and its timer will flush. */
        g_usleep(2 * SWITCH_TIMER_US);
        return false;
    }
    if (SESSION_GET(session_state->other_lttng) && has_unfinished_event(session_state))
        return FAIL(error, "a process was killed while it wrote an event, and with this release "
                           "of LTTng the later events of its buffer cannot be saved");
    /*
     * Discarded events are counted in the packet that follows them, and a full buffer has no room
     * for one. The second round writes it.
     */
    return await_repairs(session_state, error) &&
           check(lttng_start_tracing(SESSION), "count lost events", error) && drain(error);
}
