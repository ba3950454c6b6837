# Before glibc 2.34 these are libraries of their own.
GLIBC_PARTS := -Wl,--as-needed -ldl -lpthread

COMMON_OBJECTS := $(call objects,$(call sources,common))
