# One non-recursive build. Each folder lists its own targets in a build.mk.
BUILD ?= build
VERSION := 0.2.0
BIN := $(BUILD)/bin
LIB := $(BUILD)/lib/cutrace
OBJ := $(BUILD)/obj
GEN := $(BUILD)/gen
DEPS := $(BUILD)/deps

# What the goals need is installed while this file is read, as the rules below ask pkg-config.
# With CUTRACE naming another copy, such as a bundle's, the GPU goals build none of ours.
GOALS := $(filter-out clean uninstall kernels $(if $(CUTRACE),gpu-test bench), \
                      $(or $(MAKECMDGOALS),all))
# cutrace builds with any CUDA 12 headers, but the fake driver imitates one for CUDA 13.
HEADERS := $(if $(filter-out all install bundle deb bench-merge,$(GOALS)),cuda,cuda-12-or-later)
NEEDS := $(if $(GOALS),build $(if $(CUDA_INCLUDE),,$(HEADERS))) \
         $(if $(filter test lint sanitize fuzz,$(GOALS)),test) $(filter lint deb,$(GOALS))
ifneq ($(strip $(NEEDS)),)
FOUND_CUDA_INCLUDE := $(shell LAST_CUDA_INCLUDE='$(file <$(GEN)/cuda-include)' \
                              scripts/install-deps $(DEPS) $(NEEDS))
ifneq ($(.SHELLSTATUS),0)
$(error something that the build needs is missing; see above)
endif
endif
CUDA_INCLUDE ?= $(or $(FOUND_CUDA_INCLUDE),/usr/local/cuda/include)

GLIB_CPPFLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --cflags glib-2.0 2>/dev/null))

CFLAGS ?= -O2 -g
# A newer compiler's warnings must not stop a user's build, so only CI makes them errors.
WARNINGS := -Wall -Wextra $(if $(CI),-Werror)
ALL_CPPFLAGS = -D_GNU_SOURCE -DCUTRACE_VERSION='"$(VERSION)"' -I. -I$(GEN) \
               -isystem $(CUDA_INCLUDE) $(GLIB_CPPFLAGS) $(CPPFLAGS)
ALL_CFLAGS = -std=gnu11 -fPIC -fvisibility=hidden $(WARNINGS) $(CFLAGS)

objects = $(patsubst %.c,$(OBJ)/%.o,$(1))
# The C files in those folders, at any depth.
sources = $(sort $(shell find $(1) -name '*.c'))

.DELETE_ON_ERROR:
.PHONY: all bench-merge clean demo lint FORCE
all:

include $(wildcard $(addsuffix /build.mk,format common preload cupti_tracer analyzer cli \
                                        packaging kernels tests))

# This file has the version and the flags.
$(OBJ)/%.o: %.c Makefile | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

.PHONY: bench-verdict
bench-verdict: all fake
	BUILD=$(BUILD) scripts/bench-verdict

bench-merge: all
	BUILD=$(BUILD) scripts/bench-merge

demo: all fake
	scripts/demo "$(BUILD)"

# `make lint FILES=cli` checks only that folder.
lint: $(GENERATED)
	@scripts/lint $(DEPS) '$(subst ',,$(ALL_CPPFLAGS)) -std=gnu11' $(FILES)

clean:
	rm -rf $(BUILD)

-include $(shell find $(OBJ) -name '*.d' 2>/dev/null)
