/* Prepares LTTng's description of the events for Babeltrace. */
#ifndef CUTRACE_ANALYZER_READ_CTF_METADATA_H
#define CUTRACE_ANALYZER_READ_CTF_METADATA_H

#include <glib.h>

/*
 * The text of the whole declarations in a metadata file, for g_free(). `whole` is how many of its
 * bytes were in whole packets or, if it is plain text, in those declarations.
 */
char *metadata_unpack(const char *data, size_t size, size_t *whole);

/* The same meaning in less text, for g_free(). Parsing it is most of the time a trace takes. */
char *metadata_shorten(const char *text);

/* The text without the events of those names, for g_free(). */
char *metadata_without(const char *text, GHashTable *names);

#endif
