/* The paths of source files in device code's line tables. */
#ifndef CUTRACE_ANALYZER_DUMP_SOURCE_PATHS_H
#define CUTRACE_ANALYZER_DUMP_SOURCE_PATHS_H

/* From the most worth showing to the least. */
enum source_owner { SOURCE_USER, SOURCE_PACKAGE, SOURCE_COMPILER };

enum source_owner source_owner(const char *path);

/* An absolute path loses its "..". g_free() it. */
char *source_path_tidy(const char *path);

#endif
