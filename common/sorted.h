/* Binary search, for a place rather than for an equal element. */
#ifndef CUTRACE_COMMON_SORTED_H
#define CUTRACE_COMMON_SORTED_H

/* How many of `count` elements meet `condition`, which speaks of `index`. Those must come first. */
#define COUNT_LEADING(count, index, condition)                                                     \
    ({                                                                                             \
        unsigned low_ = 0, high_ = (count);                                                        \
        while (low_ < high_) {                                                                     \
            unsigned index = low_ + (high_ - low_) / 2;                                            \
            if (condition)                                                                         \
                low_ = (index) + 1;                                                                \
            else                                                                                   \
                high_ = (index);                                                                   \
        }                                                                                          \
        low_;                                                                                      \
    })

#endif
