#include "preload/recorder/test_runners/ctest_file.h"

#include <string.h>

#define SPACE " \t\r\n"

/* The length of [[, [=[ and so on; or 0. */
static size_t bracket_length(const char *text)
{
    size_t signs = *text == '[' ? strspn(text + 1, "=") : 0;
    return *text == '[' && text[signs + 1] == '[' ? signs + 2 : 0;
}

static char *bracket_end(char *text, size_t length)
{
    for (; *text; text++)
        if (*text == ']' && strspn(text + 1, "=") == length - 2 && text[length - 1] == ']')
            break;
    return text;
}

static char *skip_blanks(char *text)
{
    while (*(text += strspn(text, SPACE)) == '#') {
        size_t length = bracket_length(text + 1);
        text = length ? bracket_end(text + 1 + length, length) : strchrnul(text, '\n');
        text += *text ? length : 0;
    }
    return text;
}

static char unescaped(char letter)
{
    return (char)(letter == 'n' ? '\n' : letter == 't' ? '\t' : letter == 'r' ? '\r' : letter);
}

/* Copies a word to `*to`, which lies before it, and gives what follows the word. */
static char *take_word(char *text, char **to)
{
    size_t length = bracket_length(text);
    if (length) {
        char *end = bracket_end(text + length, length);
        size_t size = (size_t)(end - text) - length;
        *to = (char *)memmove(*to, text + length, size) + size;
        return *end ? end + length : end;
    }
    bool quoted = *text == '"';
    for (text += quoted; *text && !strchr(quoted ? "\"" : SPACE "()", *text); text++) {
        if (*text == '\\' && text[1])
            *(*to)++ = unescaped(*++text);
        else
            *(*to)++ = *text;
    }
    return text + (quoted && *text);
}

bool cmake_next(char **text, struct cmake_command *command)
{
    char *name = skip_blanks(*text), *at = strchr(name, '(');
    if (!at || at == name)
        return false;
    size_t length = strcspn(name, SPACE "(");
    name[length] = 0;
    command->name = name;
    command->count = 0;
    char *to = at + 1;
    at = skip_blanks(at + 1);
    for (int depth = 1; *at;) {
        if (*at == '(' || *at == ')') {
            depth += *at++ == '(' ? 1 : -1;
            if (!depth)
                break;
            at = skip_blanks(at);
            continue;
        }
        char *word = to;
        at = skip_blanks(take_word(at, &to));
        if (command->count < CMAKE_WORDS_MAX)
            command->words[command->count++] = word;
        /* An unquoted word may end at a parenthesis, where its NUL must go. */
        if (to == at && *at) {
            depth += *at++ == '(' ? 1 : -1;
            *to++ = 0;
            if (!depth)
                break;
            at = skip_blanks(at);
        } else {
            *to++ = 0;
        }
    }
    *text = at;
    return true;
}
