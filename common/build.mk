COMMON_OBJECTS := $(call objects,$(call sources,common))
