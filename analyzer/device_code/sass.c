#include "analyzer/device_code/sass.h"

#include <string.h>

#include "analyzer/device_code/flow.h"

/* R0 is register 1, and UR0 follows R255. */
enum { STACK_POINTER = 1 + 1, FIRST_UNIFORM = 257, LAST_REGISTER = FIRST_UNIFORM + 80 };
enum { FIRST_RESULT = 1 + 4, LAST_RESULT = 1 + 15 }; /* a call may return values in R4 to R15 */
enum { OPERANDS_MAX = 12, INSTRUCTION_MAX = 256 };

static const struct memory_opcode {
    const char *name;
    enum code_action action;
    enum code_space space;
    enum code_copy copy;
    uint32_t width; /* 0 if the modifiers give it */
} memory_opcodes[] = {
    {"LDG", CODE_READS, SPACE_GLOBAL, COPY_NONE, 0},
    {"STG", CODE_WRITES, SPACE_GLOBAL, COPY_NONE, 0},
    {"ATOMG", CODE_ATOMIC, SPACE_GLOBAL, COPY_NONE, 0},
    {"REDG", CODE_ATOMIC, SPACE_GLOBAL, COPY_NONE, 0},
    {"LDGMC", CODE_READS, SPACE_GLOBAL, COPY_NONE, 0},
    {"LD", CODE_READS, SPACE_GENERIC, COPY_NONE, 0},
    {"ST", CODE_WRITES, SPACE_GENERIC, COPY_NONE, 0},
    {"ATOM", CODE_ATOMIC, SPACE_GENERIC, COPY_NONE, 0},
    {"RED", CODE_ATOMIC, SPACE_GENERIC, COPY_NONE, 0},
    {"LDS", CODE_READS, SPACE_SHARED, COPY_NONE, 0},
    {"STS", CODE_WRITES, SPACE_SHARED, COPY_NONE, 0},
    {"STAS", CODE_WRITES, SPACE_SHARED, COPY_NONE, 0},
    {"ATOMS", CODE_ATOMIC, SPACE_SHARED, COPY_NONE, 0},
    {"REDAS", CODE_ATOMIC, SPACE_SHARED, COPY_NONE, 0},
    {"SYNCS", CODE_ATOMIC, SPACE_SHARED, COPY_NONE, 8},
    {"LDSM", CODE_READS, SPACE_SHARED, COPY_NONE, 16},
    {"STSM", CODE_WRITES, SPACE_SHARED, COPY_NONE, 16},
    {"LDL", CODE_READS, SPACE_LOCAL, COPY_NONE, 0},
    {"STL", CODE_WRITES, SPACE_LOCAL, COPY_NONE, 0},
    {"LDGSTS", CODE_READS, SPACE_GLOBAL, COPY_ASYNC, 0},
    {"UBLKCP", CODE_READS, SPACE_GLOBAL, COPY_BULK, 16},
    {"UBLKRED", CODE_ATOMIC, SPACE_GLOBAL, COPY_BULK, 16},
    {"UTMALDG", CODE_READS, SPACE_GLOBAL, COPY_TENSOR, 16},
    {"UTMASTG", CODE_WRITES, SPACE_GLOBAL, COPY_TENSOR, 16},
    {"UTMAREDG", CODE_ATOMIC, SPACE_GLOBAL, COPY_TENSOR, 16},
};

/* These reach memory through a handle, so their operands say nothing of the address. */
static const char *const texture_reads[] = {"TEX",  "TLD",  "TLD4", "TXD",
                                            "TEXS", "TLDS", "SULD", NULL};
static const char *const texture_writes[] = {"SUST", "SUATOM", "SURED", NULL};

/* A register that comes first in one of these is read, not written. */
static const char *const without_result[] = {
    "BAR",      "WARPSYNC",   "NANOSLEEP", "RET",         "BRA",  "BRX",
    "BRXU",     "JMP",        "JMX",       "JMXU",        "CALL", "CCTL",
    "SETCTAID", "USETMAXREG", "USETSHMSZ", "SETLMEMBASE", "R2P",  NULL};

/* These write the register that follows their predicate. */
static const char *const with_two_results[] = {"LOP3", "ULOP3", "SHFL", "ATOM", "ATOMG", NULL};

