/* Turns PTX text into instructions whose names are all resolved. */
#include "tests/fakes/cuda/driver.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define TOKEN_BYTES 1024

struct symbol {
    char *name;
    struct ptx_operand value;
};

struct parser {
    const char *rest;
    char token[TOKEN_BYTES];
    CUcontext context;
    struct ptx_program *program;
    struct ptx_kernel *kernel;
    size_t module_shared;
    struct symbol *symbols;
    size_t symbol_count;
};

static bool is_word(char c)
{
    return isalnum((unsigned char)c) || (c && strchr("_.%$", c));
}

static void advance(struct parser *p)
{
    for (;;) {
        p->rest += strspn(p->rest, " \t\r\n");
        bool to_line_end = strncmp(p->rest, "//", 2) == 0 || strncmp(p->rest, ".loc\t", 5) == 0 ||
                           strncmp(p->rest, ".loc ", 5) == 0 || strncmp(p->rest, ".file", 5) == 0;
        if (!to_line_end)
            break;
        p->rest += strcspn(p->rest, "\n");
    }
    size_t length = 0;
    while (length < TOKEN_BYTES - 1 && is_word(p->rest[length]))
        length++;
    if (length == 0 && *p->rest)
        length = 1;
    memcpy(p->token, p->rest, length);
    p->token[length] = '\0';
    p->rest += length;
}

static bool at(const struct parser *p, const char *token)
{
    return strcmp(p->token, token) == 0;
}

static bool accept(struct parser *p, const char *token)
{
    if (!at(p, token))
        return false;
    advance(p);
    return true;
}

static void skip_past(struct parser *p, const char *token)
{
    while (*p->token && !accept(p, token))
        advance(p);
}

static CUresult unexpected(const struct parser *p)
{
    return FAIL(CUDA_ERROR_INVALID_PTX, "PTX JIT compilation failed at '%.60s'", p->token);
}

static uint64_t number(struct parser *p)
{
    bool negative = accept(p, "-");
    bool is_float = strncmp(p->token, "0f", 2) == 0 || strncmp(p->token, "0d", 2) == 0;
    uint64_t value = is_float ? strtoull(p->token + 2, NULL, 16) : strtoull(p->token, NULL, 0);
    advance(p);
    return negative ? -value : value;
}

static void define(struct parser *p, const char *name, size_t reg, uint64_t offset)
{
    APPEND(p->symbols, p->symbol_count, ((struct symbol){strdup(name), {reg, offset}}));
}

static const struct symbol *lookup(const struct parser *p, const char *name)
{
    for (size_t i = p->symbol_count; i-- > 0;)
        if (strcmp(p->symbols[i].name, name) == 0)
            return &p->symbols[i];
    return NULL;
}

static void forget_symbols(struct parser *p, size_t kept)
{
    while (p->symbol_count > kept)
        free(p->symbols[--p->symbol_count].name);
}

/* The size in bytes of a type such as u32, or 0. */
static unsigned type_size(const char *type)
{
    if (strcmp(type, "pred") == 0)
        return 1;
    return *type && strchr("busf", *type) ? strtoul(type + 1, NULL, 10) / 8 : 0;
}

struct variable {
    char name[TOKEN_BYTES];
    size_t element, size, alignment;
};

static struct variable variable(struct parser *p)
{
    struct variable variable = {.element = 1};
    while (p->token[0] == '.') {
        if (accept(p, ".align")) {
            variable.alignment = number(p);
            continue;
        }
        if (type_size(p->token + 1))
            variable.element = type_size(p->token + 1);
        advance(p);
    }
    memcpy(variable.name, p->token, TOKEN_BYTES);
    advance(p);
    variable.size = variable.element;
    if (accept(p, "[")) {
        variable.size *= at(p, "]") ? 0 : number(p);
        skip_past(p, "]");
    }
    if (!variable.alignment)
        variable.alignment = variable.element;
    return variable;
}

/* Lays the next variable out after `*used` bytes of its space. */
static struct ptx_param place(struct parser *p, size_t *used)
{
    struct variable v = variable(p);
    size_t offset = (*used + v.alignment - 1) & ~(v.alignment - 1);
    define(p, v.name, PTX_ZERO, offset);
    *used = offset + v.size;
    return (struct ptx_param){offset, v.size};
}

static CUresult global(struct parser *p)
{
    struct variable v = variable(p);
    CUdeviceptr address;
    TRY(allocation_create(MEMORY_DEVICE, v.size, p->context, &address));
    define(p, v.name, PTX_ZERO, address);
    APPEND(p->program->globals, p->program->global_count,
           ((struct ptx_global){strdup(v.name), address, v.size}));
    if (accept(p, "=")) {
        accept(p, "{");
        for (size_t offset = 0; offset < v.size && !at(p, "}"); offset += v.element) {
            word_store(memory_at(address + offset, v.element), v.element, number(p));
            accept(p, ",");
        }
    }
    skip_past(p, ";");
    return CUDA_SUCCESS;
}

