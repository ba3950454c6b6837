#include "analyzer/read/ctf/metadata.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "format/ctf_packet.h"

#define END_OF_DECLARATION "\n};\n"
#define FIRST_EVENT "\nevent {\n"
#define FIELD_TYPE "\t\tinteger { "

/* Babeltrace 2.0 would loop for ever on a packet that is cut short. */
static char *join_packets(const char *data, size_t size, size_t *whole)
{
    GString *text = g_string_sized_new(size);
    struct metadata_header header;
    for (*whole = 0; size - *whole >= sizeof header; *whole += header.packet_size / 8) {
        memcpy(&header, data + *whole, sizeof header);
        if (header.magic != METADATA_MAGIC || header.content_size / 8 < sizeof header ||
            header.content_size > header.packet_size)
            break;
        size_t left = size - *whole;
        g_string_append_len(text, data + *whole + sizeof header,
                            (gssize)(MIN(header.content_size / 8, left) - sizeof header));
        if (header.packet_size / 8 > left)
            break;
    }
    return g_string_free(text, FALSE);
}

char *metadata_unpack(const char *data, size_t size, size_t *whole)
{
    size_t start = strlen(METADATA_TEXT_START);
    bool is_plain = size >= start && memcmp(data, METADATA_TEXT_START, start) == 0;
    char *text = is_plain ? g_strndup(data, size) : join_packets(data, size, whole);
    /* A file can end in the middle of a declaration, also with a whole packet. */
    char *end = g_strrstr(text, END_OF_DECLARATION);
    if (end)
        end += strlen(END_OF_DECLARATION);
    if (is_plain)
        *whole = end ? (size_t)(end - text) + strspn(end, "\n") : 0;
    if (end)
        *end = 0;
    return text;
}

/* LTTng spells out the type of each field, although there are only a few. */
char *metadata_shorten(const char *text)
{
    const char *at = strstr(text, FIRST_EVENT);
    if (!at)
        return g_strdup(text);
    GString *head = g_string_new_len(text, at - text);
    g_autoptr(GString) events = g_string_new(NULL);
    g_autoptr(GHashTable) aliases = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (const char *type, *end; (type = strstr(at, FIELD_TYPE)) && (end = strchr(type, '}'));) {
        g_autofree char *spelling = g_strndup(type, (size_t)(++end - type));
        char *alias = g_hash_table_lookup(aliases, spelling);
        if (!alias) {
            alias = g_strdup_printf("t%u", g_hash_table_size(aliases));
            g_string_append_printf(head, "typealias %s := %s;\n", spelling, alias);
            g_hash_table_insert(aliases, g_steal_pointer(&spelling), alias);
        }
        g_string_append(g_string_append_len(events, at, type - at), alias);
        at = end;
    }
    return g_string_free(g_string_append(g_string_append(head, events->str), at), FALSE);
}

char *metadata_without(const char *text, GHashTable *names)
{
    static const char head[] = FIRST_EVENT "\tname = \"";
    GString *rest = g_string_new(NULL);
    const char *at = text;
    for (const char *event, *end;
         (event = strstr(at, head)) && (end = strstr(event, END_OF_DECLARATION));) {
        const char *quoted = event + strlen(head);
        g_autofree char *name = g_strndup(quoted, strcspn(quoted, "\""));
        end += strlen(END_OF_DECLARATION);
        g_string_append_len(rest, at, (g_hash_table_contains(names, name) ? event : end) - at);
        at = end;
    }
    return g_string_free(g_string_append(rest, at), FALSE);
}
