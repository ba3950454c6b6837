/* Registers are plentiful in PTX and seldom reused, so the order of statements is left aside. */
#include "analyzer/device_code/ptx_kernel.h"

#include <string.h>

#include "analyzer/device_code/flow.h"
#include "analyzer/dump/source_paths.h"

enum { OPERANDS_MAX = 8 };

/* The first whose name begins the opcode. `address` counts among the operands in brackets. */
static const struct memory_opcode {
    const char *prefix;
    enum code_action action;
    enum code_copy copy;
    uint32_t address;
} memory_opcodes[] = {
    {"ld.", CODE_READS, COPY_NONE, 0},
    {"ldu.", CODE_READS, COPY_NONE, 0},
    {"ldmatrix.", CODE_READS, COPY_NONE, 0},
    {"wmma.load.", CODE_READS, COPY_NONE, 0},
    {"multimem.ld_reduce.", CODE_READS, COPY_NONE, 0},
    {"tex.", CODE_READS, COPY_NONE, 1},
    {"tld4.", CODE_READS, COPY_NONE, 1},
    {"suld.", CODE_READS, COPY_NONE, 1},
    {"st.", CODE_WRITES, COPY_NONE, 0},
    {"stmatrix.", CODE_WRITES, COPY_NONE, 0},
    {"wmma.store.", CODE_WRITES, COPY_NONE, 0},
    {"multimem.st.", CODE_WRITES, COPY_NONE, 0},
    {"sust.", CODE_WRITES, COPY_NONE, 1},
    {"atom.", CODE_ATOMIC, COPY_NONE, 0},
    {"red.", CODE_ATOMIC, COPY_NONE, 0},
    {"multimem.red.", CODE_ATOMIC, COPY_NONE, 0},
    {"cp.async.ca.", CODE_READS, COPY_ASYNC, 1},
    {"cp.async.cg.", CODE_READS, COPY_ASYNC, 1},
    {"cp.async.bulk.tensor.", CODE_READS, COPY_TENSOR, 1},
    {"cp.async.bulk.shared", CODE_READS, COPY_BULK, 1},
    {"cp.async.bulk.global.", CODE_WRITES, COPY_BULK, 0},
    {"cp.reduce.async.bulk.tensor.", CODE_ATOMIC, COPY_TENSOR, 0},
    {"cp.reduce.async.bulk.", CODE_ATOMIC, COPY_BULK, 0},
};

static const char *const system_functions[] = {CODE_ASSERT_FUNCTION, "vprintf", "malloc", "free",
                                               NULL};

struct instruction {
    uint32_t line;
    const char *opcode;
    const char *operands[OPERANDS_MAX];
    size_t count;
};

/* A register or a variable. */
struct name {
    uint32_t number, writes;
    bool may_be_variable;      /* its address is taken, unless it is a register */
    bool is_parameter;         /* of the kernel */
    uint32_t offset;           /* of that parameter */
    const struct name *copies; /* set by "mov NAME, PARAMETER" */
};

/* A load of a parameter, which is resolved once every write of its address is known. */
struct parameter_load {
    guint step;
    const struct name *base;
    uint32_t offset;
};

struct walk {
    struct arena *arena;
    const struct ptx_module *module;
    struct kernel_code *code;
    struct ptx_kernel *kernel;
    GPtrArray *functions; /* the kernel, and those that it calls */
    GHashTable *seen;
    uint32_t parameter_base;
};

struct reader {
    struct walk *walk;
    const struct ptx_function *function;
    GHashTable *names, *places; /* the latter by "FILE LINE COLUMN" */
    GArray *steps, *loads;
    const struct code_place *place;
};

static struct name *name_at(struct reader *reader, const char *text)
{
    char *key = g_strndup(text, ptx_name_length(text));
    struct name *name = g_hash_table_lookup(reader->names, key);
    if (name) {
        g_free(key);
        return name;
    }
    name = g_new0(struct name, 1);
    name->number = g_hash_table_size(reader->names) + 1;
    g_hash_table_insert(reader->names, key, name);
    return name;
}

