#include "common/text.h"

#include <inttypes.h>
#include <setjmp.h>
#include <string.h>
#include <unistd.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include "format/api.h"
#include "format/secrets.h"

enum {
    /* The demangler's use of the stack grows with the name. Its own limit refuses real kernels. */
    MANGLED_MAX = 16384,
    DEMANGLED_MAX = 1 << 18,
    SHORT_NAME_MAX = 100,
    KEPT_DEPTH_MAX = 2,
};

struct demangling {
    GString *text;
    jmp_buf too_long;
};

static void add_piece(const char *piece, size_t size, void *data)
{
    struct demangling *demangling = data;
    if (g_string_append_len(demangling->text, piece, (gssize)size)->len > DEMANGLED_MAX)
        longjmp(demangling->too_long, 1);
}

/* Each back-reference can double the name. The demangler allocates nothing, so it can be left. */
static bool expand(const char *symbol, int options, struct demangling *demangling)
{
    if (setjmp(demangling->too_long))
        return false;
    return cplus_demangle_v3_callback(symbol, options, add_piece, demangling);
}

/* As in kernel[abi:v1][abi:cw51cXTL...], where Numba keeps its options. */
static void drop_abi_tags(GString *name)
{
    char *out = name->str;
    for (const char *at = name->str; *at;) {
        const char *end = g_str_has_prefix(at, "[abi:") ? strchrnul(at, ']') : NULL;
        if (end)
            at = end + (*end != 0);
        else
            *out++ = *at++;
    }
    g_string_truncate(name, (gsize)(out - name->str));
}

static char *demangle_with(const char *symbol, int options)
{
    options |= DMGL_ANSI | DMGL_RET_DROP | DMGL_NO_RECURSE_LIMIT;
    struct demangling demangling = {.text = g_string_new(NULL)};
    if (strlen(symbol) > MANGLED_MAX || !expand(symbol, options, &demangling))
        g_string_assign(demangling.text, symbol);
    drop_abi_tags(demangling.text);
    return g_string_free(demangling.text, FALSE);
}

char *demangle(const char *symbol)
{
    return demangle_with(symbol, DMGL_PARAMS);
}

char *demangle_without_parameters(const char *symbol)
{
    return demangle_with(symbol, 0);
}

char *demangle_identifier(const char *symbol)
{
    g_autofree char *name = demangle_without_parameters(symbol);
    name[strcspn(name, "<")] = 0;
    const char *colon = strrchr(name, ':'), *last = colon ? colon + 1 : name;
    return g_strdup(*last && strstr(symbol, last) ? last : symbol);
}

/* Replaces what lies deeper than `kept` between the two brackets with dots. */
static char *fold(const char *name, const char brackets[2], unsigned kept)
{
    static const char anonymous[] = "(anonymous namespace)";
    GString *folded = g_string_new(NULL);
    unsigned depth = 0;
    for (const char *at = name; *at; at++) {
        if (g_str_has_prefix(at, anonymous)) {
            if (depth <= kept)
                g_string_append(folded, anonymous);
            at += sizeof anonymous - 2;
            continue;
        }
        if (*at == brackets[1] && depth > 0)
            depth--;
        if (depth <= kept)
            g_string_append_c(folded, *at);
        if (*at == brackets[0] && depth++ == kept && at[1] != brackets[1])
            g_string_append(folded, "...");
    }
    return g_string_free(folded, FALSE);
}

char *shorten(const char *name)
{
    if (strlen(name) <= SHORT_NAME_MAX)
        return g_strdup(name);
    /* Template arguments say more about a framework's kernel than its parameters do. */
    g_autofree char *bare = fold(name, "()", 0);
    if (strlen(bare) <= SHORT_NAME_MAX)
        return g_steal_pointer(&bare);
    for (unsigned kept = KEPT_DEPTH_MAX;; kept--) {
        g_autofree char *folded = fold(bare, "<>", kept);
        /* The outer template of a generic kernel is not worth much without its functor. */
        if (strlen(folded) <= (kept == 1 ? 2 * SHORT_NAME_MAX : SHORT_NAME_MAX))
            return g_steal_pointer(&folded);
        if (kept == 0)
            return g_strdup_printf("%.*s...", SHORT_NAME_MAX, folded);
    }
}

static const char *start_of_letter(const char *text, const char *at)
{
    while (at > text && ((unsigned char)*at & 0xc0) == 0x80)
        at--;
    return at;
}

char *clip(const char *text, size_t width)
{
    size_t length = strlen(text);
    if (length <= width)
        return g_strdup(text);
    const char *head_end = start_of_letter(text, text + width / 3 * 2);
    const char *tail = text + length - width / 3;
    while (((unsigned char)*tail & 0xc0) == 0x80)
        tail++;
    return g_strdup_printf("%.*s ... %s", (int)(head_end - text), text, tail);
}

/* CI services obey ##[error], ##vso[...], ##teamcity[...] and [[ATTACHMENT|...]] anywhere. */
static bool starts_ci_command(const char *text)
{
    if (text[0] == '#' && text[1] == '#')
        return text[2 + strspn(text + 2, G_CSET_a_2_z G_CSET_A_2_Z)] == '[';
    return text[0] == '[' && g_str_has_prefix(text, "[[ATTACHMENT|");
}

/* GitHub Actions obeys ::error::... and its kin at the start of a line, after any spaces. */
static const char *find_github_command(const char *text)
{
    text += strspn(text, " ");
    if (!g_str_has_prefix(text, "::"))
        return NULL;
    static const char *const names[] = {"error", "warning",  "notice",  "debug",
                                        "group", "endgroup", "add-",    "set-",
                                        "save-", "stop-",    "remove-", "echo"};
    return HAS_ANY_PREFIX(text + 2, names) && strstr(text + 2, "::") ? text : NULL;
}

