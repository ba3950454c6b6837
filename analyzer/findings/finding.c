#include "analyzer/findings/finding.h"

#include <string.h>

#include "analyzer/model/traceback.h"
#include "common/text.h"
#include "format/api.h"

enum { FINGERPRINT_DIGITS = 16 };

const char *severity_name(enum severity severity)
{
    return (const char *[]){"error", "warning", "note"}[severity];
}

const char *class_name(enum class class)
{
    return (const char *[]){"code", "build", "environment", "resources", "hardware"}[class];
}

const char *certainty_name(enum certainty certainty)
{
    return (const char *[]){"proven", "likely", "candidates"}[certainty];
}

const char *when_name(enum when when)
{
    return (const char *[]){"running", "finalizer", "unreported"}[when];
}

struct finding *finding_create(struct arena *arena, enum finding_kind kind,
                               const struct process *process, uint64_t time)
{
    const struct finding_kind_info *info = &finding_kinds[kind];
    struct finding *finding = ARENA_NEW(arena, struct finding);
    *finding = (struct finding){.arena = arena,
                                .kind = kind,
                                .id = info->id,
                                .severity = info->severity,
                                .class = info->class,
                                .title = "",
                                .fingerprint = "",
                                .time = time,
                                .count = 1,
                                .process = process,
                                .processes = arena_list(arena),
                                .culprits = arena_list(arena),
                                .tests = arena_list(arena),
                                .victims = arena_list(arena),
                                .notes = arena_list(arena),
                                .note_stacks = arena_list(arena),
                                .help = arena_list(arena),
                                .error_links = arena_list(arena),
                                .details = arena_list(arena)};
    g_ptr_array_add(finding->processes, (void *)process);
    finding_identify(finding, "%s", info->id);
    return finding;
}

#define FORMAT_INTO(text)                                                                          \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    const char *text = arena_vprintf(finding->arena, format, arguments);                           \
    va_end(arguments)

void finding_title(struct finding *finding, const char *format, ...)
{
    FORMAT_INTO(title);
    finding->title = title;
}

void finding_note(struct finding *finding, const char *format, ...)
{
    FORMAT_INTO(note);
    g_ptr_array_add(finding->notes, (void *)note);
}

void finding_note_stack(struct finding *finding, const struct stack *stack, const char *format, ...)
{
    FORMAT_INTO(note);
    g_ptr_array_add(finding->notes, (void *)note);
    struct note_stack shown = {note, stack};
    if (stack)
        g_ptr_array_add(finding->note_stacks, arena_copy(finding->arena, &shown, sizeof shown));
}

void finding_remove_note(struct finding *finding, const char *note)
{
    guint at;
    if (g_ptr_array_find_with_equal_func(finding->notes, note, g_str_equal, &at))
        g_ptr_array_remove_index(finding->notes, at);
}

void finding_help(struct finding *finding, const char *format, ...)
{
    FORMAT_INTO(help);
    g_ptr_array_add(finding->help, (void *)help);
}

void finding_detail(struct finding *finding, const char *name, const char *value)
{
    struct detail detail = {name, value};
    g_ptr_array_add(finding->details, arena_copy(finding->arena, &detail, sizeof detail));
}

bool finding_has_detail(const struct finding *finding, const char *name)
{
    FOR_EACH (const struct detail, detail, finding->details)
        if (strcmp(detail->name, name) == 0)
            return true;
    return false;
}

void finding_identify(struct finding *finding, const char *format, ...)
{
    FORMAT_INTO(part);
    g_autofree char *all = g_strconcat(finding->fingerprint, "\n", part, NULL);
    g_autofree char *sum = g_compute_checksum_for_string(G_CHECKSUM_SHA256, all, -1);
    finding->fingerprint = arena_printf(finding->arena, "%.*s", FINGERPRINT_DIGITS, sum);
}

void finding_identify_site(struct finding *finding, const struct stack *stack, const char *kernel)
{
    const struct frame *frame = stack_user_frame(stack, kernel);
    if (frame)
        finding_identify(finding, "%s %s", frame->function,
                         finding_keep(finding, frame_place(frame)));
}

void finding_seen_by(struct finding *finding, const struct error *error)
{
    const struct event_error *event = error->event;
    const struct event_kernel *kernel = process_kernel(error->process, event->kernel);
    finding->code = event->code;
    finding->first_seen.call =
        arena_printf(finding->arena, "%.*s", api_stem_length(event->call), event->call);
    finding->first_seen.symbol = kernel ? kernel->name : *event->name ? event->name : NULL;
    finding->first_seen.stack = process_stack(error->process, event->stack);
    finding->first_seen.thread = error->thread;
    finding->first_seen.runtime_call = event->runtime_call;
    finding->first_seen.range = event->range;
}

const char *finding_runtime_call(const struct finding *finding)
{
    const char *recorded = finding->first_seen.runtime_call;
    return recorded && *recorded
               ? recorded
               : finding_keep(finding, stack_runtime_call(finding->first_seen.stack));
}

static const char *place_of(const struct finding *finding, const struct stack *stack,
                            const char *kernel)
{
    const struct frame *site = stack_site(stack, kernel), *script = stack_script_frame(stack);
    if (!site)
        return "";
    if (!*site->file)
        return arena_printf(finding->arena, " from %s",
                            finding_keep(finding, frame_describe(site)));
    GString *text = g_string_new(" at ");
    g_string_append(text, finding_keep(finding, frame_place(site)));
    if (script && script != site)
        g_string_append_printf(text, ", under %s", finding_keep(finding, frame_place(script)));
    if (script && script->of_main)
        g_string_append(text, " (where the main thread was)");
    return arena_string(finding->arena, text);
}

const char *finding_place(const struct finding *finding, const struct stack *stack)
{
    return place_of(finding, stack, NULL);
}

const char *finding_first_call(const struct finding *finding)
{
    const char *call = finding_runtime_call(finding);
    const struct stack *stack = finding->first_seen.stack;
    const char *place = place_of(finding, stack, finding->first_seen.symbol);
    /* A line such as `trainer.train()` is the user's line of every call. */
    const GPtrArray *frames = stack_traceback(stack, finding->first_seen.symbol)->frames;
    const struct frame *inner = frames->len ? frames->pdata[frames->len - 1] : NULL;
    if (inner && inner->is_script && !inner->is_julia && inner != stack_script_frame(stack) &&
        g_str_has_prefix(place, " at "))
        place = arena_printf(finding->arena, " at %s, under %s",
                             finding_keep(finding, frame_place(inner)), place + strlen(" at "));
    return arena_printf(finding->arena, "%s%s", call ? call : finding->first_seen.call, place);
}

const char *finding_trace(const struct finding *finding)
{
    return finding_keep(finding, format_word(finding->process->trace->path));
}

const char *finding_keep(const struct finding *finding, char *text)
{
    return arena_adopt(finding->arena, text, g_free);
}

bool finding_is(const struct finding *finding, enum finding_kind kind)
{
    return finding->kind == kind;
}

bool finding_has_trait(const struct finding *finding, enum finding_trait trait)
{
    return finding_kinds[finding->kind].traits & trait;
}

const char *finding_size(const struct finding *finding, uint64_t bytes)
{
    return finding_keep(finding, format_size(bytes));
}
