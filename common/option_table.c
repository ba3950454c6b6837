#include "common/option_table.h"

#include "common/error.h"

#include <getopt.h>
#include <glib.h>
#include <string.h>

enum { FIRST_LONG_CODE = 256 };

bool option_text(const struct option_spec *spec, const char *value, char **error)
{
    (void)error;
    *(const char **)spec->target = value;
    return true;
}

bool option_choice(const struct option_spec *spec, const char *value, char **error)
{
    if (g_strv_contains(spec->choices, value))
        return option_text(spec, value, error);
    g_autoptr(GString) list = g_string_new(spec->choices[0]);
    for (const char *const *choice = spec->choices + 1; *choice; choice++)
        g_string_append_printf(list, "%s%s", choice[1] ? ", " : " or ", *choice);
    return FAIL(error, "--%s takes %s, not '%s'", spec->name, list->str, value);
}

bool option_number(const struct option_spec *spec, const char *value, char **error)
{
    guint64 number;
    if (!g_ascii_string_to_unsigned(value, 10, spec->least, spec->most, &number, NULL))
        return FAIL(error, "--%s takes a number from %u to %u, not '%s'", spec->name, spec->least,
                    spec->most, value);
    *(int64_t *)spec->target = (int64_t)number;
    return true;
}

static const struct option_spec *find_spec(const struct option_spec *table, int code)
{
    if (code >= FIRST_LONG_CODE)
        return &table[code - FIRST_LONG_CODE];
    while (table->letter != code)
        table++;
    return table;
}

static bool is_option(const struct option_spec *table, const char *word)
{
    size_t length = strcspn(word, "=");
    for (; table->name; table++)
        if (g_str_has_prefix(word, "--")
                ? length == 2 + strlen(table->name) && g_str_has_prefix(word + 2, table->name)
                : table->letter && g_str_equal(word, ((char[]){'-', table->letter, 0})))
            return true;
    return false;
}

/* `word` is the argument that getopt_long() has finished last. */
static bool apply(const struct option_spec *table, int code, const char *word, char **error)
{
    if (code == '?' && optopt >= FIRST_LONG_CODE)
        return FAIL(error, "--%s takes no value", find_spec(table, optopt)->name);
    if (code == '?')
        return FAIL(error, "unknown option '%s'", optopt ? (char[]){'-', (char)optopt, 0} : word);
    const struct option_spec *spec = find_spec(table, code == ':' ? optopt : code);
    if (!spec->take)
        return *(bool *)spec->target = true;
    if (code == ':' || g_str_equal(optarg, "--"))
        return FAIL(error, "--%s needs a value", spec->name);
    if (optarg == word && is_option(table, word))
        return FAIL(error, "--%s needs a value, and %.*s is an option", spec->name,
                    (int)strcspn(word, "="), word);
    return spec->take(spec, optarg, error);
}

bool option_table_read(const struct option_spec *table, enum option_order order, int argc,
                       char **argv, int *first_operand, char **error)
{
    g_autoptr(GString) letters = g_string_new(order == OPTIONS_FIRST ? "+:" : ":");
    g_autoptr(GArray) names = g_array_new(TRUE, FALSE, sizeof(struct option));
    for (const struct option_spec *spec = table; spec->name; spec++) {
        struct option name = {spec->name, spec->take ? required_argument : no_argument, NULL,
                              FIRST_LONG_CODE + (int)(spec - table)};
        g_array_append_val(names, name);
        if (spec->letter)
            g_string_append_printf(letters, "%c%s", spec->letter, spec->take ? ":" : "");
    }
    bool ok = true;
    optind = 0;
    for (int code; (code = getopt_long(argc, argv, letters->str, (void *)names->data, NULL)) != -1;)
        ok &= apply(table, code, argv[optind - 1], error);
    *first_operand = optind;
    return ok;
}