static bool is_harmless(gunichar letter)
{
    if (!g_unichar_validate(letter) || !g_unichar_isgraph(letter))
        return false;
    GUnicodeType type = g_unichar_type(letter);
    return type != G_UNICODE_LINE_SEPARATOR && type != G_UNICODE_PARAGRAPH_SEPARATOR;
}

char *printable(const char *text)
{
    GString *safe = g_string_sized_new(strlen(text));
    const char *github = find_github_command(text);
    while (*text) {
        bool is_ascii = (unsigned char)*text < 0x80;
        gunichar letter = is_ascii ? (gunichar)*text : g_utf8_get_char_validated(text, -1);
        if (is_ascii ? g_ascii_isprint(*text) && !starts_ci_command(text) && text != github
                     : is_harmless(letter)) {
            g_string_append_unichar(safe, letter);
            text = g_utf8_next_char(text);
        } else {
            g_string_append_printf(safe, "\\x%02x", (unsigned char)*text++);
        }
    }
    return g_string_free(safe, FALSE);
}

char *printable_masked(const char *text)
{
    g_autofree char *masked = secrets_mask_string(g_strdup(text));
    return printable(masked);
}

char **mask_command(char *const *words)
{
    g_autoptr(GString) joined = g_string_new(NULL);
    size_t count = 0;
    for (; words[count]; count++)
        g_string_append_len(joined, words[count], (gssize)strlen(words[count]) + 1);
    secrets_mask_command(joined->str, joined->len, environ);
    char **masked = g_new0(char *, count + 1);
    for (size_t i = 0, at = 0; i < count; at += strlen(masked[i++]) + 1)
        masked[i] = g_strdup(joined->str + at);
    return masked;
}

const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

char *format_size(uint64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (bytes < 1024)
        return g_strdup_printf("%" PRIu64 " byte%s", bytes, plural(bytes));
    double value = (double)bytes / 1024;
    size_t unit = 0;
    /* What would be rounded to 1024.0 takes the next unit. */
    for (; value >= 1023.95 && unit + 1 < G_N_ELEMENTS(units); unit++)
        value /= 1024;
    return g_strdup_printf("%.*f %s", value != (double)(uint64_t)value, value, units[unit]);
}

char *format_duration(uint64_t nanoseconds)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    double value = (double)nanoseconds;
    size_t unit = 0;
    for (; value >= 999.5 && unit + 1 < G_N_ELEMENTS(units); unit++)
        value /= 1000;
    return g_strdup_printf("%.*f %s", unit && value < 10, value, units[unit]);
}

char *format_word(const char *word)
{
    static const char plain[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "%+,-./:=@_";
    g_autofree char *shown = printable(word);
    if (strcmp(shown, word) == 0)
        return *word && !word[strspn(word, plain)] ? g_strdup(word) : g_shell_quote(word);
    /* Inside plain quotes, the escapes that a report shows would be taken as they stand. */
    g_autofree char *escaped = g_strescape(word, "\"");
    GString *text = g_string_new(escaped);
    g_string_replace(text, "'", "\\'", 0);
    return g_string_free(g_string_append_c(g_string_prepend(text, "$'"), '\''), FALSE);
}

char *format_command(const GPtrArray *words)
{
    GString *command = g_string_new(NULL);
    for (guint i = 0; i < words->len; i++) {
        g_autofree char *word = format_word(words->pdata[i]);
        g_string_append_printf(command, "%s%s", i ? " " : "", word);
    }
    return g_string_free(command, FALSE);
}

char *format_result(int code)
{
    const char *name = api_error_name(code);
    return name ? g_strdup_printf("%s (%d)", name, code) : g_strdup_printf("error %d", code);
}

char *format_arguments(const char *call, struct words arguments)
{
    const struct api *api = api_find(call);
    GString *text = g_string_new(NULL);
    for (uint32_t i = 0; i < arguments.count && (!api || i < api->param_count); i++) {
        uint64_t value = arguments.data[i];
        enum api_kind kind = api ? api->params[i].kind : KIND_POINTER;
        g_string_append(text, i ? ", " : "");
        if (api)
            g_string_append_printf(text, "%s=", api->params[i].name);
        if (kind == KIND_OPAQUE)
            g_string_append(text, "...");
        else if (kind == KIND_SIGNED)
            g_string_append_printf(text, "%" PRId64, (int64_t)value);
        else
            g_string_append_printf(text, kind == KIND_POINTER ? "%#" PRIx64 : "%" PRIu64, value);
    }
    return g_string_free(text, FALSE);
}

static void append_dimensions(GString *text, const uint32_t size[3])
{
    if (size[2] != 1)
        g_string_append_printf(text, "(%u, %u, %u)", size[0], size[1], size[2]);
    else if (size[1] != 1)
        g_string_append_printf(text, "(%u, %u)", size[0], size[1]);
    else
        g_string_append_printf(text, "%u", size[0]);
}

char *format_geometry(const uint32_t grid[3], const uint32_t block[3], uint32_t shared)
{
    GString *text = g_string_new("<<<");
    append_dimensions(text, grid);
    g_string_append(text, ", ");
    append_dimensions(text, block);
    if (shared)
        g_string_append_printf(text, ", %u", shared);
    return g_string_free(g_string_append(text, ">>>"), FALSE);
}

bool has_any_prefix(const char *text, const char *const *prefixes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (g_str_has_prefix(text, prefixes[i]))
            return true;
    return false;
}

bool has_any_part(const char *text, const char *const *parts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strstr(text, parts[i]))
            return true;
    return false;
}
