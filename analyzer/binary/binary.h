/* The device code in a file: an executable, library, object, fat binary, cubin or PTX text. */
#ifndef CUTRACE_ANALYZER_BINARY_BINARY_H
#define CUTRACE_ANALYZER_BINARY_BINARY_H

#include <glib.h>

#include "format/image.h"

/* An image is a fat binary, or a bare cubin or PTX text: what the driver loads as a whole. */
enum role {
    ROLE_MODULE,      /* loaded as it is */
    ROLE_LINKED,      /* the device linker's output, which the driver can redo from its inputs */
    ROLE_RELOCATABLE, /* an input of the device linker, from -rdc or -dlto */
    ROLE_EMBEDDED,    /* kept as plain data, for the program to load when it sees fit */
    ROLE_STUB,        /* the device linker's output for no inputs, which is never registered */
};

/* Images with the same role and targets. A library has thousands of images but few groups. */
struct group {
    enum role role;
    struct image_codes codes; /* sorted */
    bool unread;              /* they also have entries of a kind that we do not know */
    uint64_t images;
    char *member;    /* of the archive, that holds the first; NULL if there is no archive */
    uint64_t offset; /* of the first, in the file or the member */
};

/* The entries for one target in the images of one role. */
struct target_summary {
    enum role role;
    struct code code;
    uint64_t images, entries, bytes;
    uint64_t by_compression[COMPRESSION_ZSTD + 1];
};

struct binary {
    const char *type; /* such as "shared library" */
    uint64_t by_role[ROLE_STUB + 1];
    GPtrArray *groups;           /* in the order found */
    GPtrArray *target_summaries; /* sorted */
    uint64_t unread_entries, unread_members;
};

/* NULL, with an error to be freed, for a file that is unreadable, damaged or foreign. */
struct binary *binary_create(const char *path, char **error);
/* The same for bytes in memory. A thin archive's members are sought beside `path`. */
struct binary *binary_create_from(const char *path, const void *data, size_t size, char **error);
void binary_destroy(struct binary *binary);

/* Stubs are left out. */
uint64_t binary_images(const struct binary *binary);

#endif
