/* Reads suppression files. */
#include <errno.h>
#include <string.h>

#include "analyzer/explain/explain.h"
#include "analyzer/explain/finding_kinds.h"
#include "analyzer/findings/suppression.h"
#include "analyzer/findings/suppressions.h"
#include "common/encoding.h"
#include "common/text.h"

enum { FILE_MAX = 4 << 20, QUOTED_MAX = 60 };

static const char *const key_names[KEY_COUNT] = {"id", "code", "kernel", "test", "fingerprint"};
static const char word_letters[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-";
static const char blanks[] = " \t";

#define REFUSE(error, ...) (*(error) = g_strdup_printf(__VA_ARGS__), false)

static const char *skip_blanks(const char *at)
{
    return at + strspn(at, blanks);
}

/* KEY_COUNT if the word at `at` is no key. */
static enum key find_key(const char *at)
{
    size_t length = strspn(at, word_letters);
    enum key key = 0;
    while (key < KEY_COUNT && (strlen(key_names[key]) != length ||
                               g_ascii_strncasecmp(at, key_names[key], length) != 0))
        key++;
    return key;
}

/* Where the value starts, if `at` is "word=" or "word:". A name such as ns::f is neither. */
static const char *find_value(const char *at)
{
    size_t length = strspn(at, word_letters);
    const char *sign = skip_blanks(at + length);
    bool is_term = length && (*sign == '=' || (*sign == ':' && sign[1] != ':'));
    return is_term ? skip_blanks(sign + 1) : NULL;
}

/* An unquoted value may have spaces. It runs to a comment or the next term, outside brackets. */
static const char *find_end(const char *at)
{
    for (unsigned depth = 0; *at; at++) {
        if (strchr("([", *at))
            depth++;
        else if (strchr(")]", *at) && depth)
            depth--;
        if (depth || !strchr(" \t,", *at))
            continue;
        const char *next = skip_blanks(at + 1);
        if (!*next || *next == '#' || find_value(next))
            break;
    }
    return at;
}

static bool is_balanced(const char *value)
{
    int depth = 0;
    for (; *value; value++)
        depth += (*value == '(' || *value == '[') - (*value == ')' || *value == ']');
    return depth <= 0;
}

/* Moves *at past the value. */
static char *read_value(const char **at, char **error)
{
    const char *start = *at;
    if (*start == '"' || *start == '\'') {
        const char *end = strchr(start + 1, *start);
        if (!end) {
            *error = g_strdup("a quote is never closed");
            return NULL;
        }
        *at = end + 1;
        return g_strndup(start + 1, end - start - 1);
    }
    bool missing = *start == '#' || (find_key(start) < KEY_COUNT && find_value(start));
    *at = missing ? start : find_end(start);
    g_autofree char *value = g_strchomp(g_strndup(start, *at - start));
    if (!is_balanced(value)) {
        *error = g_strdup("a bracket is never closed; if that is meant, put the value in quotes");
        return NULL;
    }
    return g_steal_pointer(&value);
}

static bool refuse_unknown(const char *what, const char *value, char **error)
{
    g_autofree char *nearest = explain_suggest(value), *shown = clip(value, QUOTED_MAX);
    return nearest ? REFUSE(error, "\"%s\" is no %s; did you mean %s?", shown, what, nearest)
                   : REFUSE(error, "\"%s\" is no %s", shown, what);
}

static bool check_id(const char *glob, char **error)
{
    FOR_EACH_FINDING_KIND (row)
        if (g_pattern_match_simple(glob, row->id))
            return true;
    return refuse_unknown("finding id", glob, error);
}

static bool check_code(const char *glob, char **error)
{
    static const char *const other_libraries[] = {"cupti_", "nv"};
    if (!glob[strspn(glob, G_CSET_DIGITS "*?")])
        return true;
    if (HAS_ANY_PREFIX(glob, other_libraries) && !strpbrk(glob, " \t,"))
        return true;
    const struct code_text *row;
    for (size_t i = 0; (row = explain_code_at(i)); i++)
        if (code_has_name(row, glob))
            return true;
    return refuse_unknown("CUDA error's number or name", glob, error);
}

static bool check_value(enum key key, const char *glob, char **error)
{
    if (!*glob)
        return REFUSE(error, "%s has no value", key_names[key]);
    if (key == KEY_FINGERPRINT && glob[strspn(glob, G_CSET_DIGITS "abcdef*?")])
        return REFUSE(error, "a fingerprint has only hexadecimal digits");
    return key == KEY_ID ? check_id(glob, error) : key != KEY_CODE || check_code(glob, error);
}

static bool parse_term(struct arena *arena, struct suppression *suppression, const char **at,
                       char **error)
{
    enum key key = find_key(*at);
    const char *start = find_value(*at);
    if (key == KEY_COUNT || !start) {
        g_autofree char *shown = clip(*at, QUOTED_MAX);
        return REFUSE(error, "expected id=, code=, kernel=, test= or fingerprint= at \"%s\"",
                      shown);
    }
    if (suppression->globs[key])
        return REFUSE(error, "%s is given twice; put each on a line of its own", key_names[key]);
    *at = start;
    g_autofree char *value = read_value(at, error);
    if (!value)
        return false;
    if (!g_utf8_validate(value, -1, NULL))
        return REFUSE(error, "the %s is not UTF-8; save the file as UTF-8", key_names[key]);
    /* Names are compared as the report prints them, so either spelling serves. */
    char *glob =
        key == KEY_KERNEL || key == KEY_TEST ? printable(value) : g_ascii_strdown(value, -1);
    suppression->globs[key] = arena_adopt(arena, glob, g_free);
    return check_value(key, glob, error);
}

static bool parse_line(struct suppressions *all, const char *line, const char *place, char **error)
{
    const char *at = skip_blanks(line);
    if (!*at || *at == '#')
        return true;
    struct suppression *suppression = ARENA_NEW(all->arena, struct suppression);
    suppression->place = arena_text(all->arena, place);
    for (; *at && *at != '#'; at += strspn(at, " \t,"))
        if (!parse_term(all->arena, suppression, &at, error))
            return false;
    g_ptr_array_add(all->list, suppression);
    return true;
}

/* Reads to the end, since it may be a pipe. */
static bool read_file(const char *path, GString *bytes, char **error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return REFUSE(error, "cannot read %s: %s", path, g_strerror(errno));
    char block[BUFSIZ];
    while (bytes->len <= FILE_MAX && !feof(file) && !ferror(file))
        g_string_append_len(bytes, block, (gssize)fread(block, 1, sizeof block, file));
    int cause = ferror(file) ? errno : 0;
    fclose(file);
    if (cause)
        return REFUSE(error, "cannot read %s: %s", path, g_strerror(cause));
    return bytes->len <= FILE_MAX ||
           REFUSE(error, "%s is over %d MiB, too large for suppressions", path, FILE_MAX >> 20);
}

static void replace_all(char **text, const char *from, const char *to)
{
    g_auto(GStrv) parts = g_strsplit(*text, from, 0);
    g_free(*text);
    *text = g_strjoinv(to, parts);
}

static bool parse_file(struct suppressions *all, const char *path, char **error)
{
    g_autoptr(GString) bytes = g_string_new(NULL);
    if (!read_file(path, bytes, error))
        return false;
    const char *cause;
    g_autofree char *text = text_decode(bytes->str, bytes->len, &cause);
    if (!text)
        return REFUSE(error, "%s %s", path, cause);
    replace_all(&text, "\r\n", "\n");
    replace_all(&text, "\u00a0", " "); /* as in a line that was copied from a web page */
    g_auto(GStrv) lines = g_strsplit_set(text, "\r\n", 0);
    for (unsigned i = 0; lines[i]; i++) {
        g_autofree char *place = g_strdup_printf("%s:%u", path, i + 1), *problem = NULL;
        if (!parse_line(all, lines[i], place, &problem))
            return REFUSE(error, "%s: %s", place, problem);
    }
    return true;
}

struct suppressions *suppressions_create(const char *const *paths, char **error)
{
    struct arena *arena = arena_create();
    struct suppressions *all = ARENA_NEW(arena, struct suppressions);
    *all = (struct suppressions){arena, arena_list(arena)};
    for (; *paths; paths++) {
        g_autofree char *problem = NULL;
        if (!parse_file(all, *paths, &problem)) {
            *error = printable(problem);
            suppressions_destroy(all);
            return NULL;
        }
    }
    return all;
}

void suppressions_destroy(struct suppressions *suppressions)
{
    if (suppressions)
        arena_destroy(suppressions->arena);
}
