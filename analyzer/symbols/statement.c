/*
 * In code, `token = tokens[i]` gives nothing away, and masking it would hide the bug. So only
 * strings are masked: by what they hold, and by the names in front of them.
 */
#include "analyzer/symbols/statement.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#include "common/text.h"
#include "format/secrets.h"

enum { LINES_MAX = 20, LINE_BYTES_MAX = 4096 };

struct reader {
    GString *text;
    int depth;       /* of brackets */
    char *name;      /* the latest word or string that could name the next */
    bool is_hiding;  /* the last string was a secret, and only spaces have come since */
    int hidden_from; /* the depth of the brackets of `auth=(...)`, or 0 */
    bool is_cut;     /* a string goes on past its line */
};

/* It looks past the rest of `password: Optional[str] = f"..."`. */
static void remember_name(struct reader *reader, const char *name)
{
    static const char *const passed[] = {"f",   "r",     "b",      "u",        "rb",   "raw",
                                         "str", "bytes", "String", "Optional", "None", NULL};
    if (g_strv_contains(passed, name))
        return;
    g_free(reader->name);
    reader->name = g_strdup(name);
}

static bool names_a_secret(const char *name, const char *value)
{
    /* On a command line, these are as likely a folder or a count. */
    if (g_ascii_strcasecmp(name, "pwd") == 0 || g_ascii_strcasecmp(name, "pw") == 0)
        return true;
    g_autofree char *plain = g_strconcat(name, "=", value, NULL);
    g_autofree char *masked = secrets_mask_string(g_strdup(plain));
    return g_str_has_prefix(masked, name) && g_str_has_prefix(masked + strlen(name), "=***");
}

static void append_masked(struct reader *reader, const char *text)
{
    g_autofree char *masked = secrets_mask_string(g_strdup(text));
    g_string_append(reader->text, masked);
}

static const char *read_string(struct reader *reader, const char *at)
{
    int quotes = at[1] == at[0] && at[2] == at[0] ? 3 : 1;
    const char *start = at + quotes, *end = start;
    while (*end && strncmp(end, at, (size_t)quotes) != 0)
        end += *end == '\\' && end[1] ? 2 : 1;
    g_autofree char *value = g_strndup(start, (size_t)(end - start));
    /* In `secrets["model"]` the string is a key, and the name in front is the table's. */
    bool is_key = reader->text->len && reader->text->str[reader->text->len - 1] == '[';
    g_string_append_len(reader->text, at, quotes);
    reader->is_hiding |= !is_key && reader->name && names_a_secret(reader->name, value);
    append_masked(reader, reader->is_hiding || reader->hidden_from ? "***" : value);
    remember_name(reader, value);
    reader->is_cut = !*end;
    g_string_append_len(reader->text, end, *end ? quotes : 0);
    return *end ? end + quotes : end;
}

static bool is_word_byte(char c)
{
    return g_ascii_isalnum(c) || c == '_';
}

/* An apostrophe that nothing closes, as in Julia's `x'`, begins none. */
static bool starts_string(const char *at)
{
    return *at == '"' || (*at == '\'' && strchr(at + 1, '\''));
}

/* `//` is a division in Python, so it counts only where no division can be. */
static bool starts_comment(const struct reader *reader, const char *at)
{
    const char *text = reader->text->str;
    return *at == '#' || g_str_has_prefix(at, "/*") ||
           (g_str_has_prefix(at, "//") &&
            (g_str_has_suffix(text, "; ") || g_str_has_suffix(text, ";") ||
             g_str_has_suffix(text, ", ") || g_str_has_suffix(text, "{ ")));
}

static void read_sign(struct reader *reader, char sign)
{
    const char *text = reader->text->str;
    bool is_value = sign == '(' ||
                    (sign == '[' && (g_str_has_suffix(text, "=") || g_str_has_suffix(text, " ")));
    reader->depth += (sign == '(' || sign == '[') - (sign == ')' || sign == ']');
    if (reader->depth < reader->hidden_from)
        reader->hidden_from = 0;
    if (is_value && !reader->hidden_from && reader->name && names_a_secret(reader->name, "word"))
        reader->hidden_from = reader->depth = MAX(reader->depth, 1);
    g_string_append_c(reader->text, sign);
}

