/* Turns the journals into the trace's account of libraries, which docs/setup.md describes. */
#ifndef CUTRACE_ANALYZER_LIBRARIES_RESOLVE_H
#define CUTRACE_ANALYZER_LIBRARIES_RESOLVE_H

#include <jansson.h>

#include "analyzer/libraries/load_log.h"
#include "analyzer/libraries/run_loader.h"

struct resolver {
    struct arena *arena;
    struct machine *machine; /* NULL where the run may have been on another */
    bool exit_code_nonzero;
    json_t *copies;         /* for each family that matters */
    GHashTable *rehearsals; /* so that many processes of one kind cost one */
};

/* From the journals alone, for a trace that has no stored account. */
json_t *resolver_offline(const char *trace);

json_t *copy_json(const struct library_copy *copy);

struct search resolver_search(const struct resolver *resolver, const struct load_log *load_log,
                              const struct record *record);
const char *resolver_path(const struct resolver *resolver, const struct record *record,
                          const char *path);
json_t *resolver_load(struct resolver *resolver, const struct search *search, const char *name,
                      const char *path);
void resolver_want_family(struct resolver *resolver, const char *library);

/* failed_loads.c */
json_t *resolver_failures(struct resolver *resolver, const struct load_log *load_log);

#endif
