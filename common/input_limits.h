/* How large and how deep any input may be. docs/trace-format.md lists these for users. */
#ifndef CUTRACE_COMMON_INPUT_LIMITS_H
#define CUTRACE_COMMON_INPUT_LIMITS_H

enum {
    JSON_FILE_MAX = 64 << 20,
    METADATA_FILE_MAX = 4 << 20,
    NUMBER_FILE_MAX = 4096,
    PROCESS_LOG_MAX = 256 << 20,
    CTF_DEPTH_MAX = 10, /* folders below a trace's ctf/ */
    GAPS_MAX = 1000,    /* that one trace lists */

    /* For Babeltrace: bytes, and seconds of CPU time without an event. */
    READER_MEMORY_MAX = 256 << 20,
    READER_SILENCE_MAX = 10,
    EVENT_SIZE_MAX = 16 << 20,
    SALVAGE_MAX = 1 << 20, /* events behind the first damage in a channel */
};

#endif
