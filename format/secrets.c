#include "format/secrets.h"

#include <stdbool.h>
#include <string.h>

#define MASK "***"

enum {
    TELLING_MIN = 6,     /* characters of a secret that an ordinary argument hardly has by chance */
    RANDOM_MIN = 16,     /* characters of a value that may be a key because of how it looks */
    LOOK_AHEAD_MAX = 512 /* for a search that may find nothing, so that masking stays linear */
};

/* Lists are words with a space after each. */

/* At the end of a name, even with no separator, as in PGPASSWORD. */
#define PASSWORD_WORDS "password passwd passphrase secret secrets "
#define TOKEN_WORDS "token apikey authorization credential credentials cookie "
/* Only as a part of its own. */
#define SHORT_TOKEN_WORDS "auth bearer jwt "
/* These name a secret after one of KEY_QUALIFIERS, or if the value looks random. */
#define KEY_WORDS "key keys tokens pass pwd pat sig signature "
#define KEY_QUALIFIERS                                                                             \
    "api access secret private auth license licence signing encryption account subscription "      \
    "master client admin user db sql redis smtp mail proxy ssh wandb openai "
/* A language model's tokens, as in --eos-token. */
#define MODEL_QUALIFIERS                                                                           \
    "eos bos eot pad unk mask sep cls stop start end per max min num first last next sub image "   \
    "video audio special placeholder initializer instance class blank "
/* The value says where a secret is or what it is like, as in --password-file. */
#define ABOUT_WORDS "file path dir name id env var stdin fd len length type mode url "
#define PLAIN_VALUES "true false none null yes no on off "

static const struct shape {
    const char *prefix;
    unsigned char least; /* characters after the prefix */
    const char *signs;   /* that they may be, besides letters and digits */
} shapes[] = {
    {"hf_", 30, ""},     {"ghp_", 30, ""},         {"gho_", 30, ""},      {"ghu_", 30, ""},
    {"ghs_", 30, ""},    {"ghr_", 30, ""},         {"glpat-", 20, "-_."}, {"glcbt-", 20, "-_"},
    {"sk-", 32, "-_"},   {"github_pat_", 30, "_"}, {"sk_live_", 16, ""},  {"sk_test_", 16, ""},
    {"xoxb-", 20, "-"},  {"xoxp-", 20, "-"},       {"xapp-", 20, "-"},    {"AKIA", 16, ""},
    {"ASIA", 16, ""},    {"AIza", 35, "-_"},       {"ya29.", 30, "-_."},  {"nvapi-", 30, "-_"},
    {"pypi-", 50, "-_"}, {"dckr_pat_", 20, "-_"},  {"npm_", 36, ""},      {"gsk_", 40, ""},
    {"xai-", 40, ""},    {"wandb_v1_", 30, "-_"},  {"r8_", 36, ""},       {"eyJ", 40, "-_."},
};

struct span {
    const char *start, *end;
};

struct scanner {
    const char *at;       /* the next byte to read */
    char *out;            /* where it goes; never past `at` */
    struct span argument; /* the one being read, without its NUL */
    const char *end;
    bool is_script;    /* the argument follows -c, so a shell will split it */
    bool takes_script; /* the argument is -c, -lc or the like */
    char previous;     /* the byte before `at`, or NUL at the argument's start */
    char quote;        /* that is open at `at`, or NUL */
    unsigned brackets; /* that are open there */
};

enum name_kind { NAME_PLAIN, NAME_MAYBE_KEY, NAME_TOKEN, NAME_PASSWORD, NAME_PASSWORD_OR_FOLDER };

/* Not ctype.h, whose answers depend on the program's locale. */
static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_upper(char c)
{
    return c >= 'A' && c <= 'Z';
}

static bool is_lower(char c)
{
    return c >= 'a' && c <= 'z';
}

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

static bool is_word_byte(char c, const char *signs)
{
    return is_digit(c) || is_upper(c) || is_lower(c) || is_one_of(c, signs);
}

static bool is_blank(char c)
{
    return is_one_of(c, " \t\r\n");
}

static size_t length_of(struct span span)
{
    return (size_t)(span.end - span.start);
}

static struct span nearby(const char *start, const char *end)
{
    return (struct span){start, end - start > LOOK_AHEAD_MAX ? start + LOOK_AHEAD_MAX : end};
}

static const char *skip_word(const char *at, const char *end, const char *signs)
{
    while (at < end && is_word_byte(*at, signs))
        at++;
    return at;
}

