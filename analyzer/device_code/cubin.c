#include "analyzer/device_code/cubin.h"

#include <string.h>

enum { SECTIONS_MAX = 256, PTX_MAX = 64 << 20 };
enum { ATTRIBUTE_HAS_SIZE = 4 };
enum { ATTRIBUTE_PARAMETER_BANK = 0x0a, ATTRIBUTE_EXTERNS = 0x0f, ATTRIBUTE_FRAME_SIZE = 0x11 };
enum { SECTION_ATTRIBUTES = SHT_LOPROC };

#define ELSEWHERE (1ULL << 62) /* the address given to other kernels' code */
#define PTX_SECTION ".nv_debug_ptx_txt"

struct reader {
    struct arena *arena;
    const struct sections *cubin;
    struct section symbols;
    struct cursor names;
    struct kernel_code *code;
    struct cubin_kernel *kernel;
    GHashTable *positions; /* of a section in the kernel's list, from 1, by its index */
};

struct relocation {
    uint64_t offset, addend;
    Elf64_Sym symbol;
};

static Elf64_Sym symbol_at(const struct reader *reader, size_t index)
{
    Elf64_Sym symbol = {0};
    struct cursor row = section_row(&reader->symbols, index);
    if (row.left >= sizeof symbol)
        memcpy(&symbol, row.at, sizeof symbol);
    return symbol;
}

static bool is_function(const Elf64_Sym *symbol)
{
    return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF;
}

static uint64_t address_of(const struct reader *reader, const Elf64_Sym *symbol)
{
    size_t position = GPOINTER_TO_SIZE(
        g_hash_table_lookup(reader->positions, GSIZE_TO_POINTER((size_t)symbol->st_shndx)));
    return position ? (position - 1) * CODE_SECTION_SPAN + (uint32_t)symbol->st_value : ELSEWHERE;
}

static void add_section(struct reader *reader, size_t index)
{
    GPtrArray *sections = reader->kernel->sections;
    if (g_hash_table_contains(reader->positions, GSIZE_TO_POINTER(index)))
        return;
    if (sections->len == SECTIONS_MAX) {
        reader->code->has_all_accesses = false;
        return;
    }
    CODE_ADD(reader->arena, sections, struct cubin_section, index,
             section_at(reader->cubin, index).data);
    g_hash_table_insert(reader->positions, GSIZE_TO_POINTER(index),
                        GUINT_TO_POINTER(sections->len));
}

/* A list of struct relocation, for the section with that index. */
static GArray *relocations_of(const struct reader *reader, size_t index)
{
    GArray *found = g_array_new(FALSE, FALSE, sizeof(struct relocation));
    for (size_t i = 1; i < reader->cubin->count; i++) {
        struct section table = section_at(reader->cubin, i);
        if ((table.header.sh_type != SHT_REL && table.header.sh_type != SHT_RELA) ||
            table.header.sh_info != index)
            continue;
        for (size_t row = 0; row < section_row_count(&table); row++) {
            struct cursor fields = section_row(&table, row);
            struct relocation relocation = {
                cursor_u64_at(fields, 0), cursor_u64_at(fields, 16),
                symbol_at(reader, ELF64_R_SYM(cursor_u64_at(fields, 8)))};
            g_array_append_val(found, relocation);
        }
    }
    return found;
}

static void add_callees(struct reader *reader, guint position)
{
    const struct cubin_section *caller = reader->kernel->sections->pdata[position];
    g_autoptr(GArray) relocations = relocations_of(reader, caller->index);
    for (guint i = 0; i < relocations->len; i++) {
        const struct relocation *call = &g_array_index(relocations, struct relocation, i);
        if (!is_function(&call->symbol) || call->symbol.st_shndx == caller->index)
            continue;
        add_section(reader, call->symbol.st_shndx);
        CODE_ADD(reader->arena, reader->code->calls, struct code_call,
                 position * CODE_SECTION_SPAN + (uint32_t)call->offset,
                 address_of(reader, &call->symbol));
    }
}

/* The data of the next attribute with that id in a .nv.info section. Empty at the end. */
static struct cursor next_attribute(struct cursor *info, unsigned wanted)
{
    while (info->left >= 4) {
        uint64_t format = cursor_number(info, 1), id = cursor_number(info, 1);
        uint64_t size = cursor_number(info, 2);
        struct cursor data = cursor_take(info, format == ATTRIBUTE_HAS_SIZE ? size : 0);
        if (id == wanted && data.left)
            return data;
    }
    return (struct cursor){0};
}

