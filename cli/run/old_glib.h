/* A GLib in the user's LD_PRELOAD takes the place of ours, and may lack functions that we call. */
#ifndef CUTRACE_CLI_RUN_OLD_GLIB_H
#define CUTRACE_CLI_RUN_OLD_GLIB_H

/* Starts this program again without LD_PRELOAD in that case. The variable is back on return. */
void old_glib_escape(char **argv);

#endif
