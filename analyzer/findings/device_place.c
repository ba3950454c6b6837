#include "analyzer/findings/device_place.h"

#include <inttypes.h>

#include "analyzer/dump/dump.h"
#include "common/text.h"

enum { OTHER_LINES_SHOWN = 4 };

static void append_place(GString *text, const struct dump *dump)
{
    const struct dump_frame *site = dump_site(dump);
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
    if (!dump_site(finding->dump) && finding->dump->offset_known)
        finding_note(finding, "the kernel's code has no line information, which -lineinfo adds "
                              "(for nvcc and NVRTC)");
}

static const char *describe_threads(struct arena *arena, const struct dump *line, unsigned all)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%u of %u thread%s", line->threads, all, plural(all));
    if (line->at_barrier)
        g_string_append(text, " wait at a barrier");
    append_place(text, line);
    const struct dump_frame *outermost =
        line->frames->len ? line->frames->pdata[line->frames->len - 1] : NULL;
    if (outermost != dump_site(line) && outermost)
        g_string_append_printf(text, ", called at %s:%u", file_name(outermost->file),
                               outermost->line);
    if (line->block.known && line->thread.known)
        g_string_append_printf(text, ", such as block (%u, %u, %u), thread (%u, %u, %u)",
                               line->block.x, line->block.y, line->block.z, line->thread.x,
                               line->thread.y, line->thread.z);
    return arena_string(arena, text);
}

/* Most threads may stand at a barrier while a few spin, so the other lines matter too. */
void hang_dump_describe(struct finding *finding)
{
    const struct dump *dump = finding->dump;
    finding->device_place = describe_threads(finding->arena, dump, dump->all_threads);
    for (guint i = 0; i < MIN(dump->elsewhere->len, OTHER_LINES_SHOWN); i++)
        finding_note(
            finding, "also running: %s",
            describe_threads(finding->arena, dump->elsewhere->pdata[i], dump->all_threads));
    note_missing_lines(finding);
    bool some_wait = dump->at_barrier;
    FOR_EACH (const struct dump, line, dump->elsewhere)
        some_wait |= line->at_barrier;
    if (some_wait && dump->elsewhere->len)
        finding_help(finding,
                     "__syncthreads() waits for every thread of the block that has not "
                     "exited; for a part of them, use a named barrier or a cooperative group");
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
