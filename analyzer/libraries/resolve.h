/* Works out the results of the attempts to load libraries, as libraries.json holds them. */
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
    unsigned unexamined;    /* attempts past the limit on those */
};

/* From the process events alone, for a trace that has no stored results. */
json_t *resolver_offline(const GPtrArray *events);

json_t *copy_json(const struct library_copy *copy);

struct search resolver_search(const struct resolver *resolver, const struct load_log *load_log,
                              const struct process_event *event);
const char *resolver_path(const struct resolver *resolver, const struct process_event *event,
                          const char *path);
json_t *resolver_load(struct resolver *resolver, const struct search *search, const char *name,
                      const char *path);
void resolver_want_family(struct resolver *resolver, const char *library);

/* failed_loads.c */
json_t *resolver_failures(struct resolver *resolver, const struct load_log *load_log);

#endif