static CUresult operand(struct parser *p, struct ptx_operand *operand)
{
    bool bracketed = accept(p, "[");
    if (isdigit((unsigned char)p->token[0]) || at(p, "-")) {
        operand->offset = number(p);
    } else {
        if (p->token[0] == '%' && !lookup(p, p->token))
            define(p, p->token, p->kernel->register_count++, 0);
        const struct symbol *symbol = lookup(p, p->token);
        if (!symbol)
            return unexpected(p);
        *operand = symbol->value;
        advance(p);
    }
    if (accept(p, "+"))
        operand->offset += number(p);
    return bracketed && !accept(p, "]") ? unexpected(p) : CUDA_SUCCESS;
}

struct keyword {
    const char *name;
    int value;
};
static const struct keyword opcodes[] = {
    {"mov", PTX_MOV},
    {"cvta", PTX_MOV},
    {"cvt", PTX_CVT},
    {"add", PTX_ADD},
    {"sub", PTX_SUB},
    {"mul", PTX_MUL},
    {"mad", PTX_MAD},
    {"rem", PTX_REM},
    {"and", PTX_AND},
    {"or", PTX_OR},
    {"xor", PTX_XOR},
    {"shl", PTX_SHL},
    {"shr", PTX_SHR},
    {"selp", PTX_SELP},
    {"setp", PTX_SETP},
    {"exch", PTX_EXCH},
    {"cas", PTX_CAS},
    {"bra", PTX_BRA},
    {"ld", PTX_LD},
    {"st", PTX_ST},
    {"atom", PTX_ATOM},
    {"trap", PTX_TRAP},
    {"call", PTX_ASSERT},
    {"nanosleep", PTX_SLEEP},
    {"ret", PTX_RET},
    {"exit", PTX_RET},
    {"membar", PTX_NOTHING},
    {"fence", PTX_NOTHING},
    {"bar", PTX_NOTHING},
    {"griddepcontrol", PTX_NOTHING},
    {NULL, -1},
};
static const struct keyword relations[] = {
    {"lt", PTX_LESS},
    {"le", PTX_LESS | PTX_EQUAL},
    {"eq", PTX_EQUAL},
    {"ne", PTX_LESS | PTX_GREATER},
    {"ge", PTX_GREATER | PTX_EQUAL},
    {"gt", PTX_GREATER},
    {NULL, -1},
};
static const struct keyword spaces[] = {{"shared", PTX_SHARED}, {"param", PTX_PARAM}, {NULL, -1}};

static int keyword(const struct keyword *table, const char *name)
{
    while (table->name && strcmp(table->name, name) != 0)
        table++;
    return table->value;
}

/* Reads a word such as ld.global.u32. False for what the subset lacks. */
static bool mnemonic(const char *token, struct ptx_instruction *in)
{
    char copy[TOKEN_BYTES];
    char *rest = memcpy(copy, token, TOKEN_BYTES);
    int opcode = keyword(opcodes, strsep(&rest, "."));
    if (opcode < 0)
        return false;
    in->opcode = opcode;
    bool wide = false;
    for (const char *part; (part = strsep(&rest, "."));) {
        if (type_size(part)) {
            if (*part == 'f' && opcode != PTX_MOV && opcode != PTX_LD && opcode != PTX_ST)
                return false;
            in->size = type_size(part);
            in->is_signed = *part == 's';
            if (!in->result_size)
                in->result_size = wide ? 2 * in->size : in->size;
        } else if (keyword(spaces, part) >= 0) {
            in->space = keyword(spaces, part);
        } else if (keyword(relations, part) >= 0) {
            in->relation = keyword(relations, part);
        } else if (keyword(opcodes, part) >= 0) {
            in->atomic = keyword(opcodes, part);
        } else if (strcmp(part, "wide") == 0) {
            wide = true;
        } else if (strcmp(part, "hi") == 0) {
            return false;
        }
    }
    return opcode != PTX_ATOM || in->atomic != PTX_NOTHING;
}

