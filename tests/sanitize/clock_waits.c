/* GCC 12's ThreadSanitizer does not see these two waits, and would report all that they order. */
#include <pthread.h>
#include <time.h>

enum { SECOND = 1000000000 };

__typeof__(pthread_mutex_clocklock) lock_visibly __asm__("__wrap_pthread_mutex_clocklock");
__typeof__(pthread_clockjoin_np) join_visibly __asm__("__wrap_pthread_clockjoin_np");

static long long nanoseconds(const struct timespec *time)
{
    return (long long)time->tv_sec * SECOND + time->tv_nsec;
}

static struct timespec time_of_day(clockid_t clock, const struct timespec *deadline)
{
    struct timespec now, day;
    clock_gettime(clock, &now);
    clock_gettime(CLOCK_REALTIME, &day);
    long long until = nanoseconds(&day) + (nanoseconds(deadline) - nanoseconds(&now));
    return (struct timespec){until / SECOND, until % SECOND};
}

int lock_visibly(pthread_mutex_t *lock, clockid_t clock, const struct timespec *deadline)
{
    struct timespec until = time_of_day(clock, deadline);
    return pthread_mutex_timedlock(lock, &until);
}

int join_visibly(pthread_t thread, void **result, clockid_t clock, const struct timespec *deadline)
{
    struct timespec until = time_of_day(clock, deadline);
    return pthread_timedjoin_np(thread, result, &until);
}