static const char *skip_any(const char *at, const char *end, const char *set)
{
    while (at < end && is_one_of(*at, set))
        at++;
    return at;
}

static const char *find_any(const char *at, const char *end, const char *set)
{
    while (at < end && !is_one_of(*at, set))
        at++;
    return at;
}

static bool starts_with(const char *at, const char *end, const char *prefix)
{
    return (size_t)(end - at) >= strlen(prefix) && memcmp(at, prefix, strlen(prefix)) == 0;
}

/* In any case. The word is in lower case. */
static bool is_word(const char *at, const char *word, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if ((is_upper(at[i]) ? at[i] - 'A' + 'a' : at[i]) != word[i])
            return false;
    return true;
}

/* The length of the first word of the list that the text ends with, or 0. */
static size_t ending_in(struct span text, const char *list)
{
    for (size_t length; *list; list += length + 1)
        if ((length = strcspn(list, " ")) <= length_of(text) &&
            is_word(text.end - length, list, length))
            return length;
    return 0;
}

static bool is_in(struct span text, const char *list)
{
    for (size_t length; *list; list += length + 1)
        if ((length = strcspn(list, " ")) == length_of(text) && is_word(text.start, list, length))
            return true;
    return false;
}

/* The last part of snake_case, kebab-case or camelCase text, without a number after it. */
static struct span last_part(const char *start, const char *end)
{
    while (end > start && !is_upper(end[-1]) && !is_lower(end[-1]))
        end--;
    const char *at = end;
    while (at > start && is_lower(at[-1]))
        at--;
    if (at < end)
        return (struct span){at - (at > start && is_upper(at[-1])), end};
    while (at > start && is_upper(at[-1]))
        at--;
    return (struct span){at, end};
}

static enum name_kind kind_of_part(const char *name, struct span part)
{
    if (ending_in(part, PASSWORD_WORDS))
        return NAME_PASSWORD;
    size_t length = ending_in(part, TOKEN_WORDS);
    if (length)
        return is_in(last_part(name, part.end - length), MODEL_QUALIFIERS) ? NAME_PLAIN
                                                                           : NAME_TOKEN;
    if (is_in(part, "pwd ") && !ending_in(last_part(name, part.start), KEY_QUALIFIERS))
        return NAME_PASSWORD_OR_FOLDER;
    if (is_in(part, SHORT_TOKEN_WORDS))
        return NAME_TOKEN;
    length = ending_in(part, KEY_WORDS);
    if (!length)
        return NAME_PLAIN;
    if (ending_in(last_part(name, part.end - length), KEY_QUALIFIERS))
        return NAME_TOKEN;
    return length == length_of(part) ? NAME_MAYBE_KEY : NAME_PLAIN;
}

static enum name_kind kind_of_name(struct span name)
{
    struct span part = last_part(name.start, name.end);
    if (starts_with(name.start, name.end, "--no-") || is_in(part, ABOUT_WORDS))
        return NAME_PLAIN;
    enum name_kind kind = kind_of_part(name.start, part);
    /* As in SECRET_KEY_BASE or GITHUB_TOKEN_READ, but not --token-budget 4096. */
    while (kind < NAME_TOKEN && part.start > name.start) {
        part = last_part(name.start, part.start);
        enum name_kind earlier = kind_of_part(name.start, part);
        if (earlier != NAME_PLAIN)
            kind = earlier == NAME_PASSWORD ? NAME_PASSWORD : NAME_MAYBE_KEY;
    }
    return kind;
}

/* Words and names, such as input_ids_v2 or a path, change between kinds of letter less often. */
static bool looks_random(const char *at, const char *end)
{
    end = skip_word(at, nearby(at, end).end, "+/=_-%");
    size_t changes = 0;
    for (const char *c = at; c + 1 < end; c++)
        changes += (is_digit(c[0]) && (is_lower(c[1]) || is_upper(c[1]))) ||
                   (is_upper(c[0]) && is_digit(c[1])) || (is_lower(c[0]) && is_digit(c[1])) ||
                   (is_lower(c[0]) && is_upper(c[1]));
    return end - at >= RANDOM_MIN && changes * 6 >= (size_t)(end - at);
}

/* A word, a number or a path could as well be an ordinary argument. */
static bool is_telling(struct span value)
{
    return length_of(value) >= TELLING_MIN && *value.start != '/' &&
           skip_any(value.start, value.end, "abcdefghijklmnopqrstuvwxyz_-") != value.end &&
           skip_any(value.start, value.end, "0123456789.") != value.end;
}

