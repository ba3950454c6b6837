/* The recorder's picture of a process's NCCL calls. */
#ifndef CUTRACE_PRELOAD_RECORDER_COLLECTIVES_COLLECTIVES_H
#define CUTRACE_PRELOAD_RECORDER_COLLECTIVES_COLLECTIVES_H

#include "preload/nccl_recorder_interface.h"
#include "preload/recorder/dispatch.h"

/* Never freed, since a graph or another thread's group may outlast it. */
struct communicator {
    struct event_communicator facts;
    void *handle;
    void **made; /* where NCCL will put the handle, while that is unknown */
    struct communicator *next_unnamed;
    uint64_t made_by; /* the number of the group that made it, once that has returned */
    uint32_t children;
    bool has_failed;
};

struct member_call {
    struct logged_call logged;
    struct communicator *communicator;
    struct communicator *child; /* of a split */
    CUstream stream;
    struct nccl_work *work; /* or NULL, if an earlier call's stands for it */
};

/* Calls that NCCL starts together. A call outside any group is a group of one. */
struct group {
    struct group *next;
    uint64_t number; /* groups are numbered as they return */
    uint32_t count, capacity;
    struct member_call calls[];
};

#pragma GCC visibility push(hidden)

/* Guards the log, the work and every table here. It is never held across a call into a library. */
extern pthread_mutex_t collectives_lock;

/* communicators.c */
struct communicator *communicator_find(void *handle);
/* For the `number`th that the call makes, or NULL if it makes none. */
struct communicator *communicator_create(const struct nccl_call *call, struct communicator *parent,
                                         int number, uint32_t stack);
void communicator_take_handle(struct communicator *communicator);
void communicator_is_ready(struct communicator *communicator, const struct nccl_call *call);
void communicator_forget(struct communicator *communicator);

/* log.c, with the lock */
struct nccl_directory *collectives_directory(void); /* NULL if the page has no room */
void *collectives_chunk(uint32_t *number);          /* takes one if it is 0; likewise */
void log_append(struct logged_call *call);          /* gives it its sequence number */
void log_withdraw(const struct logged_call *call);
uint64_t log_next_sequence(const struct logged_call *call);

/* work.c */
bool group_add(struct group **group, struct member_call call);
void group_begin(struct group *group);
/* Each of these settles the calls on one communicator, or with NULL on all. */
void group_queued(struct group *group, const struct communicator *only, const struct position *at);
void group_failed(struct group *group, const struct communicator *only, bool refused);
void work_give_up(const struct communicator *communicator);

/* absence.c */
void absence_watch(bool wanted);

/* graphs.c */
bool collective_captured(struct member_call call);
/* These take the handle of a graph, or of an executable one. A copy adds to what `to` has. */
void collectives_graph_copied(uint64_t from, uint64_t to);
void collectives_graph_launched(uint64_t handle, struct position position);
void collectives_graph_destroyed(uint64_t handle);

#pragma GCC visibility pop

#endif
