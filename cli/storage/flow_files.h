/* Drops the oldest files of the flow channel. The consumer uses this too, so it needs only libc. */
#ifndef CUTRACE_CLI_STORAGE_FLOW_FILES_H
#define CUTRACE_CLI_STORAGE_FLOW_FILES_H

#include <stdint.h>

/* Bytes of disk in a CTF folder. */
struct ctf_size {
    uint64_t flow, other;
};

struct ctf_size flow_files_measure(const char *ctf);

/*
 * Makes the CTF folder fit `limit` bytes of disk, even once every buffer has written `growth` more.
 * Each buffer's newest file stays.
 */
void flow_files_prune(const char *ctf, uint64_t limit, uint64_t growth);

#endif