/* Steps through the names in an operand, passing over numbers and suffixes such as ".x". */
static struct name *next_name(struct reader *reader, const char **text)
{
    while (**text) {
        const char *start = *text;
        size_t length = ptx_name_length(start);
        *text += MAX(length, 1);
        if (length)
            return name_at(reader, start);
        while ((*start == '.' || g_ascii_isdigit(*start)) && g_ascii_isalnum(**text))
            ++*text;
    }
    return NULL;
}

static uint64_t number_after(const char *text, const char *mark)
{
    const char *at = strstr(text, mark);
    return at ? g_ascii_strtoull(at + strlen(mark), NULL, 0) : 0;
}

/* The bytes of the last type in the text, such as ".f32" or ".bf16x2", and of any vector of it. */
static uint32_t type_size(const char *text, uint32_t *lanes)
{
    uint32_t size = 0;
    *lanes = 1;
    for (const char *dot = text; (dot = strchr(dot, '.')); dot++) {
        const char *digits = dot + 1 + strspn(dot + 1, "bfsuv");
        char *end;
        uint64_t number = g_ascii_strtoull(digits, &end, 10);
        if (digits == dot + 1 || !g_ascii_isdigit(*digits) || number > 128)
            continue;
        if (dot[1] == 'v')
            *lanes = MAX((uint32_t)number, 1);
        else
            size = (uint32_t)number / 8 * (g_str_has_prefix(end, "x2") ? 2 : 1);
    }
    return size;
}

/* Of ".param .align 8 .b8 name[24]", placed after `*end` bytes, which it moves on. */
static uint32_t lay_out(const char *declaration, uint32_t *end)
{
    uint32_t lanes, size = type_size(declaration, &lanes) * lanes;
    /* After .ptr, the alignment is the target's. */
    uint32_t asked =
        strstr(declaration, ".ptr") ? 0 : (uint32_t)number_after(declaration, ".align");
    uint32_t alignment = MAX(MAX(asked, size), 1);
    uint32_t offset = (*end + alignment - 1) / alignment * alignment;
    *end =
        offset + size * (strchr(declaration, '[') ? (uint32_t)number_after(declaration, "[") : 1);
    return offset;
}

static void read_parameters(struct reader *reader)
{
    const char *list = reader->function->parameters;
    g_autofree char *copy = g_strndup(list, strcspn(list, ")"));
    uint32_t base = reader->walk->parameter_base, end = base;
    for (char *rest = copy, *declaration; (declaration = strsep(&rest, ","));) {
        const char *at = declaration;
        struct name *name = next_name(reader, &at);
        uint32_t offset = lay_out(declaration, &end) - base;
        /* Such a parameter, a tensor map for one, is aligned within the whole constant bank. */
        if (!base && number_after(declaration, ".align") > 16 && !strstr(declaration, ".ptr"))
            break;
        if (name) {
            name->is_parameter = true;
            name->offset = offset;
        }
    }
}

static const struct source_file *file_numbered(const struct walk *walk, uint64_t number)
{
    const char *text = g_hash_table_lookup(walk->module->files, GSIZE_TO_POINTER(number));
    const char *open = text ? strchr(text, '"') : NULL, *close = open ? strrchr(open, '"') : NULL;
    if (close == open)
        return NULL;
    g_autofree char *path = g_strndup(open + 1, (size_t)(close - open) - 1);
    struct source_file *file = ARENA_NEW(walk->arena, struct source_file);
    file->path = arena_adopt(walk->arena, source_path_tidy(path), g_free);
    if (strchr(close, ',') != strrchr(close, ',')) {
        file->time = number_after(close, ",");
        file->size = number_after(strrchr(close, ','), ",");
    }
    return file;
}

