/* The user who runs cutrace. A container's may have no account, of which GLib prints warnings. */
#ifndef CUTRACE_COMMON_USER_H
#define CUTRACE_COMMON_USER_H

const char *user_name(void); /* empty if there is none */
const char *user_home(void); /* "/" if there is none */

#endif
