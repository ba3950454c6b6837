#include "analyzer/dump/code.h"

#include <string.h>

const char *code_plain_name(const char *symbol)
{
    const char *last = strrchr(symbol, '$');
    return symbol[0] == '$' && last[1] ? last + 1 : symbol;
}

/* 0 for a function that lazy loading has not put on the GPU. */
static uint64_t symbol_address(const struct sections *cubin, const Elf64_Sym *symbol)
{
    GElf_Shdr text = section_at(cubin, symbol->st_shndx).header;
    if (symbol->st_value >= text.sh_size)
        return symbol->st_value;
    return text.sh_addr ? text.sh_addr + symbol->st_value : 0;
}

static struct cursor instructions_of(const struct sections *cubin, const Elf64_Sym *symbol)
{
    struct section text = section_at(cubin, symbol->st_shndx);
    uint64_t start = symbol->st_value < text.header.sh_size
                         ? symbol->st_value
                         : symbol->st_value - text.header.sh_addr;
    return start < text.data.left
               ? (struct cursor){.at = text.data.at + start, .left = text.data.left - start}
               : (struct cursor){0};
}

/* From Volta on, an instruction begins with its operation. */
static unsigned operation_at(const struct dump_code *code, uint64_t address)
{
    return cursor_u32_at(code->instructions, address - code->start) & 0x1ff;
}

/* A barrier lets arithmetic go on, and holds a thread at the next access or jump. */
struct barrier code_barrier_before(const struct dump_code *code, uint64_t address)
{
    enum { BAR = 0x11d, FIRST_JUMP = 0x141, EXIT = 0x14d, REACH = 64 * INSTRUCTION_SIZE };
    for (uint64_t at = address; code->function && at > code->start && address - at < REACH;) {
        unsigned operation = operation_at(code, at -= INSTRUCTION_SIZE);
        if (operation >= FIRST_JUMP)
            break;
        if (operation != BAR)
            continue;
        uint64_t end = address;
        while (end - at < REACH && operation_at(code, end) != EXIT)
            end += INSTRUCTION_SIZE;
        return (struct barrier){at, end};
    }
    return (struct barrier){0};
}

static struct dump_code search_cubin(const struct sections *cubin, uint64_t address)
{
    struct dump_code code = {0};
    struct section symbols = section_named(cubin, ".symtab");
    struct cursor names = section_at(cubin, symbols.header.sh_link).data;
    for (size_t i = 0; i < section_row_count(&symbols); i++) {
        Elf64_Sym symbol;
        struct cursor row = section_row(&symbols, i);
        if (row.left < sizeof symbol)
            break;
        memcpy(&symbol, row.at, sizeof symbol);
        if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC)
            continue;
        uint64_t start = symbol_address(cubin, &symbol);
        if (!start || address - start >= symbol.st_size)
            continue;
        const char *name = cursor_text_at(names, symbol.st_name);
        if (name && (symbol.st_other & SYMBOL_IS_KERNEL)) {
            code.kernel = name;
            code.kernel_start = start;
        }
        if (name && start > code.start) {
            code.function = code_plain_name(name);
            code.start = start;
            code.instructions = instructions_of(cubin, &symbol);
        }
    }
    if (code.function) {
        code.lines = section_named(cubin, ".debug_line").data;
        code.line_names = section_named(cubin, ".debug_str").data;
    }
    return code;
}

struct dump_code code_find(const struct sections *core, struct row device, uint64_t address)
{
    for (size_t i = 1; address && i < core->count; i++) {
        struct section image = section_at(core, i);
        if (!table_is(&image, TABLE_IMAGE))
            continue;
        struct row module = table_parent(core, i, TABLE_MODULES);
        struct row context = table_parent(core, module.table, TABLE_CONTEXTS);
        if (table_parent(core, context.table, TABLE_DEVICES).index != device.index)
            continue;

        struct sections cubin;
        struct dump_code code = {0};
        if (sections_init(&cubin, image.data))
            code = search_cubin(&cubin, address);
        sections_deinit(&cubin);
        code.module = cursor_u64_at(module.data, MODULE_HANDLE);
        if (code.function)
            return code;
    }
    return (struct dump_code){0};
}
