/* NCCL's communicators and errors. Its calls are in the page: see format/page_collectives.h. */
#ifndef CUTRACE_FORMAT_EVENTS_COLLECTIVES_H
#define CUTRACE_FORMAT_EVENTS_COLLECTIVES_H

/* clang-format off */

/*
 * Written as the call that makes it begins, and again once it is `ready`. All its ranks have the
 * same `key`. Until then, one that comes from a `parent` has a `size` of 0. `device` may be -1.
 */
#define FIELDS_communicator(F) F(U32, id) F(HEX, key) F(I32, rank) F(I32, size) F(I32, device) \
    F(U32, parent) F(U32, ready) F(U32, stack)
/* Written as the call begins. Here and below, `function` is an enum nccl_function. */
#define FIELDS_communicator_end(F) F(U32, id) F(U32, function) F(U32, stack)
/*
 * A struct nccl_work that was unfinished when the process aborted a communicator, which makes
 * NCCL's kernels return, or when its call failed. `stream` is 0 if it had not been queued.
 */
#define FIELDS_nccl_given_up(F) F(U32, communicator) F(U32, function) F(I32, peer) \
    F(U64, sequence) F(U32, calls) F(U64, began) F(U32, stream) F(U64, index) F(U32, stack)
/* A collective with a count of 0, which NCCL skips. `sequence` is the number that it would have. */
#define FIELDS_nccl_empty_call(F) F(U32, communicator) F(U32, function) F(U64, sequence) \
    F(U32, stack)
/* A failing call, or an error that ncclCommGetAsyncError told of. The texts are NCCL's own. */
#define FIELDS_nccl_error(F) F(U32, communicator) F(STR, call) F(I32, code) F(STR, meaning) \
    F(STR, text) F(U32, stack)

#define COLLECTIVE_EVENTS(E) E(communicator) E(communicator_end) E(nccl_given_up) \
    E(nccl_empty_call) E(nccl_error)

/* clang-format on */

#endif