/* Reads "FILE LINE COLUMN", and gives it in one spelling. */
static char *read_position(const char *text, uint64_t numbers[3])
{
    for (size_t i = 0; i < 3; i++)
        numbers[i] = g_ascii_strtoull(text, (char **)&text, 10);
    return g_strdup_printf("%lu %lu %lu", numbers[0], numbers[1], numbers[2]);
}

/* ".loc 2 134 49, function_name $L__info_string1, inlined_at 1 4 73" */
static void read_location(struct reader *reader, const char *text)
{
    struct walk *walk = reader->walk;
    uint64_t position[3], call[3];
    char *key = read_position(text + strlen(".loc"), position);
    const struct source_file *file = file_numbered(walk, position[0]);
    struct code_place place = {reader->function->name, file ? file->path : NULL,
                               (uint32_t)position[1], NULL};
    const char *label = strstr(text, "function_name"), *inlined = strstr(text, "inlined_at");
    if (label && inlined) {
        label += strlen("function_name");
        label += strspn(label, PTX_BLANKS);
        g_autofree char *name = g_strndup(label, ptx_name_length(label));
        g_autofree char *caller = read_position(inlined + strlen("inlined_at"), call);
        const GString *function = g_hash_table_lookup(walk->module->strings, name);
        place.function = function ? function->str : NULL;
        place.caller = g_hash_table_lookup(reader->places, caller);
    }
    reader->place = file && place.line ? arena_copy(walk->arena, &place, sizeof place) : NULL;
    g_hash_table_insert(reader->places, key, (void *)reader->place);
    if (!walk->kernel->declaration.file && reader->function == walk->functions->pdata[0])
        walk->kernel->declaration = (struct source_line){.file = file, .number = place.line};
}

/* Operands past the last that fits stay joined to it. */
static void parse(char *text, struct instruction *instruction)
{
    if (*text == '@') {
        text += strcspn(text, PTX_BLANKS);
        text += strspn(text, PTX_BLANKS);
    }
    instruction->opcode = strsep(&text, PTX_BLANKS);
    instruction->count = 0;
    for (int depth = 0; text && *(text += strspn(text, PTX_BLANKS));) {
        instruction->operands[instruction->count++] = text;
        if (instruction->count == OPERANDS_MAX)
            break;
        for (; *text && (depth > 0 || *text != ','); text++)
            depth += (strchr("[{(", *text) != NULL) - (strchr("]})", *text) != NULL);
        if (*text)
            *text++ = 0;
    }
}

static void read_operand(struct reader *reader, struct step *step, const char *operand)
{
    for (const struct name *name; (name = next_name(reader, &operand));)
        step_add_source(step, name->number);
}

static void note_variable(struct reader *reader, const char *operand)
{
    operand += *operand == '[';
    if (*operand != '%' && ptx_name_length(operand))
        name_at(reader, operand)->may_be_variable = true;
}

/* Registers in inline assembly need no percent sign, but something writes them. */
static void add_variables(struct reader *reader)
{
    GHashTableIter names;
    g_hash_table_iter_init(&names, reader->names);
    for (const struct name *name; g_hash_table_iter_next(&names, NULL, (void **)&name);) {
        if (!name->may_be_variable || name->writes || name->is_parameter)
            continue;
        struct step step = {kernel_code_add_origin(reader->walk->code, OFFSET_OF_VARIABLES),
                            .target = name->number};
        g_array_append_val(reader->steps, step);
    }
}

static void add_results(struct reader *reader, const char *operand, struct step step)
{
    step.keeps_old = true;
    if (*operand == '[')
        return;
    for (struct name *name; (name = next_name(reader, &operand));) {
        name->writes++;
        step.target = name->number;
        g_array_append_val(reader->steps, step);
    }
}

static void read_parameter_load(struct reader *reader, const struct instruction *instruction)
{
    const char *address = instruction->operands[1];
    struct parameter_load load = {.step = reader->steps->len,
                                  .offset = (uint32_t)number_after(address, "+")};
    load.base = next_name(reader, &address);
    uint32_t lanes, size = type_size(instruction->opcode, &lanes);
    add_results(reader, instruction->operands[0], (struct step){.origins = ORIGIN_ANY});
    for (; load.base && load.step < reader->steps->len; load.step++, load.offset += size)
        g_array_append_val(reader->loads, load);
}

