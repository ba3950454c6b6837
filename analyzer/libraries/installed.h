/* The copies of CUDA libraries on this machine, from the usual places and no walk of the disk. */
#ifndef CUTRACE_ANALYZER_LIBRARIES_INSTALLED_H
#define CUTRACE_ANALYZER_LIBRARIES_INSTALLED_H

#include "analyzer/libraries/libraries.h"

struct machine {
    struct arena *arena;
    GPtrArray *cache;    /* the paths of the CUDA libraries in ld.so.cache, in its order */
    GPtrArray *folders;  /* to look in, nearest to the program first */
    GPtrArray *toolkits; /* their folders */
    GHashTable *visited, *described, *listings;
};

struct machine *machine_create(struct arena *arena);

/* Also looks in this folder, and in the toolkit, environment or set of wheels around it. */
void machine_look_near(struct machine *machine, const char *folder);

/* Adds the places that this process's variables name, and those of every machine. */
void machine_look_around(struct machine *machine);

/* struct library_copy, one for each file, nearest first. With NULL, of every family. */
GPtrArray *machine_copies(struct machine *machine, const char *family);

/* The paths in a folder that have the name of a CUDA library. */
GPtrArray *machine_libraries_in(struct machine *machine, const char *folder);

/* identify.c */
const struct library_copy *machine_describe(struct machine *machine, const char *path);
bool is_toolkit(const char *folder);
const char *toolkit_version(struct arena *arena, const char *folder);
const char *library_family(struct arena *arena, const char *path);
bool is_same_file(const char *a, const char *b);
const char *folder_of(struct arena *arena, const char *path);

#endif
