/* Finds the files that were installed with this command. */
#ifndef CUTRACE_CLI_STORAGE_INSTALLATION_H
#define CUTRACE_CLI_STORAGE_INSTALLATION_H

#include <stdbool.h>

/*
 * glibc's loader replaces this with the name of its processor, and preload/build.mk makes a folder
 * for each: a 32-bit program gets an empty library there, where ours would make it print an error.
 * musl's loader, which ours would stop, takes the name as it is, finds no such file and goes on.
 */
#define PLATFORM_FOLDER "${PLATFORM}"

/* Begins each error about a missing or damaged file. */
#define INSTALLATION_INCOMPLETE "the installation is incomplete"

/* The folder lib/cutrace, for g_free(). */
char *installation_find(char **error);

/* Whether that folder has all that recording needs. */
bool installation_check(const char *libraries, char **error);

#endif