struct instruction {
    uint64_t offset;
    bool is_conditional;
    char name[24];      /* "LDG" */
    const char *opcode; /* "LDG.E.128" */
    const char *operands[OPERANDS_MAX];
    size_t count;
    char text[INSTRUCTION_MAX];
};

struct reader {
    struct arena *arena;
    const struct sass_section *section;
    struct kernel_code *code;
    GArray *steps;
    GHashTable *first_steps; /* by an instruction's offset */
    uint64_t first_callee;   /* a kernel's own copies of functions lie behind its body */
    bool callee_writes[LAST_REGISTER + 1];
    GHashTable *clobbered; /* the same for each routine of arithmetic, by its function */
};

GPtrArray *sass_split(struct arena *arena, char *listing)
{
    GPtrArray *instructions = arena_list(arena);
    uint64_t next = 0;
    for (char *line, *end; (line = strsep(&listing, "\n"));) {
        line += strspn(line, " \t");
        if (!g_str_has_prefix(line, "/*"))
            continue;
        uint64_t offset = g_ascii_strtoull(line + 2, &end, 16);
        if (!g_str_has_prefix(end, "*/") || offset < next || offset >= UINT32_MAX - 1)
            continue;
        end += 2 + strspn(end + 2, " \t{");
        end[strcspn(end, ";}")] = 0;
        CODE_ADD(arena, instructions, struct sass_instruction, offset, end);
        next = offset + 1;
    }
    return instructions;
}

static void parse(const struct sass_instruction *line, struct instruction *instruction)
{
    instruction->offset = line->offset;
    g_strlcpy(instruction->text, line->text, sizeof instruction->text);
    char *rest = instruction->text;
    instruction->is_conditional = *rest == '@';
    if (instruction->is_conditional) {
        rest += strcspn(rest, " ");
        rest += strspn(rest, " ");
    }
    instruction->opcode = strsep(&rest, " ");
    g_strlcpy(instruction->name, instruction->opcode,
              MIN(sizeof instruction->name, strcspn(instruction->opcode, ".") + 1));
    instruction->count = 0;
    for (char *operand; instruction->count < OPERANDS_MAX && (operand = strsep(&rest, ","));)
        instruction->operands[instruction->count++] = g_strstrip(operand);
}

static bool is_named(const struct instruction *instruction, const char *name)
{
    return strcmp(instruction->name, name) == 0;
}

static bool has_modifier(const struct instruction *instruction, const char *modifier)
{
    size_t length = strlen(modifier);
    for (const char *dot = instruction->opcode; (dot = strchr(dot, '.')); dot++)
        if (strncmp(dot + 1, modifier, length) == 0 && strchr(".", dot[1 + length]))
            return true;
    return false;
}

static uint32_t access_width(const struct instruction *instruction)
{
    static const struct {
        const char *modifier;
        uint32_t width;
    } widths[] = {{"256", 32},    {"128", 16},  {"F32x4", 16}, {"F16x8", 16},
                  {"BF16x8", 16}, {"64", 8},    {"S64", 8},    {"U64", 8},
                  {"F64", 8},     {"F32x2", 8}, {"F16x4", 8},  {"BF16x4", 8},
                  {"U16", 2},     {"S16", 2},   {"U8", 1},     {"S8", 1}};
    for (size_t i = 0; i < G_N_ELEMENTS(widths); i++)
        if (has_modifier(instruction, widths[i].modifier))
            return widths[i].width;
    return 4;
}

/* 0 if the text does not start with a numbered register. */
static uint32_t register_at(const char *text)
{
    bool is_uniform = *text == 'U';
    text += is_uniform;
    if (text[0] != 'R' || !g_ascii_isdigit(text[1]))
        return 0;
    uint64_t number = g_ascii_strtoull(text + 1, NULL, 10);
    uint32_t first = is_uniform ? FIRST_UNIFORM : 1;
    return number <= LAST_REGISTER - first ? first + (uint32_t)number : 0;
}

static bool is_predicate(const char *operand)
{
    operand += *operand == '!';
    return operand[*operand == 'U'] == 'P';
}

static bool is_address(const char *operand)
{
    return *operand == '[' || g_str_has_prefix(operand, "desc[");
}