static uint32_t frame_size(const struct reader *reader, size_t symbol)
{
    struct cursor info = section_named(reader->cubin, ".nv.info").data, data;
    while ((data = next_attribute(&info, ATTRIBUTE_FRAME_SIZE)).left)
        if (cursor_u32_at(data, 0) == symbol)
            return cursor_u32_at(data, 4);
    return 0;
}

/* A function's attributes list the driver's routines that it calls. */
static bool can_assert(const struct reader *reader)
{
    for (size_t i = 1; i < reader->cubin->count; i++) {
        struct section info = section_at(reader->cubin, i);
        if (info.header.sh_type != SECTION_ATTRIBUTES ||
            !g_hash_table_contains(reader->positions,
                                   GSIZE_TO_POINTER((size_t)info.header.sh_info)))
            continue;
        for (struct cursor externs; (externs = next_attribute(&info.data, ATTRIBUTE_EXTERNS)).left;)
            while (externs.left >= sizeof(uint32_t)) {
                Elf64_Sym symbol = symbol_at(reader, cursor_number(&externs, sizeof(uint32_t)));
                if (!g_strcmp0(cursor_text_at(reader->names, symbol.st_name), CODE_ASSERT_FUNCTION))
                    return true;
            }
    }
    return false;
}

static void add_functions(struct reader *reader)
{
    for (size_t i = 0; i < section_row_count(&reader->symbols); i++) {
        Elf64_Sym symbol = symbol_at(reader, i);
        const char *name = cursor_text_at(reader->names, symbol.st_name);
        uint64_t address = address_of(reader, &symbol);
        if (!name || !is_function(&symbol))
            continue;
        if (address == ELSEWHERE)
            reader->kernel->has_other_functions |=
                !(symbol.st_other & SYMBOL_IS_KERNEL) && *name != '$';
        else
            CODE_ADD(reader->arena, reader->code->functions, struct code_function,
                     code_plain_name(name), address, (uint32_t)symbol.st_size,
                     frame_size(reader, i));
    }
}

/* Every sequence of a line table starts at 0, until the addresses of functions are filled in. */
static GPtrArray *read_line_table(const struct reader *reader, const char *name)
{
    struct section table = section_named(reader->cubin, name);
    if (!table.data.left)
        return arena_list(reader->arena);
    g_autofree uint8_t *copy = g_memdup2(table.data.at, table.data.left);
    g_autoptr(GArray) relocations = relocations_of(reader, table.index);
    for (guint i = 0; i < relocations->len; i++) {
        const struct relocation *each = &g_array_index(relocations, struct relocation, i);
        uint64_t value = address_of(reader, &each->symbol) + each->addend +
                         cursor_u64_at(table.data, each->offset);
        if (each->symbol.st_shndx != SHN_UNDEF && !is_function(&each->symbol) &&
            !(section_at(reader->cubin, each->symbol.st_shndx).header.sh_flags & SHF_EXECINSTR))
            continue;
        if (each->offset < table.data.left && table.data.left - each->offset >= sizeof value)
            memcpy(copy + each->offset, &value, sizeof value);
    }
    /* Without relocations, the kernels' sequences could not be told apart. */
    struct cursor lines = {.at = copy, .left = relocations->len ? table.data.left : 0};
    return lines_read(reader->arena, lines, section_named(reader->cubin, ".debug_str").data, 0,
                      reader->kernel->sections->len * CODE_SECTION_SPAN - 1);
}

static const struct code_place *place_of(const struct reader *reader, const struct source_line *row)
{
    const struct code_function *function = kernel_code_function(reader->code, row->address);
    const struct code_place *first = NULL, **link = &first;
    for (unsigned depth = 0; row && depth < CODE_INLINING_MAX; row = row->caller, depth++) {
        if (!row->file || !row->number)
            continue;
        struct code_place *place = ARENA_NEW(reader->arena, struct code_place);
        *place = (struct code_place){row->is_inlined ? row->function
                                     : function      ? function->symbol
                                                     : NULL,
                                     row->file->path, row->number, NULL};
        *link = place;
        link = &place->caller;
    }
    return first;
}

