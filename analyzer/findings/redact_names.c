#include "analyzer/findings/redact_names.h"

#include <string.h>

#include "common/text.h"
#include "common/user.h"

/* A short name is blanked only as a whole word, and a very short one cannot be told from code. */
enum { SECRET_MIN = 3, SECRET_IN_WORD_MIN = 5 };

static const char blank[] = "REDACTED";

struct redactor {
    struct arena *arena;
    GHashTable *hosts;   /* each name, with its stand-in */
    GHashTable *secrets; /* in lower case */
};

static void add_secret(struct redactor *redactor, const char *text, size_t length)
{
    g_autofree char *secret = g_ascii_strdown(text, (gssize)length);
    if (length >= SECRET_MIN && strcmp(secret, "root") != 0 &&
        !g_hash_table_contains(redactor->secrets, secret))
        g_hash_table_add(redactor->secrets, (void *)arena_text(redactor->arena, secret));
}

static void learn_user(struct redactor *redactor, const char *text)
{
    static const char *const homes[] = {"/home/", "/homes/", "/users/", "/Users/"};
    for (size_t i = 0; text && i < G_N_ELEMENTS(homes); i++) {
        const char *home = strstr(text, homes[i]);
        const char *user = home ? home + strlen(homes[i]) : "";
        add_secret(redactor, user, strcspn(user, "/: "));
    }
}

static void learn_host(struct redactor *redactor, const char *host)
{
    if (!host || !*host || g_hash_table_contains(redactor->hosts, host))
        return;
    const char *other =
        arena_printf(redactor->arena, "host%u", g_hash_table_size(redactor->hosts) + 1);
    g_hash_table_insert(redactor->hosts, (void *)host, (void *)other);
    add_secret(redactor, host, strlen(host));
    add_secret(redactor, host, strcspn(host, "."));
}

static void learn_process(struct redactor *redactor, const struct process *process)
{
    learn_host(redactor, process->host);
    FOR_EACH (const char, word, process->command)
        learn_user(redactor, word);
    FOR_EACH (const struct event_object, object, process->objects)
        learn_user(redactor, object->path);
    FOR_EACH (const struct event_environment, variable, process->environment)
        learn_user(redactor, variable->value);
}

struct redactor *redactor_create(struct arena *arena, const struct report *report)
{
    struct redactor *redactor = ARENA_NEW(arena, struct redactor);
    *redactor = (struct redactor){arena, arena_table(arena, g_str_hash, g_str_equal),
                                  arena_table(arena, g_str_hash, g_str_equal)};
    add_secret(redactor, user_name(), strlen(user_name()));
    FOR_EACH (const struct trace, trace, report->traces) {
        learn_host(redactor, trace->host);
        learn_user(redactor, trace->path);
        FOR_EACH (const char, word, trace->command)
            learn_user(redactor, word);
        FOR_EACH (const struct process, process, trace->processes)
            learn_process(redactor, process);
    }
    return redactor;
}

static void mark_secret(const char *lower, const char *secret, bool *marks)
{
    size_t length = strlen(secret);
    for (const char *at = lower; (at = strstr(at, secret)); at++) {
        bool is_word = (at == lower || !g_ascii_isalpha(at[-1])) && !g_ascii_isalpha(at[length]);
        if (is_word || length >= SECRET_IN_WORD_MIN)
            memset(marks + (at - lower), true, length);
    }
}

static const char *blank_secrets(const struct redactor *redactor, const char *text)
{
    g_autofree char *lower = g_ascii_strdown(text, -1);
    g_autoptr(GArray) flags = g_array_new(TRUE, TRUE, sizeof(bool));
    bool *marks = (bool *)g_array_set_size(flags, strlen(text))->data;
    GHashTableIter secrets;
    g_hash_table_iter_init(&secrets, redactor->secrets);
    for (void *secret; g_hash_table_iter_next(&secrets, &secret, NULL);)
        mark_secret(lower, secret, marks);
    GString *clean = g_string_new(NULL);
    for (size_t i = 0; text[i]; i++) {
        if (!marks[i])
            g_string_append_c(clean, text[i]);
        else if (!i || !marks[i - 1])
            g_string_append(clean, blank);
    }
    return arena_string(redactor->arena, clean);
}

const char *redactor_name(const struct redactor *redactor, const char *name)
{
    const char *first = name ? strchr(name, '/') : NULL;
    if (!first)
        return name ? blank_secrets(redactor, name) : NULL;
    /* As in "(lambda at /my project/a.cu:7:5)". A folder's name may have any character. */
    while (first > name && !strchr(" (<", first[-1]))
        first--;
    g_autofree char *shorter =
        g_strdup_printf("%.*s%s", (int)(first - name), name, file_name(name));
    return blank_secrets(redactor, shorter);
}

const char *redactor_file(const struct redactor *redactor, const char *path)
{
    return path ? blank_secrets(redactor, file_name(path)) : NULL;
}

const char *redactor_test(const struct redactor *redactor, const char *test)
{
    static const char letters[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-.:";
    if (!test)
        return NULL;
    /* A folder in pytest's names may have brackets too. */
    const char *file_end = strstr(test, ".py::");
    const char *folder_end = file_end ? memrchr(test, '/', file_end - test) : NULL;
    test = folder_end ? folder_end + 1 : test;
    g_autofree char *bare = g_strndup(test, strcspn(test, "[("));
    char *last = strrchr(bare, '/');
    /* GoogleTest's Prefix/Suite.Name/Parameter. */
    if (last && *bare != '/' && !strpbrk(last, ".:") && memchr(bare, '.', last - bare)) {
        *last = 0;
        if (!strchr(file_name(bare), '.') || strchr(bare, '/') != strrchr(bare, '/'))
            *last = '/';
    }
    /* Free text, as in a Julia test set's description, may have anything in it. */
    const char *name = strstr(bare, "::") || !strchr(bare, ' ') ? file_name(bare) : bare;
    g_autofree char *start = g_strndup(name, strspn(name, letters));
    return arena_printf(redactor->arena, "%s%s", blank_secrets(redactor, start),
                        name[strlen(start)] || strlen(bare) < strlen(test) ? "[...]" : "");
}

const char *redactor_host(const struct redactor *redactor, const char *host)
{
    const char *other = host ? g_hash_table_lookup(redactor->hosts, host) : NULL;
    return other ? other : "";
}
