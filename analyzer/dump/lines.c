#include "analyzer/dump/lines.h"

#include "analyzer/dump/source_paths.h"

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
    GHashTable *files_read; /* by number */
};

struct reader {
    struct arena *arena;
    struct cursor names;
    uint64_t first, last;
    GPtrArray *found;
};

static const struct line first_line = {.file = 1, .number = 1};

/* Gives the name, which is empty at the end of the list. */
static const char *next_file(struct cursor *files, uint64_t *folder, struct source_file *file)
{
    const char *name = cursor_text(files);
    if (*name) {
        *folder = cursor_uleb(files);
        file->time = cursor_uleb(files);
        file->size = cursor_uleb(files);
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
    for (uint64_t folder; *next_file(&header, &folder, &(struct source_file){0});)
        continue;
    unit->names_base = cursor_u32_at(header, 0);
    return !header.failed && version >= 2 && version <= 4 && unit->line_range > 0;
}

static char *file_path(const struct unit *unit, uint64_t number, struct source_file *file)
{
    struct cursor files = unit->files, folders = unit->folders;
    const char *name = NULL, *folder = "";
    uint64_t folder_number = 0;
    for (; number > 0; number--)
        if (!*(name = next_file(&files, &folder_number, file)))
            return NULL;
    if (!name)
        return NULL;
    while (folder_number-- > 0 && *(folder = cursor_text(&folders)))
        continue;
    g_autofree char *path = g_build_filename(name[0] == '/' ? "" : folder, name, NULL);
    return source_path_tidy(path);
}

static const struct source_file *file_at(struct arena *arena, struct unit *unit, uint64_t number)
{
    void *known;
    if (g_hash_table_lookup_extended(unit->files_read, GSIZE_TO_POINTER(number), NULL, &known))
        return known;
    struct source_file file = {0};
    file.path = arena_adopt(arena, file_path(unit, number, &file), g_free);
    known = file.path ? arena_copy(arena, &file, sizeof file) : NULL;
    g_hash_table_insert(unit->files_read, GSIZE_TO_POINTER(number), known);
    return known;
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

static const struct source_line *add_row(const struct reader *reader, struct unit *unit,
                                         const struct line *line, struct source_line *sequence,
                                         size_t index)
{
    struct source_line *row = &sequence[index];
    *row = (struct source_line){.address = line->address,
                                .file = file_at(reader->arena, unit, line->file),
                                .number = line->number <= UINT32_MAX ? line->number : 0};
    if (line->caller) {
        row->is_inlined = true;
        row->function = cursor_text_at(reader->names, unit->names_base + line->name);
        row->caller = line->caller <= index ? &sequence[line->caller - 1] : NULL;
    }
    return row;
}

/* The last row only says where the sequence ends. */
static void add_sequence(const struct reader *reader, struct unit *unit, const GArray *rows)
{
    const struct line *lines = (const struct line *)rows->data;
    if (rows->len < 2 || lines[0].address > reader->last ||
        lines[rows->len - 1].address <= reader->first)
        return;
    struct source_line *sequence =
        arena_adopt(reader->arena, g_new(struct source_line, rows->len), g_free);
    for (size_t i = 0; i + 1 < rows->len; i++) {
        g_ptr_array_add(reader->found, (void *)add_row(reader, unit, &lines[i], sequence, i));
        sequence[i].end = lines[i + 1].address;
    }
}

static void run_unit(const struct reader *reader, struct unit *unit)
{
    g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(struct line));
    struct line line = first_line;
    while (unit->program.left > 0) {
        enum action action = run_opcode(unit, &line);
        if (action != GO_ON)
            g_array_append_val(rows, line);
        if (action == END_SEQUENCE) {
            add_sequence(reader, unit, rows);
            g_array_set_size(rows, 0);
            line = first_line;
        }
    }
    add_sequence(reader, unit, rows);
}

GPtrArray *lines_read(struct arena *arena, struct cursor lines, struct cursor names, uint64_t first,
                      uint64_t last)
{
    struct reader reader = {arena, names, first, last, arena_list(arena)};
    while (lines.left > 0) {
        g_autoptr(GHashTable) files = g_hash_table_new(NULL, NULL);
        struct unit unit = {.files_read = files};
        if (read_unit(cursor_take(&lines, cursor_number(&lines, 4)), &unit))
            run_unit(&reader, &unit);
    }
    return reader.found;
}

static void add_frame(struct dump *dump, const struct dump_code *code,
                      const struct source_line *line)
{
    if (!line->file || !line->number)
        return;
    const char *function = line->is_inlined ? line->function : code->function;
    struct dump_frame *frame = ARENA_NEW(dump->arena, struct dump_frame);
    frame->file = arena_text(dump->arena, line->file->path);
    frame->line = line->number;
    frame->function = function ? arena_text(dump->arena, function) : NULL;
    frame->inlined = line->is_inlined;
    g_ptr_array_add(dump->frames, frame);
}

void lines_add_frames(struct dump *dump, const struct dump_code *code, uint64_t address)
{
    struct arena *arena = arena_create();
    const GPtrArray *rows = lines_read(arena, code->lines, code->line_names, address, address);
    FOR_EACH (const struct source_line, row, rows) {
        if (address < row->address || address >= row->end)
            continue;
        for (const struct source_line *line = row; line; line = line->caller)
            add_frame(dump, code, line);
        break;
    }
    arena_destroy(arena);
}