static CUresult instruction(struct parser *p)
{
    struct ptx_instruction in = {0};
    if (accept(p, "@")) {
        struct ptx_operand guard = {0};
        in.negated = accept(p, "!");
        TRY(operand(p, &guard));
        in.guard = guard.reg;
    }
    if (!mnemonic(p->token, &in))
        return unexpected(p);
    advance(p);
    if (in.opcode == PTX_ASSERT && !at(p, "__assertfail"))
        return unexpected(p);
    /* The only call is to __assertfail, whose arguments do not matter here. */
    if (in.opcode == PTX_ST && in.space == PTX_PARAM)
        in.opcode = PTX_NOTHING;
    if (in.opcode == PTX_ASSERT || in.opcode == PTX_NOTHING) {
        skip_past(p, ";");
    } else {
        for (size_t i = 0; !accept(p, ";"); i++) {
            if (i == COUNT(in.operands) || (i && !accept(p, ",")))
                return unexpected(p);
            TRY(operand(p, &in.operands[i]));
        }
    }
    APPEND(p->kernel->code, p->kernel->length, in);
    return CUDA_SUCCESS;
}

static bool at_label(const struct parser *p)
{
    return p->rest[0] == ':';
}

/* Branches may point forward, so the labels are read in a pass of their own. */
static void define_labels(struct parser *p)
{
    struct parser scan = *p;
    size_t index = 0;
    for (int depth = 1; depth && *scan.token;) {
        if (accept(&scan, "{")) {
            depth++;
        } else if (accept(&scan, "}")) {
            depth--;
        } else if (at_label(&scan)) {
            define(p, scan.token, PTX_ZERO, index);
            skip_past(&scan, ":");
        } else {
            index += scan.token[0] != '.';
            skip_past(&scan, ";");
        }
    }
}

static CUresult body(struct parser *p)
{
    define_labels(p);
    for (int depth = 1; depth;) {
        if (accept(p, "{")) {
            depth++;
        } else if (accept(p, "}")) {
            depth--;
        } else if (at_label(p)) {
            skip_past(p, ":");
        } else if (p->token[0] == '.') {
            if (accept(p, ".shared"))
                place(p, &p->kernel->shared_bytes);
            skip_past(p, ";");
        } else {
            TRY(instruction(p));
        }
    }
    return CUDA_SUCCESS;
}

static CUresult entry(struct parser *p)
{
    struct ptx_kernel *kernel = p->kernel = zeroed(sizeof *kernel);
    APPEND(p->program->kernels, p->program->kernel_count, kernel);
    kernel->name = strdup(p->token);
    static uint64_t next_address = 0x7000000000;
    kernel->address = next_address += 0x10000;
    kernel->register_count = PTX_FIRST_FREE;
    kernel->shared_bytes = p->module_shared;
    kernel->max_threads = MAX_BLOCK_THREADS;
    size_t outer_symbols = p->symbol_count;
    skip_past(p, "(");
    while (accept(p, ".param")) {
        struct ptx_param param = place(p, &kernel->param_bytes);
        APPEND(kernel->params, kernel->param_count, param);
        accept(p, ",");
    }
    while (*p->token && !accept(p, "{")) {
        if (!accept(p, ".maxntid")) {
            advance(p);
            continue;
        }
        kernel->max_threads = (int)number(p);
        while (accept(p, ","))
            kernel->max_threads *= (int)number(p);
    }
    TRY(body(p));
    forget_symbols(p, outer_symbols);
    return CUDA_SUCCESS;
}

static CUresult top_level(struct parser *p)
{
    if (accept(p, ".version") || accept(p, ".target") || accept(p, ".address_size")) {
        advance(p);
    } else if (accept(p, ".entry")) {
        return entry(p);
    } else if (accept(p, ".global") || accept(p, ".const")) {
        return global(p);
    } else if (accept(p, ".shared")) {
        place(p, &p->module_shared);
        skip_past(p, ";");
    } else if (accept(p, ".func")) {
        skip_past(p, ";");
    } else if (!accept(p, ".visible") && !accept(p, ".extern") && !accept(p, ".weak")) {
        return unexpected(p);
    }
    return CUDA_SUCCESS;
}

CUresult ptx_parse(const char *text, CUcontext context, struct ptx_program *program)
{
    static const char *const special[] = {"%ntid.x",   "%ntid.y",   "%ntid.z",
                                          "%nctaid.x", "%nctaid.y", "%nctaid.z"};
    struct parser p = {.rest = text, .context = context, .program = program};
    /* %tid and %ctaid need no entry: like any register they start at zero. */
    for (size_t i = 0; i < COUNT(special); i++)
        define(&p, special[i], PTX_NTID + i, 0);
    define(&p, "%globaltimer", PTX_TIMER, 0);
    define(&p, "%clock64", PTX_TIMER, 0);
    advance(&p);
    CUresult result = CUDA_SUCCESS;
    while (*p.token && result == CUDA_SUCCESS)
        result = top_level(&p);
    forget_symbols(&p, 0);
    free(p.symbols);
    return result;
}