static void resolve_loads(struct reader *reader)
{
    for (guint i = 0; i < reader->loads->len; i++) {
        const struct parameter_load *load = &g_array_index(reader->loads, struct parameter_load, i);
        const struct name *base = load->base->writes == 1 ? load->base->copies : load->base;
        if (base && base->is_parameter)
            g_array_index(reader->steps, struct step, load->step).origins =
                kernel_code_add_origin(reader->walk->code, base->offset + load->offset);
    }
}

static struct code_access describe_access(const struct instruction *instruction,
                                          const struct memory_opcode *memory)
{
    const char *opcode = instruction->opcode;
    const char *global = strstr(opcode, ".global"), *shared = strstr(opcode, ".shared");
    uint32_t lanes, size = type_size(opcode, &lanes);
    struct code_access access = {.address = instruction->line,
                                 .action = memory->action,
                                 .copy = memory->copy,
                                 .width = size * lanes};
    access.space = global                     ? SPACE_GLOBAL
                   : shared                   ? SPACE_SHARED
                   : strstr(opcode, ".local") ? SPACE_LOCAL
                                              : SPACE_GENERIC;
    if (memory->copy == COPY_ASYNC && instruction->count > 2)
        access.width = (uint32_t)g_ascii_strtoull(instruction->operands[2], NULL, 0);
    else if (memory->copy || strstr(opcode, "matrix"))
        access.width = 16;
    else if (memory->address || g_str_has_prefix(opcode, "wmma"))
        access.width = 0;
    if (memory->copy == COPY_TENSOR && memory->action == CODE_READS && global && shared > global)
        access.action = CODE_WRITES;
    return access;
}

static void read_access(struct reader *reader, const struct instruction *instruction,
                        const struct memory_opcode *memory)
{
    struct arena *arena = reader->walk->arena;
    struct code_access access = describe_access(instruction, memory);
    access.opcode = arena_text(arena, instruction->opcode);
    access.place = reader->place;
    struct step step = {.access = arena_copy(arena, &access, sizeof access)};
    for (uint32_t i = 0, brackets = 0; i < instruction->count && memory->copy != COPY_TENSOR; i++) {
        if (*instruction->operands[i] != '[' || brackets++ != memory->address)
            continue;
        read_operand(reader, &step, instruction->operands[i]);
        note_variable(reader, instruction->operands[i]);
    }
    g_array_append_val(reader->steps, step);
    g_ptr_array_add(reader->walk->kernel->accesses, step.access);
    /* What comes from memory is data, unless it is a variable of the thread's own. */
    add_results(reader, instruction->operands[0],
                (struct step){.origins = access.space == SPACE_LOCAL ? ORIGIN_ANY : ORIGIN_DATA});
}

static void read_call(struct reader *reader, const struct instruction *instruction)
{
    struct walk *walk = reader->walk;
    bool has_result = *instruction->operands[0] == '(' && instruction->count > 1;
    const char *target = instruction->operands[has_result];
    g_autofree char *name = g_strndup(target, ptx_name_length(target));
    struct ptx_function *callee = g_hash_table_lookup(walk->module->functions, name);
    if (has_result)
        add_results(reader, instruction->operands[0] + 1, (struct step){.origins = ORIGIN_ANY});
    /* The compiler's own routines, as for a sine, are given no pointers. */
    if (callee && !g_str_has_prefix(name, "__internal_") && g_hash_table_add(walk->seen, callee))
        g_ptr_array_add(walk->functions, callee);
    walk->kernel->asserts |= g_str_equal(name, CODE_ASSERT_FUNCTION);
    if (!callee && !g_strv_contains(system_functions, name))
        walk->kernel->has_all_accesses = false;
}