/* $NAME and ${NAME} only say where the shell will find the secret. */
static bool is_reference(struct span value)
{
    if (length_of(value) < 2 || *value.start != '$')
        return false;
    const char *at = value.start + 1;
    while (at < value.end && (is_upper(*at) || is_one_of(*at, "_{}")))
        at++;
    return at == value.end;
}

static void keep_until(struct scanner *scanner, const char *end)
{
    for (; scanner->at < end; scanner->at++) {
        char c = *scanner->at;
        if (!c) {
            const char *start = scanner->at + 1;
            const char *next = memchr(start, 0, (size_t)(scanner->end - start));
            scanner->argument = (struct span){start, next ? next : scanner->end};
            scanner->is_script = scanner->takes_script;
            scanner->takes_script = length_of(scanner->argument) > 1 && start[0] == '-' &&
                                    start[1] != '-' && scanner->argument.end[-1] == 'c';
            scanner->quote = 0;
            scanner->brackets = 0;
        } else if (is_one_of(c, "'\"") && (!scanner->quote || scanner->quote == c)) {
            scanner->quote = (char)(scanner->quote ? 0 : c);
        } else if (is_one_of(c, "([{")) {
            scanner->brackets++;
        } else if (is_one_of(c, ")]}") && scanner->brackets) {
            scanner->brackets--;
        }
        *scanner->out++ = scanner->previous = c;
    }
}

static bool mask(struct scanner *scanner, struct span secret)
{
    if (secret.start >= secret.end)
        return false;
    keep_until(scanner, secret.start);
    size_t length = length_of(secret) < strlen(MASK) ? length_of(secret) : strlen(MASK);
    memcpy(scanner->out, MASK, length);
    scanner->out += length;
    scanner->at = secret.end;
    scanner->previous = '*';
    return true;
}

/* As in --export=ALL,TOKEN=x,RANK=0. */
static bool begins_next_assignment(const char *at, const char *end)
{
    const char *sign = skip_word(at + 1, nearby(at, end).end, "_");
    return *at == ',' && sign > at + 1 && sign < end && *sign == '=';
}

static bool ends_unquoted_value(const struct scanner *scanner, const char *at, bool has_spaces)
{
    if (*at == scanner->quote || *at == '\n' || (scanner->brackets && is_one_of(*at, ")]}")))
        return true;
    return !has_spaces && (is_blank(*at) || is_one_of(*at, ";&|") ||
                           begins_next_assignment(at, scanner->argument.end));
}

/* Where a value ends that stands among other text: in a script, a URL, JSON or a test's name. */
static const char *end_of_inner_value(const struct scanner *scanner, const char *at,
                                      bool has_spaces)
{
    const char *end = scanner->argument.end;
    for (char open = 0; at < end; at++) {
        if (*at == '\\' && open != '\'' && at + 1 < end) {
            at++;
        } else if (*at == open) {
            if (at + 1 < end && at[1] == ',')
                return at + 1;
            open = 0;
        } else if (!open && ends_unquoted_value(scanner, at, has_spaces)) {
            break;
        } else if (!open && is_one_of(*at, "'\"")) {
            open = *at;
        }
    }
    return at;
}

enum value_extent {
    VALUE_INNER,
    VALUE_OF_HEADER, /* the rest of the line, unless it is in quotes */
    VALUE_TO_BLANK,  /* the rest of the argument, which may yet be a command, as for ssh */
    VALUE_TO_END,
};

static void mask_value(struct scanner *scanner, enum name_kind kind, enum value_extent extent)
{
    const char *start = scanner->at, *end = scanner->argument.end;
    bool quoted = start < end && is_one_of(*start, "'\"");
    if (kind == NAME_MAYBE_KEY && !looks_random(start + quoted, end))
        return;
    if (kind == NAME_PASSWORD_OR_FOLDER && start + quoted < end && is_one_of(start[quoted], "/.~"))
        return;
    if (extent == VALUE_TO_BLANK && !quoted)
        end = find_any(start, end, " \t\n");
    else if (extent != VALUE_TO_END)
        end = end_of_inner_value(scanner, start, extent == VALUE_OF_HEADER && !quoted);
    struct span value = {start, end};
    if (quoted && length_of(value) >= 2 && end[-1] == *start)
        value = (struct span){start + 1, end - 1};
    if (!is_in(value, PLAIN_VALUES) && !is_reference(value))
        mask(scanner, value);
}