static int by_address(const void *left, const void *right)
{
    const struct code_line *a = *(void *const *)left, *b = *(void *const *)right;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return (a->place != NULL) - (b->place != NULL);
}

static void add_lines(struct reader *reader)
{
    const GPtrArray *rows = read_line_table(reader, ".debug_line");
    for (guint i = 0; i < rows->len; i++) {
        const struct source_line *row = rows->pdata[i];
        if (!row->address && !reader->kernel->declaration.file)
            reader->kernel->declaration = *row;
        if (row->end > row->address)
            CODE_ADD(reader->arena, reader->code->lines, struct code_line, row->address,
                     place_of(reader, row));
        if (i + 1 == rows->len || ((struct source_line *)rows->pdata[i + 1])->address != row->end)
            CODE_ADD(reader->arena, reader->code->lines, struct code_line, row->end, NULL);
    }
    g_ptr_array_sort(reader->code->lines, by_address);
}

/* Gives how many lines came before those of that section. */
static uint32_t append_ptx(const struct reader *reader, GByteArray *text, const char *section)
{
    uint32_t lines = 0;
    for (guint i = 0; i < text->len; i++)
        lines += !text->data[i] || text->data[i] == '\n';
    struct cursor ptx = section_named(reader->cubin, section).data;
    if (text->len + ptx.left < PTX_MAX)
        g_byte_array_append(g_byte_array_append(text, ptx.at, (guint)ptx.left), (guint8 *)"", 1);
    return lines;
}

/*
 * A linked cubin has a section of PTX for each of its sources, which the table names as files.
 * Those are joined into one text.
 */
static void find_ptx(struct reader *reader)
{
    const GPtrArray *rows = read_line_table(reader, ".nv_debug_line_sass");
    g_autoptr(GHashTable) first_lines = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GByteArray) joined = g_byte_array_new();
    FOR_EACH (struct source_line, row, rows) {
        char *section = row->file ? (char *)row->file->path : NULL;
        if (section && !g_hash_table_contains(first_lines, section))
            g_hash_table_insert(first_lines, section,
                                GUINT_TO_POINTER(append_ptx(reader, joined, section)));
        if (section)
            row->number += GPOINTER_TO_UINT(g_hash_table_lookup(first_lines, section));
        if (row->end > row->address)
            g_ptr_array_add(reader->kernel->ptx_lines, row);
    }
    reader->kernel->ptx = section_named(reader->cubin, PTX_SECTION).data;
    if (joined->len)
        reader->kernel->ptx = (struct cursor){
            .at = arena_copy(reader->arena, joined->data, joined->len), .left = joined->len};
}

static struct section kernel_section(const struct reader *reader, const char *prefix)
{
    g_autofree char *name = g_strconcat(prefix, reader->code->symbol, NULL);
    return section_named(reader->cubin, name);
}

static void read_sizes(struct reader *reader)
{
    struct kernel_code *code = reader->code;
    struct cursor info = kernel_section(reader, ".nv.info.").data;
    reader->kernel->parameter_base =
        cursor_u32_at(next_attribute(&info, ATTRIBUTE_PARAMETER_BANK), 4) & 0xffff;
    code->static_shared = (uint32_t)kernel_section(reader, ".nv.shared.").header.sh_size;
}

bool cubin_kernel_read(struct arena *arena, const struct sections *cubin, struct kernel_code *code,
                       struct cubin_kernel *kernel)
{
    g_autoptr(GHashTable) positions = g_hash_table_new(NULL, NULL);
    struct reader reader = {arena,  cubin,    section_named(cubin, ".symtab"), {0}, code,
                            kernel, positions};
    reader.names = section_at(cubin, reader.symbols.header.sh_link).data;
    *kernel = (struct cubin_kernel){.sections = arena_list(arena), .ptx_lines = arena_list(arena)};
    struct section text = kernel_section(&reader, ".text.");
    if (!text.data.left)
        return false;
    code->has_all_accesses = true;
    add_section(&reader, text.index);
    for (guint i = 0; i < kernel->sections->len; i++)
        add_callees(&reader, i);
    code->never_asserts = code->has_all_accesses && !can_assert(&reader);
    add_functions(&reader);
    add_lines(&reader);
    find_ptx(&reader);
    read_sizes(&reader);
    return true;
}
