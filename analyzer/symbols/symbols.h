/* What is known about host addresses: stored in the trace, or looked up here when first needed. */
#ifndef CUTRACE_ANALYZER_SYMBOLS_SYMBOLS_H
#define CUTRACE_ANALYZER_SYMBOLS_SYMBOLS_H

#include <jansson.h>
#include <stdbool.h>

#include "analyzer/symbols/address.h"
#include "analyzer/symbols/sources.h"
#include "common/arena.h"

/* Strings are empty where unknown. */
struct frame {
    const char *symbol;    /* mangled, where the file has that */
    const char *function;  /* demangled, without parameters */
    const char *qualified; /* a script's function with its class; may be NULL */
    const char *file;
    const char *folder; /* the compiler's, where `file` is relative; may be NULL */
    unsigned line;
    const char *object;
    uint64_t offset; /* in the object, or the address if there is none */
    bool is_script;  /* an interpreter's, with no symbol or object */
    bool is_julia;
    bool of_main; /* where the main thread was, for a thread that ran no Python itself */
};

struct symbols *symbols_create(void);
void symbols_destroy(struct symbols *symbols);

/* For the traces of one job, before any other use: what has a build id is kept once for all. */
void symbols_share(struct symbols *symbols, const struct symbols *with);

struct sources *symbols_sources(const struct symbols *symbols);

/* False if the file is damaged. That, like a missing one, only costs names. */
bool symbols_load(struct symbols *symbols, const char *path);

/* Takes `frames`, a list of {symbol, file, line}, innermost first. */
void symbols_remember(struct symbols *symbols, const struct address *address, json_t *frames);

/* At least one struct frame: the inlined functions, innermost first, and then the real one. */
const GPtrArray *symbols_resolve(struct symbols *symbols, const struct address *address);

/* The run was just made here, so even files with no build id are the ones that ran. */
void symbols_trust_local_files(struct symbols *symbols);
/* Resolves an address of such a run. */
void symbols_capture(struct symbols *symbols, const struct address *address);
/* Writes all that is known, for symbols_load(). A failure sets *error; free() it. */
bool symbols_save(struct symbols *symbols, const char *path, char **error);

#endif
