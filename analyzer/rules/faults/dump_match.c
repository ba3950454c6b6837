#include "analyzer/rules/faults/dump_match.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/model/arguments.h"
#include "common/text.h"
#include "format/cuda_codes.h"
#include "format/trace_layout.h"

enum { OTHER_LINES_SHOWN = 4 };
enum fit { FIT_NOT, FIT_UNKNOWN, FIT_NAME, FIT_SHAPE };

static void destroy_dump(void *dump)
{
    dump_destroy(dump);
}

/* A process that execs keeps its pid, and the dump ended the last program. */
static bool is_last_with_pid(const struct process *process)
{
    FOR_EACH (const struct process, other, process->trace->processes)
        if (other->pid == process->pid && other->last_time > process->last_time)
            return false;
    return true;
}

static const struct dump *load(struct arena *arena, const struct process *process,
                               struct dump *(*create)(const char *path, char **error),
                               const char **problem)
{
    const char *path = arena_printf(arena, "%s/" TRACE_DUMPS "/%u" DUMP_SUFFIX,
                                    process->trace->path, process->pid);
    *problem = NULL;
    if (!g_file_test(path, G_FILE_TEST_EXISTS) || !is_last_with_pid(process))
        return NULL;
    char *error = NULL;
    struct dump *dump = create(path, &error);
    *problem = arena_adopt(arena, error, g_free);
    return arena_adopt(arena, dump, destroy_dump);
}

const struct dump *fault_dump_load(struct arena *arena, const struct process *process,
                                   const char **problem)
{
    return load(arena, process, dump_create, problem);
}

const struct dump *hang_dump_load(struct arena *arena, const struct process *process,
                                  const char **problem)
{
    return load(arena, process, dump_create_running, problem);
}

static bool differs(struct dump_dim size, uint32_t x, uint32_t y, uint32_t z)
{
    return size.known && x && (size.x != x || size.y != y || size.z != z);
}

static enum fit fit_of(const struct dump *dump, const struct culprit *culprit)
{
    const struct event_snapshot_op *op = culprit->op;
    if (op->kind == OP_COPY)
        return FIT_NOT;
    if (!culprit->symbol)
        return FIT_UNKNOWN;
    if (strcmp(culprit->symbol, dump->kernel) != 0)
        return FIT_NOT;
    if (differs(dump->grid_size, op->grid_x, op->grid_y, op->grid_z) ||
        differs(dump->block_size, op->block_x, op->block_y, op->block_z))
        return FIT_NAME;
    FOR_EACH (const struct argument, argument, culprit->arguments) {
        const struct parameter *parameter = &argument->parameter;
        if ((uint64_t)parameter->offset + parameter->size <= dump->parameters_size &&
            memcmp(dump->parameters + parameter->offset, argument->bytes, parameter->size) != 0)
            return FIT_NAME;
    }
    return FIT_SHAPE;
}

bool fault_dump_narrow(struct finding *finding)
{
    const struct dump *dump = finding->dump;
    if (!dump->kernel)
        return true;
    enum fit best = FIT_NOT;
    FOR_EACH (const struct culprit, culprit, finding->culprits)
        best = MAX(best, fit_of(dump, culprit));
    if (best == FIT_NOT)
        return false;
    /* A bad access that the GPU reports late is put down to whatever runs by then. */
    bool late = dump->approximate && dump->result == ERROR_ILLEGAL_ADDRESS;
    GPtrArray *kept = arena_list(finding->arena);
    FOR_EACH (struct culprit, culprit, finding->culprits) {
        enum fit fit = fit_of(dump, culprit);
        culprit->in_dump = fit == best && fit != FIT_UNKNOWN;
        if (late || fit == best || fit == FIT_UNKNOWN)
            g_ptr_array_add(kept, culprit);
    }
    finding->culprits = kept;
    return best != FIT_NAME;
}

const struct dump_frame *fault_dump_site(const struct dump *dump)
{
    return dump->user_frame || !dump->frames->len ? dump->user_frame : dump->frames->pdata[0];
}

static void append_place(GString *text, const struct dump *dump)
{
    const struct dump_frame *site = fault_dump_site(dump);
    const char *symbol = site && site->function ? site->function
                         : dump->function       ? dump->function
                                                : dump->kernel;
    if (symbol) {
        g_autofree char *name = demangle_without_parameters(symbol), *shorter = shorten(name);
        g_string_append_printf(text, " in %s", shorter);
    }
    if (site)
        g_string_append_printf(text, " %s %s:%u", dump->approximate ? "at or before" : "at",
                               file_name(site->file), site->line);
    else if (dump->offset_known)
        g_string_append_printf(text, " at offset %#" PRIx64, dump->offset);
}

static void note_missing_lines(struct finding *finding)
{
    if (!fault_dump_site(finding->dump) && finding->dump->offset_known)
        finding_note(finding, "the kernel's code has no line information, which -lineinfo adds "
                              "(for nvcc and NVRTC)");
}

static const char *describe_warps(struct arena *arena, const struct dump *line, unsigned all)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%u of %u warp%s", line->warps, all, plural(all));
    append_place(text, line);
    const struct dump_frame *outermost =
        line->frames->len ? line->frames->pdata[line->frames->len - 1] : NULL;
    if (outermost != fault_dump_site(line) && outermost)
        g_string_append_printf(text, ", called at %s:%u", file_name(outermost->file),
                               outermost->line);
    if (line->block.known && line->thread.known)
        g_string_append_printf(text, ", such as block (%u, %u, %u), thread (%u, %u, %u)",
                               line->block.x, line->block.y, line->block.z, line->thread.x,
                               line->thread.y, line->thread.z);
    return arena_string(arena, text);
}

/* Most warps may stand at a barrier while a few spin, so the other lines matter too. */
void hang_dump_describe(struct finding *finding)
{
    const struct dump *dump = finding->dump;
    finding->device_place = describe_warps(finding->arena, dump, dump->all_warps);
    for (guint i = 0; i < MIN(dump->elsewhere->len, OTHER_LINES_SHOWN); i++)
        finding_note(finding, "also running: %s",
                     describe_warps(finding->arena, dump->elsewhere->pdata[i], dump->all_warps));
    note_missing_lines(finding);
}

void fault_dump_describe(struct finding *finding)
{
    const struct dump *dump = finding->dump;
    GString *text = g_string_new(dump->exception);
    append_place(text, dump);
    if (dump->block.known)
        g_string_append_printf(text, ", block (%u, %u, %u)", dump->block.x, dump->block.y,
                               dump->block.z);
    if (dump->thread.known && dump->suspect_threads > 1)
        g_string_append_printf(text, ", one of the %u threads from", dump->suspect_threads);
    else if (dump->thread.known)
        g_string_append(text, ", thread");
    if (dump->thread.known)
        g_string_append_printf(text, " (%u, %u, %u)", dump->thread.x, dump->thread.y,
                               dump->thread.z);
    finding->device_place = arena_string(finding->arena, text);
    if (!dump->block.known)
        finding_note(finding, "the warp had already exited, so its block and thread are unknown");
    note_missing_lines(finding);
}
