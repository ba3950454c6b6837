#include "common/json.h"

#include <glib.h>

json_t *json_text(const char *bytes)
{
    g_autofree char *valid = g_utf8_make_valid(bytes, -1);
    return json_string(valid);
}

json_t *json_text_or_null(const char *bytes)
{
    return bytes && *bytes ? json_text(bytes) : json_null();
}

const char *json_text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

struct sink {
    FILE *out;
    char last;
};

/* These occur only inside strings. CI services take commands from ##[ and [[ATTACHMENT|. */
static int write_part(const char *bytes, size_t size, void *data)
{
    struct sink *sink = data;
    for (const char *at = bytes; at < bytes + size; sink->last = *at++) {
        if (*at == '\x7f' || (*at == '#' && sink->last == '#') || (*at == '|' && sink->last == 'T'))
            fprintf(sink->out, "\\u%04X", (unsigned)*at);
        else
            putc_unlocked(*at, sink->out);
    }
    return 0;
}

void json_write(const json_t *root, FILE *out)
{
    /* As ASCII, since JSON would let through control characters beyond it. */
    json_dump_callback(root, write_part, &(struct sink){out, 0},
                       JSON_INDENT(2) | JSON_ENSURE_ASCII);
    fputc('\n', out);
}

json_t *json_add_array(json_t *object, const char *key)
{
    json_t *array = json_array();
    json_object_set_new(object, key, array);
    return array;
}

bool json_store(const json_t *root, size_t flags, const char *path, const char *what, char **error)
{
    g_autofree char *text = json_dumps(root, flags);
    g_autoptr(GError) problem = NULL;
    if (text &&
        g_file_set_contents_full(path, text, -1,
                                 G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING,
                                 0600, &problem))
        return true;
    *error =
        g_strdup_printf("cannot store %s: %s", what, problem ? problem->message : "out of memory");
    return false;
}