/* curl's -u NAME:PASSWORD, but not Docker's -u 1000:1000 or python -u a.py::test. */
static void mask_after_user(struct scanner *scanner)
{
    const char *end = scanner->argument.end;
    const char *colon = skip_word(scanner->at, nearby(scanner->at, end).end, "_-.@");
    if (colon == scanner->at || colon + 1 >= end || *colon != ':' || colon[1] == ':' ||
        is_digit(*scanner->at))
        return;
    bool is_argument = !scanner->previous;
    keep_until(scanner, colon + 1);
    mask_value(scanner, NAME_PASSWORD, is_argument ? VALUE_TO_END : VALUE_INNER);
}

/* Moves on to an option's value, in the next argument or after blanks. False if it has none. */
static bool reach_option_value(struct scanner *scanner)
{
    const char *end = scanner->argument.end;
    const char *value =
        scanner->at == end ? end + (end < scanner->end) : skip_any(scanner->at, end, ", \t\\\n");
    if (value == scanner->at || value == scanner->end || starts_with(value, scanner->end, "--"))
        return false;
    /* A short option, unless it is as long or as mixed as a token that begins with a dash. */
    struct span word = {value, skip_word(value, nearby(value, scanner->end).end, "-_")};
    if (*value == '-' && length_of(word) < RANDOM_MIN && !is_telling(word))
        return false;
    keep_until(scanner, value);
    return true;
}

/* As in --api-keys A B. The list ends at an argument that could be anything else. */
static void mask_further_values(struct scanner *scanner)
{
    while (scanner->at == scanner->argument.end && scanner->at < scanner->end) {
        const char *start = scanner->at + 1;
        struct span word = {start, skip_word(start, scanner->end, "_-+=*")};
        bool is_masked = length_of(word) == strlen(MASK) && starts_with(start, word.end, MASK);
        if ((word.end < scanner->end && *word.end) ||
            (!is_masked && (!is_telling(word) || *start == '-')))
            return;
        mask(scanner, word);
    }
}

/* Reads a name, and masks the value that follows it if that is a secret. */
static void read_name(struct scanner *scanner, struct span name)
{
    const char *end = scanner->argument.end;
    bool leads = !scanner->previous && !scanner->is_script, is_option = *name.start == '-';
    /* Compilers say "unexpected token: x", and an image may be called org/auth:latest. */
    bool in_prose = is_one_of(scanner->previous, " /") && is_in(name, "token auth ");
    bool is_user =
        is_option && is_in((struct span){skip_any(name.start, name.end, "-"), name.end}, "u user ");
    bool is_scheme = is_in(name, "bearer ");
    enum name_kind kind = kind_of_name(name);
    keep_until(scanner, name.end);
    if (kind == NAME_PLAIN && !is_user)
        return;

    /* The name may be in quotes, as in JSON. */
    const char *sign = skip_any(name.end, end, "\\");
    sign = sign < end && is_one_of(*sign, "'\"") ? sign + 1 : name.end;
    keep_until(scanner, sign);
    bool is_doubled = sign + 1 < end && sign[0] == sign[1];
    if (is_user) {
        if (reach_option_value(scanner))
            mask_after_user(scanner);
    } else if (sign < end && *sign == '=' && !is_doubled) {
        keep_until(scanner, sign + 1);
        mask_value(scanner, kind,
                   !leads                               ? VALUE_INNER
                   : is_option || kind == NAME_PASSWORD ? VALUE_TO_END
                                                        : VALUE_TO_BLANK);
    } else if (sign < end && *sign == ':' && !is_doubled) {
        keep_until(scanner, skip_any(sign + 1, end, " \t"));
        mask_value(scanner, in_prose ? NAME_MAYBE_KEY : kind, VALUE_OF_HEADER);
    } else if ((is_option || is_scheme) && reach_option_value(scanner)) {
        mask_value(scanner, kind, scanner->previous ? VALUE_INNER : VALUE_TO_END);
        if (kind >= NAME_TOKEN && ending_in(name, "keys tokens passwords "))
            mask_further_values(scanner);
    }
}