static uint64_t constant_origin(struct reader *reader, const char *index, uint32_t skipped)
{
    if (strchr(index, 'R') && !strstr(index, "RZ"))
        return ORIGIN_ANY;
    const char *number = strstr(index, "0x");
    uint64_t offset = (number ? g_ascii_strtoull(number, NULL, 16) : 0) + skipped;
    uint32_t base = reader->section->parameter_base;
    return offset >= base ? kernel_code_add_origin(reader->code, (uint32_t)(offset - base)) : 0;
}

/* `skipped` bytes of a wide constant have gone to earlier registers. */
static void read_operand(struct reader *reader, struct step *step, const char *operand,
                         uint32_t skipped)
{
    const char *constant = strstr(operand, "c[0x0]");
    if (constant) {
        step->origins |= constant_origin(reader, constant + strlen("c[0x0]"), skipped);
        return;
    }
    if (strstr(operand, "c[0x4]"))
        step->origins |= kernel_code_add_origin(reader->code, OFFSET_OF_VARIABLES);
    if (g_str_has_prefix(operand, "desc["))
        operand += strcspn(operand, "]");
    for (const char *at = operand; *at; at++)
        if ((at == operand || !g_ascii_isalnum(at[-1])) && register_at(at))
            step_add_source(step, register_at(at));
}

static uint64_t address_of(const struct reader *reader, uint64_t offset)
{
    return reader->section->address + offset - reader->section->offset;
}

/* The assembler's own routines, as for division, neither take nor return pointers. */
static const struct code_function *arithmetic_at(const struct reader *reader, uint64_t offset)
{
    const struct code_function *function =
        kernel_code_function(reader->code, address_of(reader, offset));
    return function && (g_str_has_prefix(function->symbol, "__cuda_sm") ||
                        g_str_has_prefix(function->symbol, "__internal_"))
               ? function
               : NULL;
}

static void add_step(struct reader *reader, const struct instruction *instruction, struct step step)
{
    if (step.target > LAST_REGISTER)
        return;
    step.keeps_old |= instruction->is_conditional;
    g_array_append_val(reader->steps, step);
}

static struct code_access *add_access(struct reader *reader, const struct instruction *instruction,
                                      struct code_access access)
{
    access.address = address_of(reader, instruction->offset);
    access.opcode = arena_text(reader->arena, instruction->opcode);
    access.place = kernel_code_place(reader->code, access.address);
    struct code_access *added = arena_copy(reader->arena, &access, sizeof access);
    g_ptr_array_add(reader->code->accesses, added);
    return added;
}

static void read_access(struct reader *reader, const struct instruction *instruction,
                        const struct memory_opcode *opcode)
{
    struct code_access access = {.action = opcode->action,
                                 .space = opcode->space,
                                 .copy = opcode->copy,
                                 .width =
                                     opcode->width ? opcode->width : access_width(instruction)};
    if (g_str_has_prefix(instruction->opcode, "UBLKCP.G"))
        access.action = CODE_WRITES;
    /* A bulk copy's operands are rows of registers, and a tensor's address is in its descriptor. */
    if (opcode->copy >= COPY_BULK)
        access.origins = ORIGIN_ANY;
    struct step step = {.access = add_access(reader, instruction, access)};
    /* An asynchronous copy has its shared address first. */
    for (size_t i = opcode->copy == COPY_ASYNC; i < instruction->count; i++)
        if (is_address(instruction->operands[i]))
            read_operand(reader, &step, instruction->operands[i], 0);
    add_step(reader, instruction, step);
}

static void read_result(struct reader *reader, const struct instruction *instruction,
                        const struct memory_opcode *memory)
{
    size_t first = 0;
    while (first < instruction->count && is_predicate(instruction->operands[first]))
        first++;
    uint32_t target = first < instruction->count ? register_at(instruction->operands[first]) : 0;
    if (!target || g_strv_contains(without_result, instruction->name) ||
        strstr(instruction->name, "SETP"))
        return;
    uint32_t count = has_modifier(instruction, "128")                                       ? 4
                     : has_modifier(instruction, "64") || has_modifier(instruction, "WIDE") ? 2
                                                                                            : 1;
    bool loads_constant = strstr(instruction->name, "LDC") != NULL;
    for (uint32_t part = 0; part < count; part++) {
        struct step step = {.target = target + part,
                            .keeps_old =
                                first && !g_strv_contains(with_two_results, instruction->name)};
        /* What comes from memory is data, unless it is a register that was spilled. */
        if (memory)
            step.origins = memory->space == SPACE_LOCAL ? ORIGIN_ANY : ORIGIN_DATA;
        else if (part && !loads_constant)
            step.sources[0] = target;
        else
            for (size_t i = first + 1; i < instruction->count; i++)
                read_operand(reader, &step, instruction->operands[i], 4 * part);
        add_step(reader, instruction, step);
    }
}

