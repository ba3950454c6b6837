/* Reads and edits the dynamic linking tables of a loaded object. */
#ifndef CUTRACE_PRELOAD_ELF_LOADED_OBJECT_H
#define CUTRACE_PRELOAD_ELF_LOADED_OBJECT_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

struct object {
    const struct dl_phdr_info *info;
    ElfW(Dyn) * dynamic;
    ElfW(Sym) * symbols;
    const char *strings;
    const char *soname; /* empty if it has none */
};

/* False if the object has no symbols. `info` must outlive it. */
bool object_init(struct object *object, const struct dl_phdr_info *info);

bool object_holds(const struct dl_phdr_info *info, uintptr_t address);

size_t object_symbol_count(const struct object *object);
ElfW(Sym) * object_find_definition(const struct object *object, const char *name);
uintptr_t object_address_of(const struct object *object, const char *name); /* or 0 */
bool object_imports(const struct object *object, const char *name);

/* Makes every later lookup of the symbol, by any means, give `target`. */
bool object_redirect_symbol(const struct object *object, ElfW(Sym) * symbol, void *target);

/* Makes the whole symbol table writable, or puts it back, to spare each edit two system calls. */
bool object_unlock_symbols(const struct object *object, bool unlock);

/* Offers each of the object's bound references to `replace`, and stores what it returns. */
bool object_rebind(const struct object *object, void *(*replace)(const char *name, void *bound));

void object_cancel_constructors(const struct object *object);
void object_cancel_destructors(const struct object *object);

/* The loader no longer answers a request for its old soname with it. `soname` must stay valid. */
void object_rename(const struct object *object, const char *soname);

/* Any dlopen discards the thread's pending dlerror, and glibc offers no way to put one back. */
struct pending_dlerror {
    void **slot, *message;
};
/*
 * Before glibc 2.34 there is no slot to find. The text is then put back as a failed search for a
 * symbol whose name is this and the text, which the wrapper of dlerror cuts out again.
 */
#define DLERROR_PUT_BACK "cutrace put back: "
struct pending_dlerror dlerror_set_aside(void);
void dlerror_put_back(struct pending_dlerror pending);

#endif