/* At the :// of a URL. A password may hold a slash or an @ that should have been escaped. */
static void read_url(struct scanner *scanner)
{
    keep_until(scanner, scanner->at + strlen("://"));
    struct span url = nearby(scanner->at, scanner->argument.end);
    url.end = find_any(url.start, url.end, " \t\n");
    const char *colon = find_any(url.start, url.end, ":/@[");
    if (colon == url.end || *colon == '/' || *colon == '[')
        return;
    const char *after_port = skip_any(colon + 1, url.end, "0123456789");
    if (*colon == ':' && (after_port == url.end || *after_port == '/'))
        return;
    const char *first = find_any(colon, url.end, "@"), *last = first;
    for (const char *at = first; at < url.end && !is_one_of(*at, "/'\""); at++)
        last = *at == '@' ? at : last;
    if (first == url.end)
        return;
    const char *password = find_any(colon, last, ":");
    if (looks_random(url.start, colon))
        mask(scanner, (struct span){url.start, last});
    else if (password < last && !is_reference((struct span){password + 1, last}))
        mask(scanner, (struct span){password + 1, last});
}

static struct span known_token_at(const char *at, const char *end)
{
    for (const struct shape *shape = shapes; shape < shapes + sizeof shapes / sizeof *shapes;
         shape++) {
        if (*at != *shape->prefix || !starts_with(at, end, shape->prefix))
            continue;
        const char *body = at + strlen(shape->prefix);
        const char *seen = skip_word(body, nearby(body, end).end, shape->signs);
        /* Lower case and dashes alone make a name, such as a model's. */
        bool is_name = *shape->signs &&
                       find_any(body, seen, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == seen &&
                       !looks_random(body, seen);
        if (seen - body >= shape->least && !is_name)
            return (struct span){body, skip_word(seen, end, shape->signs)};
    }
    return (struct span){at, at};
}

static struct span private_key_at(const char *at, const char *end)
{
    static const char label_end[] = "PRIVATE KEY-----";
    struct span key = {at, at};
    if (!starts_with(at, end, "-----BEGIN"))
        return key;
    struct span label = nearby(at, end);
    const char *found = memmem(at, length_of(label), label_end, strlen(label_end));
    if (!found)
        return key;
    key.start = key.end = found + strlen(label_end);
    while (key.end < end && !starts_with(key.end, end, "-----END"))
        key.end++;
    return key;
}

/* Masks the first well-known token that begins in a name, such as ckpt-hf_... */
static bool mask_known_token(struct scanner *scanner, struct span name)
{
    const char *end = scanner->argument.end;
    for (const char *at = name.start; at < name.end; at++) {
        if (at > name.start && is_word_byte(at[-1], ""))
            continue;
        if (mask(scanner, known_token_at(at, end)))
            return true;
    }
    return false;
}

size_t secrets_mask(char *text, size_t size)
{
    const char *first_end = memchr(text, 0, size);
    struct scanner scanner = {.at = text,
                              .out = text,
                              .end = text + size,
                              .argument = {text, first_end ? first_end : text + size}};
    while (scanner.at < scanner.end) {
        const char *at = scanner.at, *end = scanner.argument.end;
        struct span name = {at, skip_word(at, nearby(at, end).end, "_-.")};
        if (starts_with(at, end, "://"))
            read_url(&scanner);
        else if (name.end == at)
            keep_until(&scanner, at + 1);
        else if (!mask(&scanner, private_key_at(at, end)) && !mask_known_token(&scanner, name))
            read_name(&scanner, name);
    }
    return (size_t)(scanner.out - text);
}

static size_t mask_each(char *text, size_t size, struct span secret)
{
    char *out = text;
    const char *at = text, *end = text + size;
    for (const char *found;
         (found = memmem(at, (size_t)(end - at), secret.start, length_of(secret)));
         at = found + length_of(secret)) {
        memmove(out, at, (size_t)(found - at));
        out = mempcpy(out + (found - at), MASK, strlen(MASK));
    }
    memmove(out, at, (size_t)(end - at));
    return (size_t)(out - text + (end - at));
}

size_t secrets_mask_command(char *text, size_t size, char *const *environment)
{
    size = secrets_mask(text, size);
    for (; environment && *environment; environment++) {
        const char *sign = strchr(*environment, '=');
        if (!sign || sign == *environment)
            continue;
        struct span value = {sign + 1, sign + strlen(sign)};
        enum name_kind kind = kind_of_name((struct span){*environment, sign});
        if (kind != NAME_PLAIN && is_telling(value) &&
            (kind != NAME_MAYBE_KEY || looks_random(value.start, value.end)))
            size = mask_each(text, size, value);
    }
    return size;
}

char *secrets_mask_string(char *text)
{
    text[secrets_mask(text, strlen(text))] = 0;
    return text;
}
