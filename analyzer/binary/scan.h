/* What the readers of each container share while they fill in a binary. */
#ifndef CUTRACE_ANALYZER_BINARY_SCAN_H
#define CUTRACE_ANALYZER_BINARY_SCAN_H

#include "analyzer/binary/binary.h"

struct scan {
    struct binary *binary;
    const char *path;
    const char *member; /* of an archive, while one is being read */
    const char *type;   /* of what was read last */
    unsigned archive_depth;
    char *error;

    GArray *entries;          /* of the image being read */
    struct image_codes codes; /* and its targets */
    GHashTable *groups, *target_summaries;
};

/* A whole file, or a member of an archive. */
struct bytes {
    struct image_source source; /* first, so that its reader finds the rest */
    const uint8_t *data;
    uint64_t size;
};

/* Each reader returns false with `error` set for damage, and without for another kind of file. */
bool scan_any(struct scan *scan, const void *data, uint64_t size);
bool scan_archive(struct scan *scan, const struct bytes *bytes);
bool scan_elf(struct scan *scan, const struct bytes *bytes);
bool scan_ptx(struct scan *scan, const struct bytes *bytes);

/* Fat binaries end to end, with zeros between them. */
struct fatbins {
    uint64_t start, end;
    enum role role;
    GHashTable *roles; /* by offset, for those with another role; may be NULL */
};
bool scan_fatbins(struct scan *scan, const struct bytes *bytes, const struct fatbins *fatbins);

/* Finds fat binaries among other data. What does not parse as one is taken for other data. */
void scan_embedded(struct scan *scan, const struct bytes *bytes, uint64_t start, uint64_t end);

/* Both return false, and keep the first error. */
G_GNUC_PRINTF(2, 3) bool scan_fail(struct scan *scan, const char *format, ...);
bool scan_damaged(struct scan *scan, uint64_t offset, const char *why);

GMappedFile *scan_map(struct scan *scan, const char *path);

/* The walk gathers one image's entries, and summary_image then counts them. */
void summary_init(struct scan *scan);
void summary_deinit(struct scan *scan);
struct image_walk summary_walk(struct scan *scan, const struct bytes *bytes);
void summary_image(struct scan *scan, enum role role, uint64_t offset);

#endif