static void read_instruction(struct reader *reader, const struct instruction *instruction)
{
    const char *opcode = instruction->opcode;
    bool is_parameter = strstr(opcode, ".param") && !g_str_has_prefix(opcode, "cvta");
    if (g_str_has_prefix(opcode, "call")) {
        read_call(reader, instruction);
        return;
    }
    if (is_parameter && g_str_has_prefix(opcode, "ld.") && instruction->count > 1)
        read_parameter_load(reader, instruction);
    if (is_parameter || strstr(opcode, ".const") || g_str_has_prefix(opcode, "bar"))
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(memory_opcodes); i++) {
        if (g_str_has_prefix(opcode, memory_opcodes[i].prefix)) {
            read_access(reader, instruction, &memory_opcodes[i]);
            return;
        }
    }
    /* A comparison chooses between addresses, but is no part of one. */
    if (g_str_has_prefix(opcode, "setp."))
        return;
    struct step step = {0};
    for (size_t i = 1; i < instruction->count; i++)
        read_operand(reader, &step, instruction->operands[i]);
    add_results(reader, instruction->operands[0], step);
    if ((g_str_has_prefix(opcode, "mov.") || g_str_has_prefix(opcode, "cvta.")) &&
        instruction->count == 2)
        note_variable(reader, instruction->operands[1]);
    if (g_str_has_prefix(opcode, "mov.") && instruction->count == 2 &&
        ptx_name_length(instruction->operands[0]) && ptx_name_length(instruction->operands[1]))
        name_at(reader, instruction->operands[0])->copies =
            name_at(reader, instruction->operands[1]);
}

static void read_statement(struct reader *reader, const struct ptx_statement *statement)
{
    g_autofree char *text = g_strdup(statement->text);
    struct instruction instruction = {.line = statement->line};
    parse(text, &instruction);
    if (strcmp(instruction.opcode, ".loc") == 0)
        read_location(reader, statement->text);
    else if (strcmp(instruction.opcode, ".shared") == 0)
        lay_out(statement->text, &reader->walk->kernel->static_shared);
    else if (strcmp(instruction.opcode, "trap") == 0)
        CODE_ADD(reader->walk->arena, reader->walk->kernel->accesses, struct code_access,
                 statement->line, "trap", CODE_TRAPS, SPACE_NONE, .place = reader->place);
    else if (instruction.opcode[0] != '.' && instruction.count)
        read_instruction(reader, &instruction);
}

static void read_function(struct walk *walk, const struct ptx_function *function)
{
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GHashTable) places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GArray) steps = g_array_new(FALSE, FALSE, sizeof(struct step));
    g_autoptr(GArray) loads = g_array_new(FALSE, FALSE, sizeof(struct parameter_load));
    struct reader reader = {walk, function, names, places, steps, loads, NULL};
    if (function == walk->functions->pdata[0])
        read_parameters(&reader);
    FOR_EACH (const struct ptx_statement, statement, function->statements)
        read_statement(&reader, statement);
    resolve_loads(&reader);
    add_variables(&reader);
    struct step again = {.jump = 1};
    g_array_append_val(steps, again);
    flow_solve(steps, g_hash_table_size(names));
}

bool ptx_kernel_read(struct arena *arena, const struct ptx_module *module, uint32_t parameter_base,
                     struct kernel_code *code, struct ptx_kernel *kernel)
{
    *kernel = (struct ptx_kernel){.accesses = arena_list(arena), .has_all_accesses = true};
    struct ptx_function *entry = g_hash_table_lookup(module->functions, code->symbol);
    if (!entry)
        return false;
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    struct walk walk = {arena, module, code, kernel, arena_list(arena), seen, parameter_base};
    g_hash_table_add(seen, entry);
    g_ptr_array_add(walk.functions, entry);
    for (guint i = 0; i < walk.functions->len; i++)
        read_function(&walk, walk.functions->pdata[i]);
    return true;
}
