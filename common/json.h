/* JSON strings from bytes that may not be UTF-8, which Jansson would refuse. */
#ifndef CUTRACE_COMMON_JSON_H
#define CUTRACE_COMMON_JSON_H

#include <jansson.h>
#include <stdbool.h>

json_t *json_text(const char *bytes);

/* Null for a missing or empty string. */
json_t *json_text_or_null(const char *bytes);

/* The string under that key, or an empty one. */
const char *json_text_at(const json_t *object, const char *key);

/* Puts an empty array under that key, and returns it. */
json_t *json_add_array(json_t *object, const char *key);

/* Indented, and safe to show on a terminal or in a CI log. */
void json_write(const json_t *root, FILE *out);

/* Replaces the file in one step. `flags` are Jansson's, and the error calls the contents `what`. */
bool json_store(const json_t *root, size_t flags, const char *path, const char *what, char **error);

#endif
