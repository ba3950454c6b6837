# One non-recursive build. Each folder lists its own targets in a build.mk.
BUILD ?= build
VERSION := 0.3.0
BIN := $(BUILD)/bin
LIB := $(BUILD)/lib/cutrace
OBJ := $(BUILD)/obj
GEN := $(BUILD)/gen
DEPS := $(BUILD)/deps

# cutrace builds with any CUDA 12 headers, but the fake driver imitates one for CUDA 13.
PRODUCT_GOALS := all install bundle wheel tree deb
HEADERS := $(if $(filter-out $(PRODUCT_GOALS),$(MAKECMDGOALS)),cuda,cuda-12-or-later)
export LAST_CUDA_INCLUDE := $(file <$(GEN)/cuda-include)
NEEDS := build $(if $(CUDA_INCLUDE),,$(HEADERS))
ifndef CUDA_INCLUDE
CUDA_INCLUDE := $(or $(shell LAST_CUDA_INCLUDE='$(LAST_CUDA_INCLUDE)' \
                             scripts/install-deps --check $(DEPS) $(HEADERS) 2>/dev/null), \
                     /usr/local/cuda/include)
endif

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

# Begins a recipe that makes a file, and names the file. V=1 shows the commands instead.
QUIET := $(or $(V),$(findstring s,$(firstword -$(MAKEFLAGS))))
BEGIN = mkdir -p $(@D)$(if $(QUIET),,; echo '  $(patsubst $(BUILD)/%,%,$@)')
$(V).SILENT:

# The goals that install do so first, and then start afresh, as the rules ask pkg-config.
AGAIN = $(MAKE) --no-print-directory

.DELETE_ON_ERROR:
.PHONY: all bench-merge clean demo deps lint run-demo FORCE
all:

include $(wildcard $(addsuffix /build.mk,format common preload cupti_tracer analyzer cli \
                                        packaging kernels tests))

# This file has the version and the flags.
$(OBJ)/%.o: %.c Makefile | $(GENERATED)
	@$(BEGIN)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

.PHONY: bench-verdict
bench-verdict: all fake
	BUILD=$(BUILD) scripts/bench-verdict

bench-merge: all fake
	BUILD=$(BUILD) scripts/bench-merge

deps:
	scripts/install-deps $(DEPS) $(NEEDS) math test lint >/dev/null

demo:
	scripts/install-deps $(DEPS) $(NEEDS) >/dev/null
	+$(AGAIN) run-demo

run-demo: all fake
	scripts/demo "$(BUILD)"

# `make lint FILES=cli` checks only that folder.
lint: $(GENERATED)
	scripts/install-deps --check $(DEPS) test lint
	scripts/lint $(DEPS) '$(subst ',,$(ALL_CPPFLAGS)) -std=gnu11' $(FILES)

clean:
	rm -rf $(BUILD)

-include $(shell find $(OBJ) -name '*.d' 2>/dev/null)
