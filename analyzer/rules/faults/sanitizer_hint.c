#include "analyzer/rules/faults/sanitizer_hint.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/findings/fault.h"
#include "analyzer/rules/faults/suspects.h"
#include "common/text.h"
#include "format/cuda_codes.h"

enum { FILTERS_MAX = 3, EXACT_NAME_MAX = 300 };

/* The sanitizer compares mangled names: whole with kne, and in part with kns. */
struct filter {
    const char *key, *text;
    bool alone; /* no other kernel of the process matches */
};

static struct filter make_filter(const struct process *process, const char *key, const char *text)
{
    bool whole = strcmp(key, "kne") == 0;
    g_autoptr(GHashTable) matches = g_hash_table_new(NULL, NULL);
    FOR_EACH (const struct event, event, process_events(process, EVENT_kernel)) {
        const struct event_kernel *kernel = &event->as.kernel;
        if (whole ? strcmp(kernel->name, text) == 0 : strstr(kernel->name, text) != NULL)
            g_hash_table_add(matches, GUINT_TO_POINTER(kernel->id));
    }
    return (struct filter){key, text, g_hash_table_size(matches) == 1};
}

static struct filter filter_for(const struct finding *finding, const char *symbol)
{
    const char *identifier = arena_adopt(finding->arena, demangle_identifier(symbol), g_free);
    struct filter part = make_filter(finding->process, "kns", identifier);
    if (part.alone || strlen(symbol) > EXACT_NAME_MAX)
        return part;
    return make_filter(finding->process, "kne", symbol);
}

/* Empty if the culprit could be a kernel that is not named, or there are too many. */
static GPtrArray *kernels_to_check(const struct finding *finding, const struct snapshot *snapshot)
{
    GPtrArray *symbols = arena_list(finding->arena);
    if (snapshot_unlisted(snapshot))
        return symbols;
    FOR_EACH (const struct culprit, culprit, finding->culprits) {
        if (culprit->op->kind == OP_COPY ||
            (culprit->symbol &&
             g_ptr_array_find_with_equal_func(symbols, culprit->symbol, g_str_equal, NULL)))
            continue;
        if (!culprit->symbol || symbols->len == FILTERS_MAX) {
            bool favoured = finding->certainty == CERTAINTY_LIKELY && symbols->len;
            g_ptr_array_set_size(symbols, favoured);
            break;
        }
        g_ptr_array_add(symbols, (void *)culprit->symbol);
    }
    return symbols;
}

static bool ran_a_graph(const struct snapshot *snapshot)
{
    FOR_EACH (const struct event_snapshot_op, op, snapshot->ops)
        if (op->kind == OP_GRAPH)
            return true;
    return snapshot->event->has_graphs;
}

/* The sanitizer also counts the kernels that graphs run, which are not numbered here. */
static bool order_repeats(const struct finding *finding, const struct snapshot *snapshot)
{
    const struct culprit *only = finding->culprits->pdata[0];
    if (finding->culprits->len != 1 || finding->certainty != CERTAINTY_PROVEN || only->node ||
        !only->op->launch || ran_a_graph(snapshot) || finding->process->progress.threads > 1)
        return false;
    FOR_EACH (const struct event_snapshot_op, op, snapshot->ops)
        if (op->issued_by != finding->process->pid)
            return false;
    FOR_EACH (const struct event, event, process_events(finding->process, EVENT_stack))
        if (event->thread != finding->process->pid)
            return false;
    return true;
}

/* A fork, a pool's worker and a rank all need the process that started them. */
static bool runs_alone(const struct process *process)
{
    static const char *const workers[] = {"multiprocessing", "sys.stdin", "--worker", "/dev/fd/",
                                          "/proc/self/fd/"};
    static const char *const roles[] = {"RANK", "SLURM_PROCID", "XDIST_WORKER"};
    if (!process->event || process->event->parent || !process->command->len)
        return false;
    FOR_EACH (const char, word, process->command)
        if (HAS_ANY_PART(word, workers))
            return false;
    FOR_EACH (const struct event_environment, variable, process->environment)
        if (HAS_ANY_PART(variable->name, roles))
            return false;
    return true;
}

static const char *own_command(const struct finding *finding)
{
    const struct process *process = finding->process;
    g_autoptr(GPtrArray) words = g_ptr_array_copy(process->command, NULL, NULL);
    const char *program = words->pdata[0];
    /* Its parent may have worked in another folder. */
    if (*process->event->executable &&
        (g_str_has_prefix(program, "/proc/") || g_str_has_prefix(program, "./") ||
         g_str_has_prefix(program, "../")))
        words->pdata[0] = (void *)process->event->executable;
    return finding_keep(finding, format_command(words));
}

static bool has_line(const struct finding *finding)
{
    const GPtrArray *places = finding->fault ? finding->fault->source : NULL;
    return places && places->len == 1 && ((const struct device_frame *)places->pdata[0])->file;
}

void sanitizer_suggest(struct finding *finding, const struct snapshot *snapshot, bool is_needed)
{
    const struct process *process = finding->process;
    const char *command = finding_keep(finding, format_command(process->trace->command));
    bool is_root = process->pid == process->trace->pid, alone = !is_root && runs_alone(process);
    bool direct =
        alone ||
        (is_root && !g_strcmp0(command, finding_keep(finding, format_command(process->command))));
    if (alone)
        command = own_command(finding);
    if (!*command)
        return;

    GString *text = g_string_new(NULL);
    /* An overrun inside a cached block goes unseen. But a capture cannot do without the cache. */
    if (process_has_object(process, "libc10_cuda") && !ran_a_graph(snapshot))
        g_string_append(text, "PYTORCH_NO_CUDA_MEMORY_CACHING=1 ");
    g_string_append(text,
                    direct ? "compute-sanitizer" : "compute-sanitizer --target-processes all");
    const GPtrArray *symbols = kernels_to_check(finding, snapshot);
    FOR_EACH (const char, symbol, symbols) {
        struct filter filter = filter_for(finding, symbol);
        g_autofree char *option = g_strconcat(filter.key, "=", filter.text, NULL);
        g_string_append_printf(text, " --kernel-name %s",
                               finding_keep(finding, format_word(option)));
        const struct culprit *first = finding->culprits->pdata[0];
        /* Its help says that only matching launches count, but in CUDA 13.0 all of them do. */
        if ((is_root || alone) && order_repeats(finding, snapshot))
            g_string_append_printf(text, " --launch-skip %" PRIu64 " --launch-count 1",
                                   first->op->launch - 1);
    }
    g_string_append_printf(text, " %s", command);
    finding->sanitizer_command = arena_string(finding->arena, text);
    if (!is_needed)
        return;
    /* It shows an assertion only inside the driver's own code. */
    finding_help(finding, "for the faulting %s, run: %s",
                 finding->code == ERROR_ASSERT || has_line(finding)
                     ? "thread"
                     : "line (in code built with -lineinfo)",
                 finding->sanitizer_command);
}
