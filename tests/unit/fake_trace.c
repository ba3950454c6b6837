#include "tests/unit/fake_trace.h"

#include <stdlib.h>

#include "analyzer/symbols/symbols.h"

enum { OBJECT_SIZE = 0x100000 };

struct fake_trace fake_trace;
static uint64_t now;
static uint32_t frame_count;

void fake_trace_add(struct event event)
{
    event.process = fake_trace.process->key;
    event.thread = fake_trace.process->pid;
    event.time = ++now;
    trace_add_event(fake_trace.trace, &event);
}

void fake_trace_add_process(uint32_t pid)
{
    fake_trace.process = trace_process(fake_trace.trace, pid);
    fake_trace.process->progress = (struct progress){.present = true, .exited = true};
    ADD(process, .pid = pid, .host = "node", .driver_version = 12060);
    ADD(device, .name = "H100", .uuid = "GPU-first", .major = 9);
    ADD(context, .id = 1);
}

int fake_trace_init(void **state)
{
    (void)state;
    fake_trace = (struct fake_trace){.trace = trace_create("trace")};
    fake_trace.trace->exit_code = 0;
    fake_trace.trace->pid = 100;
    fake_trace_add_process(100);
    return 0;
}

int fake_trace_deinit(void **state)
{
    (void)state;
    if (fake_trace.report)
        report_destroy(fake_trace.report);
    else
        trace_destroy(fake_trace.trace);
    return 0;
}

void fake_trace_restart(void)
{
    fake_trace_deinit(NULL);
    fake_trace_init(NULL);
}

static const struct event_object *object_named(const char *path)
{
    GPtrArray *objects = fake_trace.process->objects;
    FOR_EACH (const struct event_object, object, objects)
        if (strcmp(object->path, path) == 0)
            return object;
    uint64_t start = (uint64_t)OBJECT_SIZE * (objects->len + 1);
    ADD(object, .bias = start, .start = start, .end = start + OBJECT_SIZE, .path = path);
    return objects->pdata[objects->len - 1];
}

uint32_t fake_trace_add_stack(const char *const *frames)
{
    uint64_t addresses[16];
    uint32_t count = 0;
    for (; frames[count]; count++) {
        g_auto(GStrv) words = g_strsplit(frames[count], " ", -1);
        const struct event_object *object = object_named(words[0]);
        struct address address = {object->start + ++frame_count, object};
        bool has_line = words[2];
        symbols_remember(fake_trace.trace->symbols, &address,
                         json_pack("[{sssssi}]", "symbol", *words[1] == '?' ? "" : words[1], "file",
                                   has_line ? words[2] : "", "line",
                                   has_line ? (int)strtol(words[3], NULL, 10) : 0));
        addresses[count] = address.value;
    }
    uint32_t id = g_hash_table_size(fake_trace.process->stack_ids) + 1;
    ADD(stack, .id = id, .frames = {addresses, count});
    return id;
}

void fake_trace_end_snapshot(uint32_t id)
{
    const struct snapshot *snapshot = process_snapshot(fake_trace.process, id);
    ADD(snapshot_end, .snapshot = id, .streams = snapshot->streams->len, .ops = snapshot->ops->len);
}

struct stall *fake_trace_add_stall(enum trigger trigger, uint64_t stalled)
{
    struct stall *stall = stall_create(fake_trace.process, now += stalled + 1);
    stall->trigger = trigger;
    stall->stalled = stalled;
    stall->stuck = true;
    process_add_stall(fake_trace.process, stall);
    return stall;
}

void fake_trace_queue_kernel(struct snapshot *work, uint32_t stream, uint32_t kernel)
{
    struct arena *arena = fake_trace.trace->arena;
    struct event_snapshot_stream queue = {.stream = stream, .context = 1, .queued = 1, .marked = 1};
    struct event_snapshot_op op = {.stream = stream,
                                   .index = 1,
                                   .kind = OP_KERNEL,
                                   .state = OP_QUEUED,
                                   .call = "cuLaunchKernel",
                                   .range = "",
                                   .launch = 1,
                                   .kernel = kernel};
    g_ptr_array_add(work->streams, arena_copy(arena, &queue, sizeof queue));
    g_ptr_array_add(work->ops, arena_copy(arena, &op, sizeof op));
    snapshot_close(work);
}

void fake_trace_add_waiter(struct stall *stall, const char *call, uint32_t stream)
{
    struct thread_call waiter = {fake_trace.process->pid, call, stream,
                                 .since = stall->time - stall->stalled};
    g_ptr_array_add(stall->calls, arena_copy(fake_trace.trace->arena, &waiter, sizeof waiter));
}

struct snapshot *fake_trace_cut_off(void)
{
    struct process *process = fake_trace.process;
    struct snapshot *work =
        snapshot_create(process, ARENA_NEW(fake_trace.trace->arena, struct event_snapshot), now);
    process->progress = (struct progress){.present = true, .busy_streams = 1, .work = work};
    return work;
}

void fake_trace_pass_time(uint64_t nanoseconds)
{
    now += nanoseconds;
}

const struct report *fake_trace_report(void)
{
    if (!fake_trace.report) {
        trace_finish(fake_trace.trace);
        fake_trace.report = report_from_traces(&fake_trace.trace, 1);
    }
    return fake_trace.report;
}

const struct finding *fake_trace_only_finding(const char *id)
{
    if (fake_trace_report()->findings->len != 1)
        fail_msg("%u findings:\n%s", fake_trace.report->findings->len, fake_trace_json());
    const struct finding *finding = fake_trace.report->findings->pdata[0];
    assert_string_equal(finding->id, id);
    return finding;
}

static const char *capture(void (*write)(const struct report *, FILE *))
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    write(fake_trace_report(), out);
    fclose(out);
    return arena_adopt(fake_trace.trace->arena, text, free);
}

const char *fake_trace_text(void)
{
    return capture(report_write_text);
}

const char *fake_trace_json(void)
{
    return capture(report_write_json);
}
