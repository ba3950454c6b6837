#include "analyzer/output/log_lines.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "analyzer/model/frames.h"
#include "analyzer/model/job.h"
#include "analyzer/output/timeline/spans.h"
#include "common/text.h"

/* One trace's part of the spool, in which each line is followed by its text and a NUL. */
struct part {
    size_t at, end;
    struct line next;
    uint64_t order; /* of that, in the job */
};

struct lines {
    const struct log_options *options;
    FILE *out, *spool;
    bool is_job;
    uint64_t origin;
    size_t spooled;
    GArray *parts;
    GHashTable *tests; /* process -> the test that was last named */
    GQueue held;       /* the newest lines, for --last */
    uint32_t held_calls;
};

static FILE *create_spool(char **error)
{
    g_autoptr(GError) problem = NULL;
    g_autofree char *path = NULL;
    int file = g_file_open_tmp("cutrace-log-XXXXXX", &path, &problem);
    if (file >= 0)
        unlink(path);
    FILE *spool = file < 0 ? NULL : fdopen(file, "w");
    if (!spool)
        *error = g_strdup_printf("cannot merge the traces: %s; set TMPDIR",
                                 problem ? problem->message : g_strerror(errno));
    return spool;
}

struct lines *lines_create(const struct log_options *options, const GPtrArray *traces, FILE *out,
                           char **error)
{
    FILE *spool = NULL;
    if (traces->len > 1 && !options->summary && !(spool = create_spool(error)))
        return NULL;
    struct lines lines = {.options = options,
                          .out = out,
                          .spool = spool,
                          .is_job = traces->len > 1,
                          .origin = traces_origin(traces),
                          .parts = g_array_new(FALSE, FALSE, sizeof(struct part)),
                          .tests = g_hash_table_new(NULL, NULL)};
    return g_memdup2(&lines, sizeof lines);
}

static void destroy_line(void *line)
{
    g_free(((struct line *)line)->text);
    g_free(line);
}

void lines_destroy(struct lines *lines)
{
    if (lines->spool)
        fclose(lines->spool);
    g_queue_clear_full(&lines->held, destroy_line);
    g_array_unref(lines->parts);
    g_hash_table_unref(lines->tests);
    g_free(lines);
}

double lines_seconds(const struct lines *lines, const struct trace *trace, uint64_t time)
{
    return (double)(int64_t)(job_time(trace, time) - lines->origin) / 1e9;
}

static void put(const struct lines *lines, const struct line *line, const char *text)
{
    const struct process *process = line->process;
    fprintf(lines->out, "%11.6f ", lines_seconds(lines, process->trace, line->time));
    if (lines->is_job && process_rank(process) >= 0) {
        fprintf(lines->out, "[rank %d] ", process_rank(process));
    } else if (lines->is_job) {
        g_autofree char *host = printable(process->host ? process->host : "?");
        fprintf(lines->out, "[%s] ", host);
    }
    g_autofree char *safe = printable(text);
    fprintf(lines->out, "%u/%u %s\n", process->pid, line->thread, safe);
}

static void write_line(struct lines *lines, const struct line *line)
{
    if (line->is_call && g_strcmp0(g_hash_table_lookup(lines->tests, line->process), line->test)) {
        g_hash_table_insert(lines->tests, (void *)line->process, (void *)line->test);
        g_autofree char *text = line->test ? g_strdup_printf("--- test %s ---", line->test)
                                           : g_strdup("--- no test ---");
        put(lines, line, text);
    }
    put(lines, line, line->text);
    if (!lines->options->stacks)
        return;
    g_autoptr(GPtrArray) frames = stack_frames(line->stack, line->symbol);
    FOR_EACH (const struct frame, frame, frames) {
        g_autofree char *text = frame_describe(frame);
        g_autofree char *safe = printable(text);
        fprintf(lines->out, "    %s\n", safe);
    }
}

static void pass_on(struct lines *lines, const struct line *line)
{
    if (!lines->spool) {
        write_line(lines, line);
        return;
    }
    size_t size = strlen(line->text) + 1;
    fwrite(line, sizeof *line, 1, lines->spool);
    fwrite(line->text, size, 1, lines->spool);
    lines->spooled += sizeof *line + size;
}

void lines_add(struct lines *lines, struct line line)
{
    /* The state channel had no process to count from. */
    if (lines->origin == UINT64_MAX)
        lines->origin = job_time(line.process->trace, line.time);
    if (!lines->options->last) {
        pass_on(lines, &line);
        g_free(line.text);
        return;
    }
    g_queue_push_tail(&lines->held, g_memdup2(&line, sizeof line));
    lines->held_calls += line.is_call;
    while (lines->held_calls > lines->options->last) {
        struct line *oldest = g_queue_pop_head(&lines->held);
        lines->held_calls -= oldest->is_call;
        destroy_line(oldest);
    }
}

void lines_end_trace(struct lines *lines)
{
    for (struct line *line; (line = g_queue_pop_head(&lines->held)); destroy_line(line))
        pass_on(lines, line);
    lines->held_calls = 0;
    guint count = lines->parts->len;
    struct part part = {.at = count ? g_array_index(lines->parts, struct part, count - 1).end : 0,
                        .end = lines->spooled};
    g_array_append_val(lines->parts, part);
}

static int compare_parts(const void *left, const void *right, void *unused)
{
    (void)unused;
    const struct part *a = left, *b = right;
    return a->order != b->order ? (a->order > b->order) - (a->order < b->order) : (a > b) - (a < b);
}

static void advance(GSequence *queue, struct part *part, const char *spool)
{
    if (part->at == part->end)
        return;
    memcpy(&part->next, spool + part->at, sizeof part->next);
    part->at += sizeof part->next;
    part->next.text = g_strdup(spool + part->at);
    part->at += strlen(part->next.text) + 1;
    part->order = job_time(part->next.process->trace, part->next.time);
    g_sequence_insert_sorted(queue, part, compare_parts, NULL);
}

bool lines_finish(struct lines *lines, char **error)
{
    if (!lines->spooled)
        return true;
    size_t size = lines->spooled;
    char *spool = fflush(lines->spool) != 0 || ferror(lines->spool)
                      ? MAP_FAILED
                      : mmap(NULL, size, PROT_READ, MAP_PRIVATE, fileno(lines->spool), 0);
    if (spool == MAP_FAILED) {
        *error = g_strdup_printf("cannot merge the traces in %s: %s; set TMPDIR, or use a filter",
                                 g_get_tmp_dir(), g_strerror(errno));
        return false;
    }
    fclose(g_steal_pointer(&lines->spool));
    g_autoptr(GSequence) queue = g_sequence_new(NULL);
    for (guint i = 0; i < lines->parts->len; i++)
        advance(queue, &g_array_index(lines->parts, struct part, i), spool);
    while (!g_sequence_is_empty(queue)) {
        GSequenceIter *first = g_sequence_get_begin_iter(queue);
        struct part *part = g_sequence_get(first);
        g_sequence_remove(first);
        lines_add(lines, part->next);
        advance(queue, part, spool);
    }
    lines_end_trace(lines);
    munmap(spool, size);
    return true;
}
