#include "analyzer/device_code/ptx_module.h"

#include <string.h>

#include "analyzer/device_code/facts.h"

struct scanner {
    struct arena *arena;
    struct ptx_module *module;
    char *at;
    uint32_t line;
    unsigned depth;
    struct ptx_function *function; /* whose body this is */
    const char *label;             /* the last one outside a function */
};

size_t ptx_name_length(const char *text)
{
    if (!g_ascii_isalpha(*text) && *text != '_' && *text != '$' && *text != '%')
        return 0;
    size_t length = 1;
    while (g_ascii_isalnum(text[length]) || text[length] == '_' || text[length] == '$')
        length++;
    return length;
}

static void blank_comments(char *text)
{
    while (*(text += strcspn(text, "\"/"))) {
        if (*text == '"') {
            text += 1 + strcspn(text + 1, "\"\n");
            text += *text != 0;
        } else if (text[1] == '/' || text[1] == '*') {
            const char *close = text[1] == '/' ? NULL : strstr(text + 2, "*/");
            const char *end = close ? close + 2 : strchrnul(text, text[1] == '/' ? '\n' : 0);
            for (; text < end; text++)
                *text = *text == '\n' ? '\n' : ' ';
        } else {
            text++;
        }
    }
}

static void advance(struct scanner *scanner, size_t size)
{
    for (; size > 0; size--)
        scanner->line += *scanner->at++ == '\n';
}

/* Cuts out the text up to one of `ends`, and gives in `end` which it was. */
static char *take(struct scanner *scanner, const char *ends, char *end)
{
    char *start = scanner->at, *stop = start + strcspn(start, ends);
    *end = *stop;
    advance(scanner, (size_t)(stop - start) + (*stop != 0));
    *stop = 0;
    return start;
}

/* ".func (.param .b32 result) name(.param .b64 a)" or ".entry name(...) .maxntid 128" */
static void start_function(struct scanner *scanner, const char *header)
{
    const char *at = strstr(header, ".entry");
    if (!at && !(at = strstr(header, ".func")))
        return;
    at += 1 + ptx_name_length(at + 1);
    at += strspn(at, PTX_BLANKS);
    if (*at == '(')
        at += strcspn(at, ")");
    at += strspn(at, PTX_BLANKS ")");
    struct ptx_function *function = ARENA_NEW(scanner->arena, struct ptx_function);
    *function = (struct ptx_function){
        arena_adopt(scanner->arena, g_strndup(at, ptx_name_length(at)), g_free), strchrnul(at, '('),
        arena_list(scanner->arena)};
    g_hash_table_insert(scanner->module->functions, (void *)function->name, function);
    scanner->function = function;
}

static void add_file(struct scanner *scanner, char *directive)
{
    char *rest;
    uint64_t number = g_ascii_strtoull(directive + strlen(".file"), &rest, 10);
    g_hash_table_insert(scanner->module->files, GSIZE_TO_POINTER(number), rest);
}

static void free_string(void *string)
{
    g_string_free(string, TRUE);
}

/* ".b8 95,90,0", on one line or several. */
static void add_bytes(struct scanner *scanner, char *directive)
{
    GString *string = g_hash_table_lookup(scanner->module->strings, scanner->label);
    if (!string) {
        string = arena_adopt(scanner->arena, g_string_new(NULL), free_string);
        g_hash_table_insert(scanner->module->strings, (void *)scanner->label, string);
    }
    directive += strlen(".b8");
    for (const char *number; (number = strsep(&directive, ","));)
        g_string_append_c(string, (char)g_ascii_strtoull(number, NULL, 0));
}

static bool is_directive(const char *text, const char *name)
{
    size_t length = strlen(name);
    return strncmp(text, name, length) == 0 && g_ascii_isspace(text[length]);
}

static void read_statement(struct scanner *scanner)
{
    uint32_t line = scanner->line;
    char end;
    if (is_directive(scanner->at, ".file")) {
        add_file(scanner, take(scanner, "\n", &end));
    } else if (scanner->function) {
        const char *text = take(scanner, is_directive(scanner->at, ".loc") ? "\n" : ";", &end);
        CODE_ADD(scanner->arena, scanner->function->statements, struct ptx_statement, text, line);
    } else if (scanner->depth) { /* a section of debug data, or a variable's value */
        char *text = take(scanner, "\n{}", &end);
        if (is_directive(text, ".b8") && scanner->label)
            add_bytes(scanner, text);
        scanner->depth += (end == '{') - (end == '}');
    } else if (is_directive(scanner->at, ".version") || is_directive(scanner->at, ".target") ||
               is_directive(scanner->at, ".address_size")) {
        take(scanner, "\n", &end);
    } else {
        const char *header = take(scanner, ";{", &end);
        scanner->depth = end == '{';
        if (end == '{')
            start_function(scanner, header);
    }
}

static void scan(struct scanner *scanner)
{
    for (advance(scanner, strspn(scanner->at, PTX_BLANKS)); *scanner->at;
         advance(scanner, strspn(scanner->at, PTX_BLANKS))) {
        size_t name = ptx_name_length(scanner->at);
        char end;
        if (*scanner->at == '{') {
            scanner->depth++;
            advance(scanner, 1);
        } else if (*scanner->at == '}') {
            scanner->depth -= scanner->depth > 0;
            scanner->function = scanner->depth ? scanner->function : NULL;
            advance(scanner, 1);
        } else if (name && scanner->at[name + strspn(scanner->at + name, " \t")] == ':') {
            scanner->label = take(scanner, ":", &end);
        } else {
            read_statement(scanner);
        }
    }
}

struct ptx_module *ptx_module_read(struct arena *arena, struct cursor text)
{
    struct ptx_module *module = ARENA_NEW(arena, struct ptx_module);
    *module = (struct ptx_module){arena_table(arena, g_str_hash, g_str_equal),
                                  arena_table(arena, NULL, NULL),
                                  arena_table(arena, g_str_hash, g_str_equal)};
    char *copy = arena_adopt(arena, g_malloc0(text.left + 1), g_free);
    for (size_t i = 0; i < text.left; i++)
        copy[i] = (char)(text.at[i] ? text.at[i] : '\n');
    blank_comments(copy);
    scan(&(struct scanner){.arena = arena, .module = module, .at = copy, .line = 1});
    return module;
}
