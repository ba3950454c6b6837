/* Arguments as a reader wants them: by name, and each pointer as its buffer. */
#include <inttypes.h>

#include "analyzer/model/arguments.h"
#include "analyzer/model/frames.h"
#include "common/text.h"

enum { MEMBERS_SHOWN = 3 };

const char *pointer_label(struct arena *arena, const struct argument *argument,
                          const struct pointer *pointer)
{
    if (argument->parameter.size <= sizeof pointer->address)
        return argument->label;
    return arena_printf(arena, "the pointer at byte %u of %s", pointer->offset, argument->label);
}

static void append_buffer(GString *text, const struct pointer *pointer)
{
    const struct event_snapshot_buffer *buffer = pointer->buffer;
    uint64_t offset = pointer->address - buffer->address;
    g_autofree char *size = pointer->tensor && buffer->size < 1024
                                ? g_strdup_printf("%" PRIu64 "-byte", buffer->size)
                                : format_size(buffer->size);
    const char *freed = pointer->target != TARGET_FREED ? ""
                        : pointer->tensor               ? "dropped "
                                                        : "freed ";
    if (pointer->is_block) {
        g_string_append_printf(text, "in a %spool block of %s", freed, size);
        return;
    }
    if (offset)
        g_string_append_printf(text, "byte %" PRIu64 " of ", offset);
    g_string_append_printf(text, "%s%s%s", freed, size, pointer->tensor ? " tensor" : "");
    if (buffer->kind == BUFFER_GLOBAL)
        g_string_append_printf(text, " in %s", buffer->name);
    const struct frame *site = stack_site(pointer->allocation_stack, NULL);
    if (site && *site->file && buffer->kind != BUFFER_GLOBAL)
        g_string_append_printf(text, " from %s:%u", file_name(site->file), site->line);
}

static void append_pointer(GString *text, const struct pointer *pointer)
{
    if (!pointer->address)
        g_string_append(text, "null");
    else if (!pointer->buffer)
        g_string_append_printf(text, "%#" PRIx64, pointer->address);
    else if (pointer->buffer->kind == BUFFER_PAGEABLE)
        g_string_append_printf(text, "host %#" PRIx64, pointer->address);
    else
        append_buffer(text, pointer);
}

static void append_members(GString *text, const struct argument *argument)
{
    unsigned count = 0;
    FOR_EACH (const struct pointer, pointer, argument->pointers) {
        /* Padding is full of stale host addresses. */
        bool padding =
            pointer->buffer && pointer->buffer->kind == BUFFER_PAGEABLE && !pointer->suspicious;
        if (padding || (++count > MEMBERS_SHOWN && !pointer->suspicious))
            continue;
        g_string_append_printf(text, "%s+%u: ", count > 1 ? ", " : "{", pointer->offset);
        append_pointer(text, pointer);
    }
    g_string_append(text, !count ? argument->value : count > MEMBERS_SHOWN ? ", ...}" : "}");
}

void argument_append_text(GString *text, const struct argument *argument)
{
    if (argument->parameter.name)
        g_string_append_printf(text, "%s = ", argument->parameter.name);
    if (!argument->pointers->len)
        g_string_append(text, argument->value);
    else if (argument->parameter.size > sizeof(uint64_t))
        append_members(text, argument);
    else
        append_pointer(text, argument->pointers->pdata[0]);
}
