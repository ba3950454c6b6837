/* What the launcher, the recorder and the analyzer agree on: variables and file names. */
#ifndef CUTRACE_FORMAT_TRACE_LAYOUT_H
#define CUTRACE_FORMAT_TRACE_LAYOUT_H

#define TRACE_FORMAT_VERSION 3

/* Set by the launcher for the command. Without ENV_PAGES the preload does nothing. */
#define ENV_PAGES "CUTRACE_PAGES" /* folder on tmpfs for the progress pages */
/* The command line's options that the preload needs, as in "mode=deep,marks=off,all-calls". */
#define ENV_OPTIONS "CUTRACE_OPTIONS"

/* These lie in ../lib/cutrace, seen from the command. */
#define PRELOAD_FILE "libcutrace-preload.so"
#define RECORDER_FILE "libcutrace-recorder.so"
#define SHIM_FILE "libcutrace-daemon.so"

/* CPUs share this many buffers of each channel, which costs a program two descriptors apiece. */
#define TRACE_BUFFERS 8

#define STATE_CHANNEL "state"
#define STATE_EVENTS_PATTERN "cutrace_state:*"
#define FLOW_CHANNEL "flow"
#define FLOW_EVENTS_PATTERN "cutrace_flow:*"

/* Inside a trace folder. */
#define TRACE_MANIFEST "manifest.json"
#define TRACE_CTF "ctf" /* holds `metadata` and the stream files, at any depth */
#define TRACE_PAGES "pages"
#define TRACE_DUMPS "dumps" /* PID.core for each process that left a GPU core dump */
#define DUMP_SUFFIX ".core"
#define TRACE_SYMBOLS "symbols.json"
#define TRACE_SOURCES "sources.json"
#define TRACE_DEVICE_CODE "device_code.json" /* only after a kernel fault */
#define TRACE_LIBRARIES "libraries.json"

/* Inside the pages folder, which the launcher copies into the trace. */
#define PAGE_SUFFIX ".page"

#endif
