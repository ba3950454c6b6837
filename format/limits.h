/* How the flow channel lies on disk, so that its oldest events can be dropped for --max-size. */
#ifndef CUTRACE_FORMAT_LIMITS_H
#define CUTRACE_FORMAT_LIMITS_H

#define FLOW_PACKET (128 * 1024) /* bytes; a file holds a whole number of packets */

/* A buffer's stream is a row of files, flow_BUFFER_N, where N wraps around at this. */
#define FLOW_FILE_NAMES 256

/*
 * In TRACE_CTF, once files have been dropped: the CLOCK_MONOTONIC time, in decimal nanoseconds, up
 * to which the flow channel lacks events. It is replaced before the files go.
 */
#define FLOW_START_FILE "flow-start"

/* In a growing trace: the pages of processes that have ended. TRACE_PAGES links to them. */
#define TRACE_ENDED "ended"

#endif
