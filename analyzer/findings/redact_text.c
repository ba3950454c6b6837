#include "analyzer/findings/redact_text.h"

#include <string.h>

#include "analyzer/findings/device_place.h"
#include "analyzer/findings/fault.h"
#include "analyzer/model/arguments.h"
#include "analyzer/model/frames.h"
#include "common/text.h"
#include "format/api.h"

enum { POINTERS_SHOWN = 4, DETAIL_MAX = 80 };

static void tell_title(struct finding *copy)
{
    GString *title = g_string_new(finding_kinds[copy->kind].summary);
    if (copy->kernel && copy->certainty != CERTAINTY_CANDIDATES)
        g_string_append_printf(
            title, ": %s%s", copy->certainty == CERTAINTY_LIKELY ? "probably " : "", copy->kernel);
    const char *name = copy->api ? copy->code_name : api_error_name(copy->code);
    if (copy->code)
        g_string_append_printf(title, ", with %s (%d)", name ? name : "error", copy->code);
    copy->title = arena_string(copy->arena, title);
    finding_help(copy, "for causes and remedies, run: cutrace explain %s", copy->id);
}

static void tell_pointer(const struct redactor *redactor, const struct pointer *pointer,
                         uint32_t argument, struct finding *copy)
{
    GString *note = g_string_new(NULL);
    g_string_printf(note, "argument %u holds a suspect pointer (%s)", argument,
                    target_name(pointer->target));
    if (pointer->buffer)
        g_string_append_printf(note, " into %s",
                               finding_keep(copy, pointer_describe_buffer(pointer)));
    const struct frame *site = stack_site(pointer->free_stack, NULL);
    if (site && *site->file)
        g_string_append_printf(note, ", freed at %s:%u", redactor_file(redactor, site->file),
                               site->line);
    finding_note(copy, "%s", arena_string(copy->arena, note));
}

static void tell_pointers(const struct redactor *redactor, const struct finding *original,
                          struct finding *copy)
{
    if (!original->culprits->len || original->certainty == CERTAINTY_CANDIDATES)
        return;
    const struct culprit *culprit = original->culprits->pdata[0];
    unsigned shown = 0;
    FOR_EACH (const struct argument, argument, culprit->arguments)
        FOR_EACH (const struct pointer, pointer, argument->pointers)
            if (pointer->suspicious && shown++ < POINTERS_SHOWN)
                tell_pointer(redactor, pointer, argument->index, copy);
}

static void tell_fault(struct finding *copy)
{
    const struct fault *fault = copy->fault;
    if (!fault || !fault->kind)
        return;
    GString *note = g_string_new(NULL);
    g_string_printf(note, "the fault: %s", fault_kind_name(fault->kind));
    if (fault->access)
        g_string_append_printf(note, ", %s", fault_access_name(fault->access));
    if (fault->cause)
        g_string_append_printf(note, ", %s%s", fault->is_guess ? "probably " : "", fault->cause);
    if (fault->argument)
        g_string_append_printf(note, ", through argument %u", fault->argument->index);
    const struct device_frame *place = fault->source->len == 1 ? fault->source->pdata[0] : NULL;
    if (place && place->file)
        g_string_append_printf(note, ", at %s:%u", place->file, place->line);
    finding_note(copy, "%s", arena_string(copy->arena, note));
}

static void tell_details(const struct redactor *redactor, const struct finding *original,
                         struct finding *copy)
{
    g_autoptr(GString) note = g_string_new(NULL);
    FOR_EACH (const struct detail, detail, original->details) {
        if (!finding_kind_has_public_detail(copy->kind, detail->name) || !detail->value ||
            !*detail->value || strlen(detail->value) > DETAIL_MAX)
            continue;
        const char *value = redactor_file(redactor, detail->value);
        finding_detail(copy, detail->name, value);
        g_string_append_printf(note, "%s%s: %s", note->len ? "; " : "", detail->name, value);
    }
    if (note->len)
        finding_note(copy, "%s", note->str);
}

/* What whoever reads a bug report asks first. */
static void tell_machine(const struct redactor *redactor, const struct process *process,
                         struct finding *copy)
{
    if (!process->devices->len)
        return;
    const struct event_device *device = process->devices->pdata[0];
    int driver = process->event ? process->event->driver_version : 0;
    finding_note(copy, "the process saw %u GPU%s, the first being %s (sm_%d%d)%s",
                 process->devices->len, plural(process->devices->len),
                 redactor_name(redactor, device->name), device->major, device->minor,
                 driver > 0 ? arena_printf(copy->arena, ", and a driver for CUDA %d.%d",
                                           driver / 1000, driver % 1000 / 10)
                            : "");
}

void redact_text(const struct redactor *redactor, const struct finding *original,
                 struct finding *copy)
{
    tell_title(copy);
    if (copy->dump)
        fault_dump_describe(copy);
    tell_fault(copy);
    tell_pointers(redactor, original, copy);
    if (copy->when == WHEN_UNREPORTED && copy->code)
        finding_note(copy, "the program was never told");
    else if (copy->first_seen.call && !copy->first_seen.subject)
        finding_note(copy, "first seen by %s", finding_first_call(copy));
    tell_details(redactor, original, copy);
    tell_machine(redactor, original->process, copy);
}
