/* Each gives the driver's result. */
#ifndef CUTRACE_TESTS_PROGRAMS_SUITES_GPU_H
#define CUTRACE_TESTS_PROGRAMS_SUITES_GPU_H

#ifdef __cplusplus
extern "C" {
#endif

int suite_launch(void);
int suite_sync(void);
int suite_work(void); /* both */
int suite_ask(void);  /* a getter */

/* These pass, since they do not wait. */
int suite_fault(void);
int suite_assert(void);
int suite_fault_in_thread(void);

int suite_refused_launch(void);
int suite_exhaust_memory(void);

#ifdef __cplusplus
}
#endif

#endif