/* Comments are left out: they say nothing of the call, and may say anything else. */
static void read_line(struct reader *reader, const char *at)
{
    while (*at && !starts_comment(reader, at)) {
        const char *start = at;
        bool is_string = starts_string(at);
        reader->is_hiding &= is_string || g_ascii_isspace(*at);
        if (is_string) {
            at = read_string(reader, at);
        } else if (is_word_byte(*at)) {
            while (is_word_byte(*at))
                at++;
            g_autofree char *word = g_strndup(start, (size_t)(at - start));
            remember_name(reader, word);
            append_masked(reader, word);
        } else if (g_ascii_isspace(*at)) {
            while (g_ascii_isspace(*at))
                at++;
            g_string_append_c(reader->text, ' ');
        } else {
            read_sign(reader, *at++);
        }
    }
    g_string_truncate(reader->text, strlen(g_strchomp(reader->text->str)));
}

static void join(GString *text, const char *next)
{
    const char *last = text->str + text->len - 1;
    if (*next == ')' || *next == ']')
        g_string_truncate(text, text->len - (*last == ','));
    else if (*last != '(' && *last != '[')
        g_string_append_c(text, ' ');
}

/* In `name: Type = call()`, a long type would push the call off the screen. */
static void remove_annotation(GString *text)
{
    static const char *const keywords[] = {"else:", "try:", "except:", "finally:", "default:"};
    size_t name = strspn(text->str, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.");
    size_t end = name + 1 + (text->str[name] == ':' ? strcspn(text->str + name + 1, "=(:\"'") : 0);
    if (name && text->str[name] == ':' && g_str_has_prefix(text->str + end - 1, " = ") &&
        !HAS_ANY_PREFIX(text->str, keywords))
        g_string_erase(text, (gssize)name, (gssize)(end - 1 - name));
}

/* Gives its last byte. Only a string in triple quotes goes on past its line. */
static char *blank_long_string(char *start)
{
    int quotes = start[1] == *start && start[2] == *start ? 3 : 1;
    char *end = start + quotes;
    while (*end && strncmp(end, start, (size_t)quotes) != 0 && (quotes > 1 || *end != '\n'))
        end += *end == '\\' && end[1] ? 2 : 1;
    char *tail = memchr(start, '\n', (size_t)(end - start));
    bool is_closed = *end == *start;
    for (char *at = tail; at && at < end + (is_closed ? quotes : 0); at++)
        *at = (char)(*at == '\n' ? '\n' : at < end ? ' ' : '.');
    return end - 1 + (is_closed ? quotes : 0);
}

void statement_blank_long_strings(char *source)
{
    for (char *at = source; *at; at++) {
        if (*at == '#')
            at += strcspn(at, "\n") - 1;
        else if (*at == '"' || *at == '\'')
            at = blank_long_string(at);
    }
}

char *statement_read(const char *const *lines, size_t count)
{
    g_autoptr(GString) text = g_string_new(NULL);
    struct reader reader = {.text = text};
    for (size_t i = 0; i < MIN(count, LINES_MAX); i++) {
        g_autofree char *line = g_strstrip(g_strndup(lines[i], LINE_BYTES_MAX));
        if (text->len)
            join(text, line);
        read_line(&reader, line);
        if (reader.depth <= 0 || reader.is_cut || text->len > STATEMENT_WIDTH)
            break;
    }
    g_free(reader.name);
    remove_annotation(text);
    g_autofree char *valid = g_utf8_make_valid(text->str, -1);
    if (g_utf8_strlen(valid, -1) <= STATEMENT_WIDTH)
        return g_steal_pointer(&valid);
    *g_utf8_offset_to_pointer(valid, STATEMENT_WIDTH - (glong)strlen("...")) = 0;
    return g_strconcat(valid, "...", NULL);
}
