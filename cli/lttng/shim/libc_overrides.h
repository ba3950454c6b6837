/* What the launcher and the library that it preloads into the daemons agree on. */
#ifndef CUTRACE_CLI_LTTNG_SHIM_LIBC_OVERRIDES_H
#define CUTRACE_CLI_LTTNG_SHIM_LIBC_OVERRIDES_H

/* How many CPUs the daemons are told of, and so how many buffers each channel gets. */
#define SHIM_CPUS_VARIABLE "CUTRACE_DAEMON_CPUS"

#define POSSIBLE_CPUS_FILE "/sys/devices/system/cpu/possible"

#endif
