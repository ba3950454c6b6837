/* Folder trees and descriptors. Links are never followed. */
#ifndef CUTRACE_COMMON_FILE_TREE_H
#define CUTRACE_COMMON_FILE_TREE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Copies folders and regular files, for the owner only. Sizes and holes are kept. */
bool tree_copy(const char *from, const char *to, char **error);

/* The same for one file, which may be behind a link. One that has vanished is no error. */
bool file_copy(const char *from, const char *to, char **error);

/* Renames, or copies across file systems. `to` is an empty folder. A failure leaves `from`. */
bool tree_move(const char *from, const char *to, char **error);

void tree_remove(const char *path);
void tree_remove_contents(const char *path);

/* Makes everything ours, and nobody else's. */
void tree_claim(const char *path);

/* Whether some file in the tree matches the pattern and has at least `size` bytes. */
bool tree_has_file(const char *path, const char *pattern, uint64_t size);

/* For helper processes: points the standard streams at /dev/null and closes all else but `keep`. */
void descriptors_isolate(int keep);
void descriptors_isolate_but_errors(int keep); /* standard error stays too */

/*
 * Lets go of the pipes and sockets that we inherited, so that their other ends see the command
 * close them. Standard error stays, and so do those that `needed` names, which may hold NULLs.
 */
void descriptors_release(const char *const *needed, size_t count);

#endif
