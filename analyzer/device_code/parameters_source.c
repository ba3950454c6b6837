/* Line tables have no names of parameters, but they say where the kernel is declared. */
#include <string.h>
#include <sys/stat.h>

#include "analyzer/device_code/parameters.h"
#include "common/read_file.h"
#include "common/text.h"

enum { SOURCE_MAX = 16 << 20, DECLARATION_MAX = 16 << 10, LINES_BEFORE_NAME = 4 };

#define BLANKS " \t\r\n"
#define NAME_LETTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"

static const char *const qualifiers[] = {
    "const",  "volatile", "__restrict__", "__restrict", "restrict", "__grid_constant__",
    "struct", "class",    "enum",         "typename",   NULL};
static const char *const basic_types[] = {"char",   "short", "int",    "long", "unsigned",
                                          "signed", "float", "double", "bool", NULL};

GPtrArray *parameters_split(struct arena *arena, const char *text)
{
    GPtrArray *items = arena_list(arena);
    const char *start = text + 1;
    int depth = 0;
    for (const char *at = start; *at; at++) {
        if (depth == 0 && (*at == ',' || *at == ')')) {
            char *item = g_strstrip(g_strndup(start, (size_t)(at - start)));
            arena_adopt(arena, item, g_free);
            if (*item)
                g_ptr_array_add(items, item);
            if (*at == ')')
                return items;
            start = at + 1;
        }
        depth += (strchr("(<[{", *at) != NULL) - (strchr(")>]}", *at) != NULL);
        if (depth < 0)
            break;
    }
    return NULL;
}

static void blank_comments(char *text, bool is_python)
{
    for (; *text; text++) {
        const char *end = text;
        if (is_python ? *text == '#' : g_str_has_prefix(text, "//"))
            end = strchrnul(text, '\n');
        else if (!is_python && g_str_has_prefix(text, "/*"))
            end = strstr(text + 2, "*/") ? strstr(text + 2, "*/") + 2 : strchr(text, 0);
        memset(text, ' ', (size_t)(end - text));
    }
}

/* "scale" for "void ns::scale<float>(float*)". */
static char *bare_name(const char *symbol)
{
    g_autofree char *name = demangle_without_parameters(symbol);
    size_t end = strlen(name);
    for (int depth = 0; end > 0 && (depth > 0 || name[end - 1] == '>'); end--)
        depth += (name[end - 1] == '>') - (name[end - 1] == '<');
    size_t start = end;
    while (start > 0 && strchr(NAME_LETTERS, name[start - 1]))
        start--;
    return g_strndup(name + start, end - start);
}

/* The bracket behind the kernel's name. */
static const char *find_list(const char *text, const char *name)
{
    unsigned lines = 0;
    for (const char *at = text; *at && !strchr("{;", *at) && lines <= LINES_BEFORE_NAME;) {
        size_t length = strspn(at, NAME_LETTERS);
        const char *next = at + length + strspn(at + length, BLANKS);
        if (length && length == strlen(name) && strncmp(at, name, length) == 0 && *next == '(')
            return next;
        lines += *at == '\n';
        at += MAX(length, 1);
    }
    return NULL;
}

/* Spelt as the demangler would, less its qualifiers: "unsigned int*". */
static void append_to_type(GString *type, const char *token)
{
    if (type->len && strchr(NAME_LETTERS, *token) && strchr(NAME_LETTERS, type->str[type->len - 1]))
        g_string_append_c(type, ' ');
    g_string_append(type, token);
}

/* The name is the last word, if a type comes before it. Anything unusual stays without a name. */
static struct code_parameter read_declaration(struct arena *arena, const char *text)
{
    g_autoptr(GString) type = g_string_new(NULL);
    g_autofree char *last = NULL;
    const char *end = text + strcspn(text, "=[");
    for (const char *at = text; (at += strspn(at, BLANKS)) < end;) {
        char *token = g_strndup(at, MAX(strspn(at, NAME_LETTERS), 1));
        at += strlen(token);
        if (g_strv_contains(qualifiers, token)) {
            g_free(token);
            continue;
        }
        if (last)
            append_to_type(type, last);
        g_free(last);
        last = token;
    }
    if (!last || !type->len || !(g_ascii_isalpha(*last) || *last == '_') ||
        g_str_has_prefix(last, "__") || g_strv_contains(basic_types, last) ||
        g_str_has_suffix(type->str, ":") || strpbrk(type->str, "()") ||
        (*end == '[' && !g_str_has_suffix(text, "]")))
        return (struct code_parameter){0};
    if (*end == '[')
        g_string_append_c(type, '*');
    return (struct code_parameter){arena_text(arena, last), arena_text(arena, type->str)};
}

void parameters_parse_source(struct arena *arena, const char *text, struct kernel_code *code)
{
    g_autofree char *copy = g_strndup(text, DECLARATION_MAX), *name = bare_name(code->symbol);
    const char *first = text + strspn(text, BLANKS);
    bool is_python = *first == '@' || g_str_has_prefix(first, "def ");
    blank_comments(copy, is_python);
    const char *open = find_list(copy, name);
    const GPtrArray *items = open ? parameters_split(arena, open) : NULL;
    if (!items)
        return;
    FOR_EACH (const char, item, items) {
        /* With these, the items and the parameters need not pair up. */
        if (strpbrk(item, "#\"") || strstr(item, "...") || *item == '*') {
            g_ptr_array_set_size(code->parameters, 0);
            return;
        }
        struct code_parameter parameter = {0};
        if (is_python)
            parameter.name = arena_printf(arena, "%.*s", (int)strcspn(item, ":=" BLANKS), item);
        else
            parameter = read_declaration(arena, item);
        g_ptr_array_add(code->parameters, arena_copy(arena, &parameter, sizeof parameter));
    }
}

void parameters_from_source(struct arena *arena, const struct surroundings *surroundings,
                            const struct source_line *declaration, struct kernel_code *code)
{
    const struct source_file *file = declaration->file;
    /* Triton leaves out some of a function's parameters, and only its cache says which. */
    if (!file || (g_str_has_suffix(file->path, ".py") && !g_str_has_prefix(code->symbol, "_Z")))
        return;
    g_autofree char *path = g_canonicalize_filename(file->path, surroundings->folder);
    size_t size;
    struct stat status;
    g_autofree char *text = read_bounded(path, SOURCE_MAX, &size);
    /* It may have been edited since it was compiled. */
    if (!text || stat(path, &status) != 0 || (file->size && file->size != size) ||
        (file->time && file->time != (uint64_t)status.st_mtime))
        return;
    const char *line = text;
    for (uint32_t number = 1; number < declaration->number && *line; number++) {
        line = strchrnul(line, '\n');
        line += *line != 0;
    }
    parameters_parse_source(arena, line, code);
}
