/* The ring that carries process events, the log's parser, and what the analyzer makes of them. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "analyzer/model/process_exits.h"
#include "common/process_log.h"
#include "format/event_ring.h"

enum { WRITERS = 4, EACH = 5000, PARENT = 10, WORKER = 11 };

static struct event_ring *ring;
static GPtrArray *received;
static struct trace *trace;

static int set_up(void **state)
{
    (void)state;
    ring = g_new0(struct event_ring, 1);
    received = g_ptr_array_new_with_free_func(g_free);
    trace = trace_create("trace");
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    g_free(ring);
    g_ptr_array_unref(received);
    trace_destroy(trace);
    return 0;
}

static void receive(const struct process_event *event, void *unused)
{
    (void)unused;
    g_ptr_array_add(received, process_event_copy(event));
}

/* Its text follows from its number. */
static bool send_numbered(int writer, uint64_t number)
{
    g_autofree char *text = g_strnfill(number * 7 % 300, 'a');
    return event_ring_write(
        ring,
        &(struct process_event){.kind = PROC_GAP, .pid = writer, .time = number, .message = text});
}

static void *send_many(void *writer)
{
    for (uint64_t i = 0; i < EACH; i++)
        while (!send_numbered(GPOINTER_TO_INT(writer), i))
            g_thread_yield();
    return NULL;
}

static void concurrent_writers_events_arrive_whole_or_are_counted(void **state)
{
    (void)state;
    GThread *threads[WRITERS];
    for (int i = 0; i < WRITERS; i++)
        threads[i] = g_thread_new("writer", send_many, GINT_TO_POINTER(i));
    /* A writer that is preempted for half a ring's worth of events loses its own. */
    for (gint64 end = g_get_monotonic_time() + INT64_C(20) * G_USEC_PER_SEC;
         received->len + __atomic_load_n(&ring->lost, __ATOMIC_RELAXED) <
             (uint64_t)WRITERS * EACH &&
         g_get_monotonic_time() < end;
         g_thread_yield())
        event_ring_read(ring, receive, NULL);
    for (int i = 0; i < WRITERS; i++)
        g_thread_join(threads[i]);
    assert_true(received->len + ring->lost >= (uint64_t)WRITERS * EACH);
    assert_true(received->len > WRITERS * EACH * 9 / 10);
    uint64_t next[WRITERS] = {0};
    FOR_EACH (const struct process_event, event, received) {
        assert_true(event->time >= next[event->pid]);
        assert_int_equal(strlen(event->message), event->time * 7 % 300);
        next[event->pid] = event->time + 1;
    }
}

static void a_full_ring_refuses_and_overwrites_nothing(void **state)
{
    (void)state;
    uint64_t sent = 0;
    while (send_numbered(1, sent))
        sent++;
    event_ring_read(ring, receive, NULL);
    assert_int_equal(received->len, sent);
    assert_true(send_numbered(1, sent));
}

static void a_writer_killed_halfway_delays_and_costs_nothing(void **state)
{
    (void)state;
    ring->head += 40;
    for (uint64_t i = 0; i < EACH; i++) {
        assert_true(send_numbered(1, i));
        event_ring_read(ring, receive, NULL);
        assert_int_equal(received->len, i + 1);
    }
    assert_int_equal(ring->lost, 0);
}

static void a_damaged_event_is_counted_and_its_neighbours_arrive(void **state)
{
    (void)state;
    send_numbered(1, 1);
    ring->words[4] ^= 1;
    send_numbered(1, 2);
    event_ring_read(ring, receive, NULL);
    assert_int_equal(received->len, 1);
    assert_int_equal(ring->lost, 1);
}

static void the_log_is_read_past_any_damaged_byte(void **state)
{
    (void)state;
    g_autofree struct process_event *one =
        process_event_copy(&(struct process_event){.kind = PROC_GAP, .name = "text"});
    g_autoptr(GByteArray) log = g_byte_array_new();
    for (int i = 0; i < 3; i++)
        g_byte_array_append(log, PROCESS_EVENT_PACKED(one), one->size);
    for (guint at = 0; at < log->len; at++) {
        GPtrArray *events = arena_list(trace->arena);
        log->data[at] ^= 0x40;
        assert_false(process_log_parse(trace->arena, (char *)log->data, log->len, events));
        assert_int_equal(events->len, 2);
        log->data[at] ^= 0x40;
    }
}

