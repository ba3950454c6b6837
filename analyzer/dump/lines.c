#include "analyzer/dump/lines.h"

#include "common/arena.h"

#include <dwarf.h>

enum { OP_INLINED_CALL = 0x90, OP_FUNCTION_NAME = 0x91 };

struct line {
    uint64_t address, file, number;
    uint64_t caller; /* the call's row in this sequence, from 1; 0 if not inlined */
    uint64_t name;   /* of the inlined function */
};

struct unit {
    uint64_t step, line_range, opcode_base, names_base;
    int64_t line_base;
    struct cursor operand_counts, folders, files, program;
};

static const struct line first_line = {.file = 1, .number = 1};

/* Gives the name, which is empty at the end of the list. */
static const char *next_file(struct cursor *files, uint64_t *folder)
{
    const char *name = cursor_text(files);
    if (*name) {
        *folder = cursor_uleb(files);
        cursor_uleb(files); /* time */
        cursor_uleb(files); /* size */
    }
    return name;
}

static bool read_unit(struct cursor data, struct unit *unit)
{
    uint64_t version = cursor_number(&data, 2);
    struct cursor header = cursor_take(&data, cursor_number(&data, 4));
    unit->program = data;
    unit->step = cursor_number(&header, 1);
    cursor_take(&header, version >= 4 ? 2 : 1);
    unit->line_base = (int64_t)(cursor_number(&header, 1) ^ 0x80) - 0x80;
    unit->line_range = cursor_number(&header, 1);
    unit->opcode_base = cursor_number(&header, 1);
    unit->operand_counts = cursor_take(&header, unit->opcode_base - 1);
    unit->folders = header;
    while (*cursor_text(&header))
        continue;
    unit->files = header;
    for (uint64_t folder; *next_file(&header, &folder);)
        continue;
    unit->names_base = cursor_u32_at(header, 0);
    return !header.failed && version >= 2 && version <= 4 && unit->line_range > 0;
}

static char *file_path(const struct unit *unit, uint64_t number)
{
    struct cursor files = unit->files, folders = unit->folders;
    const char *name = NULL, *folder = "";
    uint64_t folder_number = 0;
    for (; number > 0; number--)
        if (!*(name = next_file(&files, &folder_number)))
            return NULL;
    if (!name)
        return NULL;
    while (folder_number-- > 0 && *(folder = cursor_text(&folders)))
        continue;
    char *path = g_build_filename(name[0] == '/' ? "" : folder, name, NULL);
    if (path[0] != '/')
        return path;
    char *tidy = g_canonicalize_filename(path, "/");
    g_free(path);
    return tidy;
}

enum action { GO_ON, ADD_ROW, END_SEQUENCE };

static enum action run_extended(struct cursor *program, struct line *line)
{
    struct cursor operands = cursor_take(program, cursor_uleb(program));
    switch (cursor_number(&operands, 1)) {
    case DW_LNE_end_sequence:
        return END_SEQUENCE;
    case DW_LNE_set_address:
        line->address = cursor_number(&operands, operands.left);
        break;
    case OP_INLINED_CALL:
        line->caller = cursor_uleb(&operands);
        line->name = cursor_uleb(&operands);
        break;
    case OP_FUNCTION_NAME:
        line->name = cursor_uleb(&operands);
        break;
    default:
        break;
    }
    return GO_ON;
}

static enum action run_opcode(struct unit *unit, struct line *line)
{
    struct cursor *program = &unit->program;
    uint64_t opcode = cursor_number(program, 1);
    if (opcode >= unit->opcode_base) {
        line->address += (opcode - unit->opcode_base) / unit->line_range * unit->step;
        line->number += unit->line_base + (opcode - unit->opcode_base) % unit->line_range;
        return ADD_ROW;
    }
    switch (opcode) {
    case 0:
        return run_extended(program, line);
    case DW_LNS_copy:
        return ADD_ROW;
    case DW_LNS_advance_pc:
        line->address += cursor_uleb(program) * unit->step;
        break;
    case DW_LNS_advance_line:
        line->number += cursor_sleb(program);
        break;
    case DW_LNS_set_file:
        line->file = cursor_uleb(program);
        break;
    case DW_LNS_const_add_pc:
        line->address += (255 - unit->opcode_base) / unit->line_range * unit->step;
        break;
    case DW_LNS_fixed_advance_pc:
        line->address += cursor_number(program, 2);
        break;
    default:
        for (unsigned count = unit->operand_counts.at[opcode - 1]; count > 0; count--)
            cursor_uleb(program);
    }
    return GO_ON;
}

/* On success `rows` holds the address's sequence, up to and including its row. */
static bool run_to(struct unit *unit, uint64_t address, GArray *rows)
{
    struct line line = first_line;
    g_array_set_size(rows, 0);
    while (unit->program.left > 0) {
        enum action action = run_opcode(unit, &line);
        if (action == GO_ON)
            continue;
        if (rows->len > 0 && g_array_index(rows, struct line, rows->len - 1).address <= address &&
            address < line.address)
            return true;
        g_array_append_val(rows, line);
        if (action == END_SEQUENCE) {
            g_array_set_size(rows, 0);
            line = first_line;
        }
    }
    return false;
}

static void add_frame(struct dump *dump, const struct code *code, const struct unit *unit,
                      const struct line *line)
{
    g_autofree char *path = file_path(unit, line->file);
    if (!path || line->number == 0)
        return;
    const char *function = code->function;
    if (line->caller)
        function = cursor_text_at(code->line_names, unit->names_base + line->name);

    struct dump_frame *frame = ARENA_NEW(dump->arena, struct dump_frame);
    frame->file = arena_text(dump->arena, path);
    frame->line = line->number;
    frame->function = function ? arena_text(dump->arena, function) : NULL;
    frame->inlined = line->caller != 0;
    g_ptr_array_add(dump->frames, frame);
}

void lines_add_frames(struct dump *dump, const struct code *code, uint64_t address)
{
    g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(struct line));
    for (struct cursor units = code->lines; units.left > 0;) {
        struct unit unit;
        if (!read_unit(cursor_take(&units, cursor_number(&units, 4)), &unit) ||
            !run_to(&unit, address, rows))
            continue;
        for (uint64_t row = rows->len; row > 0;) {
            const struct line *line = &g_array_index(rows, struct line, row - 1);
            add_frame(dump, code, &unit, line);
            row = line->caller < row ? line->caller : 0;
        }
        return;
    }
}