/* Until link_jumps(), a jump holds its target's offset plus 1. */
static uint32_t jump_target(const struct instruction *instruction)
{
    const char *last = instruction->count ? instruction->operands[instruction->count - 1] : "";
    uint64_t offset = g_ascii_strtoull(last, NULL, 16);
    return g_str_has_prefix(last, "0x") && offset < JUMP_ANYWHERE - 1 ? (uint32_t)offset + 1
                                                                      : JUMP_ANYWHERE;
}

static bool is_near_call(const struct instruction *instruction)
{
    return (is_named(instruction, "CAL") ||
            (is_named(instruction, "CALL") && has_modifier(instruction, "REL"))) &&
           jump_target(instruction) != JUMP_ANYWHERE;
}

static void read_call(struct reader *reader, const struct instruction *instruction)
{
    bool is_near = is_near_call(instruction);
    const bool *clobbered =
        is_near ? g_hash_table_lookup(reader->clobbered,
                                      arithmetic_at(reader, jump_target(instruction) - 1))
                : NULL;
    for (uint32_t each = 1; clobbered && each <= LAST_REGISTER; each++)
        if (clobbered[each])
            add_step(reader, instruction, (struct step){.target = each});
    if (clobbered)
        return;
    if (is_near)
        add_step(reader, instruction, (struct step){.jump = jump_target(instruction)});
    /* One through a register may reach a function that the kernel does not name. */
    if (instruction->count && register_at(instruction->operands[0]) &&
        reader->section->has_other_functions)
        reader->code->has_all_accesses = false;
    for (uint32_t each = 1; each <= LAST_REGISTER; each++)
        if (is_near ? reader->callee_writes[each] : each >= FIRST_RESULT && each <= LAST_RESULT)
            add_step(reader, instruction,
                     (struct step){.origins = ORIGIN_ANY, .target = each, .keeps_old = true});
}

/* Before sm_70, SYNC, BRK and CONT go where an earlier instruction said. */
static bool read_control(struct reader *reader, const struct instruction *instruction)
{
    static const char *const indirect[] = {"BRX",  "BRXU", "JMX",  "JMXU",
                                           "SYNC", "BRK",  "CONT", NULL};
    bool always = !instruction->is_conditional;
    if (is_named(instruction, "BRA") || is_named(instruction, "JMP"))
        add_step(reader, instruction,
                 (struct step){.jump = jump_target(instruction),
                               .stops = always && instruction->count == 1 &&
                                        !strchr(instruction->opcode, '.')});
    else if (g_strv_contains(indirect, instruction->name))
        add_step(reader, instruction, (struct step){.jump = JUMP_ANYWHERE});
    else if (is_named(instruction, "EXIT") || is_named(instruction, "RET"))
        add_step(reader, instruction,
                 (struct step){.stops = always && !(instruction->count &&
                                                    is_predicate(instruction->operands[0]))});
    else if (is_named(instruction, "CALL") || is_named(instruction, "CAL"))
        read_call(reader, instruction);
    else
        return false;
    return true;
}

/* A function makes its frame by lowering R1, as in "VIADD R1, R1, 0xfffffef0". */
static void read_frame(struct reader *reader, const struct instruction *instruction)
{
    if (instruction->count < 3 || !strstr(instruction->name, "IADD") ||
        register_at(instruction->operands[0]) != STACK_POINTER ||
        register_at(instruction->operands[1]) != STACK_POINTER)
        return;
    uint32_t size = -(uint32_t)g_ascii_strtoll(instruction->operands[2], NULL, 16);
    struct code_function *function = (struct code_function *)kernel_code_function(
        reader->code, address_of(reader, instruction->offset));
    if (function && !function->frame_size && size <= INT32_MAX)
        function->frame_size = size;
}