static void add(struct process_event event)
{
    g_ptr_array_add(trace->process_events,
                    arena_adopt(trace->arena, process_event_copy(&event), g_free));
}

/* It is born at second 100, loads CUDA at 110, and dies at 120. */
static void add_death(int pid, int signal)
{
    add((struct process_event){.kind = PROC_USES_CUDA, .pid = pid, .time = 110 * SECOND});
    add((struct process_event){.kind = PROC_ENDED,
                               .pid = pid,
                               .time = 120 * SECOND,
                               .ended = {.began = 110 * SECOND,
                                         .born = 100 * SECOND,
                                         .sampled = 120 * SECOND,
                                         .parent = PARENT,
                                         .group = PARENT,
                                         .status = signal,
                                         .oom_counter = 1,
                                         .oom_counter_readable = true}});
}

static const struct process_exit *death_at(guint index)
{
    assert_true(index < trace->process_exits->deaths->len);
    return trace->process_exits->deaths->pdata[index];
}

static void the_sender_follows_from_the_signals(void **state)
{
    static const struct {
        enum process_event_kind kind;
        int from, to, second;
        enum sender sender;
    } cases[] = {
        {PROC_SIGNAL, PARENT, WORKER, 119, SENDER_ANCESTOR},
        {PROC_SIGNAL, WORKER, WORKER, 119, SENDER_SELF},
        {PROC_SIGNAL, 99, WORKER, 119, SENDER_OTHER},
        {PROC_SIGNAL, 99, -PARENT, 105, SENDER_OF_GROUP},
        {PROC_SIGNAL, 99, -98, 119, SENDER_UNKNOWN},
        {PROC_SIGNAL, PARENT, 0, 119, SENDER_ANCESTOR},
        {PROC_SIGNAL, PARENT, WORKER, 90, SENDER_UNKNOWN}, /* to an earlier owner of the id */
        {PROC_SIGNAL, PARENT, WORKER, 121, SENDER_UNKNOWN},
        {PROC_INTERRUPT, 99, 0, 105, SENDER_USER},
        {PROC_INTERRUPT, 99, 0, 90, SENDER_UNKNOWN},
        {PROC_STOPPING_JOB, 99, 0, 119, SENDER_CUTRACE},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        add((struct process_event){.kind = cases[i].kind,
                                   .pid = cases[i].from,
                                   .time = cases[i].second * SECOND,
                                   .signal = {.target = cases[i].to, .number = SIGTERM}});
        add_death(WORKER, SIGTERM);
        process_exits_derive(trace);
        assert_int_equal(death_at(0)->sender, cases[i].sender);
        tear_down(state);
        set_up(state);
    }
}

static void each_counted_oom_kill_explains_one_death(void **state)
{
    (void)state;
    add((struct process_event){.kind = PROC_OOM_KILLS, .time = 50 * SECOND, .oom_kills = {1, 1}});
    add((struct process_event){.kind = PROC_OOM_KILLS, .time = 119 * SECOND, .oom_kills = {1, 1}});
    add_death(WORKER, SIGKILL);
    add_death(WORKER + 1, SIGKILL);
    process_exits_derive(trace);
    assert_int_equal(death_at(0)->oom_scope, OOM_SCOPE_CGROUP);
    assert_int_equal(death_at(1)->oom_scope, OOM_SCOPE_NONE);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(concurrent_writers_events_arrive_whole_or_are_counted),
        TEST(a_full_ring_refuses_and_overwrites_nothing),
        TEST(a_writer_killed_halfway_delays_and_costs_nothing),
        TEST(a_damaged_event_is_counted_and_its_neighbours_arrive),
        TEST(the_log_is_read_past_any_damaged_byte),
        TEST(the_sender_follows_from_the_signals),
        TEST(each_counted_oom_kill_explains_one_death),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
