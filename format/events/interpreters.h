/* What stacks need from the interpreter that runs the program; see format/events.h. */
#ifndef CUTRACE_FORMAT_EVENTS_INTERPRETERS_H
#define CUTRACE_FORMAT_EVENTS_INTERPRETERS_H

/* clang-format off */

/* An interpreter whose frames cannot be read, such as "Python" and "3.9". `version` may be empty. */
#define FIELDS_unknown_interpreter(F) F(STR, name) F(STR, version)
/*
 * A function at a return address in code that Julia compiled in memory. Those that were inlined
 * come first, and `depth` counts them from 0.
 */
#define FIELDS_jit_frame(F) F(HEX, address) F(U32, depth) F(STR, function) F(STR, file) F(U32, line)

#define INTERPRETER_EVENTS(E) E(unknown_interpreter) E(jit_frame)

/* clang-format on */

#endif
