/* The events that place a process in a job of several. */
#ifndef CUTRACE_FORMAT_EVENTS_JOBS_H
#define CUTRACE_FORMAT_EVENTS_JOBS_H

#define JOB_EVENTS(E)

#endif
