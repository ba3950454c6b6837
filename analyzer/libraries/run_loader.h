/* Where the dynamic loader looks for a name, and what it says when it fails. */
#ifndef CUTRACE_ANALYZER_LIBRARIES_RUN_LOADER_H
#define CUTRACE_ANALYZER_LIBRARIES_RUN_LOADER_H

#include "analyzer/libraries/installed.h"

/* What steers one search. Paths are absolute, and a text that is not known is empty. */
struct search {
    struct machine *machine;
    const char *executable, *requester, *cwd, *library_path, *preload;
};

struct place {
    const char *reason; /* as in struct library_choice */
    const char *folder; /* empty for the cache */
};

/* struct place, in the loader's order. */
GPtrArray *search_places(const struct search *search);

/* The file that the name leads to, or NULL. */
const char *search_find(const struct search *search, const char *name);

/* Why `name` led to `path`. */
const char *search_reason(const struct search *search, const char *name, const char *path);

enum problem_kind { PROBLEM_ABSENT, PROBLEM_SYMBOL, PROBLEM_VERSION, PROBLEM_OTHER };

struct problem {
    enum problem_kind kind;
    const char *library;   /* the name not found, or the file that lacks a version; or "" */
    const char *symbol;    /* or the version that is lacking; or "" */
    const char *requester; /* or "" */
    const char *message;
};

/* Reads one complaint, from dlerror or from the loader. */
struct problem *problem_parse(struct arena *arena, const char *message);

struct rehearsal {
    GPtrArray *objects;  /* paths */
    GPtrArray *problems; /* struct problem */
};

/*
 * Has the real loader link the executable, and `extra` paths as if it had opened them, in another
 * process. None of their code runs. With `bind_now`, functions are looked up too.
 */
struct rehearsal loader_rehearse(const struct search *search, const GPtrArray *extra,
                                 bool bind_now);

/* The lines of both outputs; none if it cannot run. */
char **run_quietly(const char **command, const char **environment, const char *cwd);

#endif