static void read_instruction(struct reader *reader, const struct instruction *instruction)
{
    g_hash_table_insert(reader->first_steps, GSIZE_TO_POINTER(instruction->offset + 1),
                        GUINT_TO_POINTER(reader->steps->len + 1));
    if (instruction->offset >= reader->first_callee && arithmetic_at(reader, instruction->offset))
        return;
    if (read_control(reader, instruction))
        return;
    const struct memory_opcode *memory = NULL;
    for (size_t i = 0; !memory && i < G_N_ELEMENTS(memory_opcodes); i++)
        if (is_named(instruction, memory_opcodes[i].name))
            memory = &memory_opcodes[i];
    bool writes_texture = g_strv_contains(texture_writes, instruction->name);
    if (memory)
        read_access(reader, instruction, memory);
    else if (writes_texture || g_strv_contains(texture_reads, instruction->name))
        add_access(reader, instruction,
                   (struct code_access){.action = writes_texture ? CODE_WRITES : CODE_READS});
    else if (is_named(instruction, "BPT") && has_modifier(instruction, "TRAP"))
        add_access(reader, instruction,
                   (struct code_access){.action = CODE_TRAPS, .space = SPACE_NONE});
    read_result(reader, instruction, memory);
    read_frame(reader, instruction);
}

static void link_jumps(struct reader *reader)
{
    for (guint i = 0; i < reader->steps->len; i++) {
        struct step *step = &g_array_index(reader->steps, struct step, i);
        void *target = g_hash_table_lookup(reader->first_steps, GUINT_TO_POINTER(step->jump));
        if (step->jump)
            step->jump = target ? GPOINTER_TO_UINT(target) : JUMP_ANYWHERE;
    }
}

static void note_writes(struct reader *reader, const struct instruction *instruction)
{
    const struct code_function *routine = arithmetic_at(reader, instruction->offset);
    if (routine && !g_hash_table_contains(reader->clobbered, routine))
        g_hash_table_insert(reader->clobbered, (void *)routine, g_new0(bool, LAST_REGISTER + 1));
    bool *writes =
        routine ? g_hash_table_lookup(reader->clobbered, routine) : reader->callee_writes;
    read_result(reader, instruction, NULL);
    for (guint i = 0; i < reader->steps->len; i++) {
        const struct step *step = &g_array_index(reader->steps, struct step, i);
        writes[step->target] |= !routine || !step->keeps_old;
    }
    g_array_set_size(reader->steps, 0);
}

/* The effect of a call depends on code behind it, so that is read once for what it writes. */
static void survey_callees(struct reader *reader, struct sass_instruction *const *lines,
                           size_t count)
{
    struct instruction instruction;
    for (size_t i = 0; i < count; i++) {
        parse(lines[i], &instruction);
        if (is_near_call(&instruction) && jump_target(&instruction) > instruction.offset)
            reader->first_callee = MIN(reader->first_callee, jump_target(&instruction) - 1);
        if (instruction.offset >= reader->first_callee)
            note_writes(reader, &instruction);
    }
}

bool sass_read(struct arena *arena, const GPtrArray *listing, const struct sass_section *section,
               struct kernel_code *code)
{
    struct sass_instruction *const *lines = (struct sass_instruction *const *)listing->pdata;
    size_t first = 0, end;
    while (first < listing->len && lines[first]->offset < section->offset)
        first++;
    for (end = first; end < listing->len && lines[end]->offset - section->offset < section->size;)
        end++;
    if (first == end)
        return false;

    g_autoptr(GArray) steps = g_array_new(FALSE, FALSE, sizeof(struct step));
    g_autoptr(GHashTable) first_steps = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) clobbered = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct reader reader = {arena,
                            section,
                            code,
                            steps,
                            first_steps,
                            .first_callee = UINT64_MAX,
                            .clobbered = clobbered};
    survey_callees(&reader, lines + first, end - first);
    struct instruction instruction = {0};
    /* A function that is compiled apart may be given anything. */
    for (uint32_t each = 1; section->address && each <= LAST_REGISTER; each++)
        add_step(&reader, &instruction, (struct step){.origins = ORIGIN_ANY, .target = each});
    for (size_t i = first; i < end; i++) {
        parse(lines[i], &instruction);
        read_instruction(&reader, &instruction);
    }
    link_jumps(&reader);
    flow_solve(steps, LAST_REGISTER);
    return true;
}
