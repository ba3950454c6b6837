/* The preloaded object's own parts. */
#ifndef CUTRACE_PRELOAD_PRELOAD_H
#define CUTRACE_PRELOAD_PRELOAD_H

#include <dlfcn.h>

#include "preload/recorder_interface.h"

#pragma GCC visibility push(hidden)

extern struct preload preload;
extern __thread struct thread_link this_thread __attribute__((tls_model("initial-exec")));
extern void *const known_wrappers[API_COUNT];

/* The function of libc's that a wrapper passes calls on to. If the user's LD_PRELOAD names libc
 * ahead of this object, there is no next one, and only this object calls the wrapper. */
static inline void *next_function(const char *name)
{
    void *next = dlsym(RTLD_NEXT, name);
    return next ? next : dlsym(RTLD_DEFAULT, name);
}

/* settings.c. False outside a run. */
bool settings_read(void);

/* notify/process_event.c. Only the first of a process is kept: it is the cause of any others. */
void report_gap(const char *what, const char *detail);

struct wrapped {
    void *function; /* NULL if the address is no wrapper's */
    const char *name;
};

/* driver/dladdr.c */
void dladdr_prepare(void);
int unwrapping_dladdr(const void *address, Dl_info *info);
int unwrapping_dladdr1(const void *address, Dl_info *info, void **extra, int flags);

/* driver/patch_driver.c */
struct wrapped driver_wrapped_by(const void *address);
bool driver_unhooked(void);
void *wrapper_for(const char *name, void *function);

/* driver/quiet_log.c: keeps the recorder's own calls out of CUDA_LOG_FILE. */
struct object;
void driver_log_keep_quiet(const struct object *driver);

/* driver/unknown_wrappers.c. Returns the entry, or ENTRY_COUNT if there is no room. */
unsigned unknown_entry_add(const char *name);
void *unknown_wrapper(unsigned entry);

/* recorder_loader.c. NULL if the recorder cannot be had, or has not been needed yet. */
const struct recorder *recorder_load(void);
const struct recorder *recorder_loaded(void);
void recorder_load_ahead(void); /* with the loader's lock held; records nothing yet */
void recorder_stop(void);
void main_thread_watch_exit(void);
void *recorder_export(const char *name); /* loads it too */
void recorder_loading(void);             /* to be called ahead of any library's constructors */

/* spare_stack.c. See `struct preload`. */
bool stack_has_room(void);
void with_stack(void (*function)(void *data), void *data);

/* driver/forward.c */
void busy_begin(void);
void busy_end(void);
void call_begin(struct call *call);
int call_end(struct call *call, int result);
void launch_call_begin(struct call *call);
int launch_call_end(struct call *call, int result);
int getter_end(struct call *call, int result);

#pragma GCC visibility pop

#endif
