#include "analyzer/output/affected.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/findings/gpu.h"
#include "analyzer/model/job.h"
#include "common/text.h"

enum { RANGES_SHOWN = 12, PROCESSES_SHOWN = 8, TESTS_SHOWN = 3, TESTS_WIDTH = 100 };
enum { COMMAND_WIDTH = 200, DIGITS_MAX = 9 };

/* A rank or a worker: gw3 is the stem "gw" and the number 3. */
struct member {
    const char *stem;
    int stem_length, number; /* the number is -1 if the name ends in none */
};

static struct member split_name(const char *name)
{
    size_t length = strlen(name), stem = length;
    while (stem && g_ascii_isdigit(name[stem - 1]))
        stem--;
    while (stem + 1 < length && name[stem] == '0')
        stem++;
    if (stem == length || length - stem > DIGITS_MAX)
        return (struct member){name, (int)length, -1};
    return (struct member){name, (int)stem, (int)g_ascii_strtoll(name + stem, NULL, 10)};
}

static int compare_stems(const struct member *a, const struct member *b)
{
    int order = strncmp(a->stem, b->stem, MIN(a->stem_length, b->stem_length));
    return order ? order : a->stem_length - b->stem_length;
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    int order = compare_stems(a, b);
    return order ? order : (a->number > b->number) - (a->number < b->number);
}

static void append_member(GString *line, const struct member *member)
{
    g_string_append_len(line, member->stem, member->stem_length);
    if (member->number >= 0)
        g_string_append_printf(line, "%d", member->number);
}

static void sort_without_repeats(GArray *members)
{
    g_array_sort(members, compare_members);
    struct member *all = (struct member *)members->data;
    guint kept = 0;
    for (guint i = 0; i < members->len; i++)
        if (!kept || compare_members(&all[kept - 1], &all[i]) != 0)
            all[kept++] = all[i];
    g_array_set_size(members, kept);
}

static void add_ranges(GPtrArray *lines, const char *label, GArray *members)
{
    sort_without_repeats(members);
    if (!members->len)
        return;
    const struct member *all = (struct member *)members->data;
    GString *line = g_string_new(NULL);
    g_string_printf(line, "%s%s: ", label, plural(members->len));
    guint at = 0;
    for (unsigned shown = 0; at < members->len && shown < RANGES_SHOWN; shown++) {
        guint last = at;
        while (last + 1 < members->len && all[last].number >= 0 &&
               compare_stems(&all[last], &all[last + 1]) == 0 &&
               all[last + 1].number == all[last].number + 1)
            last++;
        g_string_append(line, shown ? ", " : "");
        append_member(line, &all[at]);
        if (last > at)
            append_member(g_string_append_c(line, '-'), &all[last]);
        at = last + 1;
    }
    if (at < members->len)
        g_string_append_printf(line, " and %u more", members->len - at);
    g_ptr_array_add(lines, g_string_free(line, FALSE));
}

/* Returns how many of the processes have a rank or a worker's name. */
static guint add_members(GPtrArray *lines, const struct finding *finding)
{
    g_autoptr(GArray) ranks = g_array_new(FALSE, FALSE, sizeof(struct member));
    g_autoptr(GArray) workers = g_array_new(FALSE, FALSE, sizeof(struct member));
    guint named = 0;
    FOR_EACH (const struct process, process, finding->processes) {
        int rank = process_rank(process);
        const char *worker = process_worker(process);
        if (rank >= 0)
            g_array_append_vals(ranks, &(struct member){"", 0, rank}, 1);
        if (worker) {
            struct member member = split_name(worker);
            g_array_append_val(workers, member);
        }
        named += rank >= 0 || worker;
    }
    add_ranges(lines, "rank", ranks);
    add_ranges(lines, "worker", workers);
    return named;
}

static char *describe_process(const struct finding *finding, bool with_host)
{
    const struct process *process = finding->process;
    GString *line = g_string_new(NULL);
    g_string_printf(line, "%sprocess: %u", finding->processes->len > 1 ? "first " : "",
                    process->pid);
    if (process->command->len)
        g_string_append_printf(line, " (%s)", file_name(process->command->pdata[0]));
    if (finding->processes->len > 1 && process_rank(process) >= 0)
        g_string_append_printf(line, ", rank %d", process_rank(process));
    if (finding->processes->len > 1 && process_worker(process))
        g_string_append_printf(line, ", worker %s", process_worker(process));
    if (with_host && process->host)
        g_string_append_printf(line, " on %s", process->host);
    if (with_host && finding_gpu(finding))
        g_string_append_printf(line, ", %s", finding_gpu(finding));
    return g_string_free(line, FALSE);
}

static char *list_processes(const GPtrArray *processes, bool with_host)
{
    GString *line = g_string_new("processes: ");
    for (guint i = 0; i < MIN(processes->len, PROCESSES_SHOWN); i++) {
        const struct process *process = processes->pdata[i];
        g_string_append_printf(line, "%s%u", i ? ", " : "", process->pid);
        if (with_host && process->host)
            g_string_append_printf(line, " on %s", process->host);
    }
    if (processes->len > PROCESSES_SHOWN)
        g_string_append_printf(line, " and %u more", processes->len - PROCESSES_SHOWN);
    return g_string_free(line, FALSE);
}

static void add_processes(GPtrArray *lines, const struct report *report,
                          const struct finding *finding)
{
    const struct process *process = finding->process;
    guint count = finding->processes->len, named = add_members(lines, finding);
    bool is_command = process->pid == process->trace->pid;
    bool with_host = report->traces->len > 1 || process_rank(process) >= 0;
    if (count > 1 && named < count)
        g_ptr_array_add(lines, list_processes(finding->processes, with_host));
    else if (with_host || count > 1 || !is_command)
        g_ptr_array_add(lines, describe_process(finding, with_host));
    /* Under a runner that we do not know, the command line is what tells its tests apart. */
    if (!finding->test && !is_command && process->command->len) {
        g_autofree char *command = format_command(process->command);
        g_autofree char *shown = clip(command, COMMAND_WIDTH);
        g_ptr_array_add(lines, g_strconcat("command: ", shown, NULL));
    }
}

static void add_names(GPtrArray *lines, const char *label, const GPtrArray *names,
                      const char *except, uint64_t total)
{
    g_autoptr(GString) line = g_string_new(NULL);
    uint64_t shown = 0;
    FOR_EACH (const char, name, names) {
        if (g_strcmp0(name, except) == 0)
            total--;
        else if (shown < TESTS_SHOWN && line->len < TESTS_WIDTH)
            g_string_append_printf(line, "%s%s", shown++ ? ", " : "", name);
    }
    if (total > shown)
        g_string_append_printf(line, " and %" PRIu64 " more", total - shown);
    if (shown)
        g_ptr_array_add(lines, g_strdup_printf("%s: %s", label, line->str));
}

GPtrArray *affected_describe(const struct report *report, const struct finding *finding)
{
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
    if (finding->test)
        g_ptr_array_add(lines, g_strconcat("test: ", finding->test, NULL));
    add_names(lines, "also in", finding->tests, finding->test, finding->tests->len);
    const char *seen = finding->first_seen.test;
    if (seen && g_strcmp0(seen, finding->test) != 0)
        g_ptr_array_add(lines, g_strconcat("first seen in: ", seen, NULL));
    add_names(lines, "victims", finding->victims, NULL,
              MAX(finding->victim_count, finding->victims->len));
    add_processes(lines, report, finding);
    return lines;
}
