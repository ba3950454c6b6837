# The programs for a real GPU. They need nvcc, so none is part of `all`.
NVCC ?= nvcc
PYTHON ?= python3
CUTRACE ?= $(BIN)/cutrace
KERNELS := $(BUILD)/kernels

# The SM number to build for: that of the first GPU, else 90.
ifndef GPU_ARCH
GPU_ARCH := $(or $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | \
                         sed -n '1s/^\([0-9]*\)\.\([0-9]\)$$/\1\2/p'),90)
endif

# Targets that this GPU cannot run. One that does not exist is empty, and its cases are skipped.
TARGET_older := $(if $(filter 75,$(GPU_ARCH)),,$(if $(filter 8%,$(GPU_ARCH)),sm_75,sm_80))
TARGET_newer := $(if $(filter 12%,$(GPU_ARCH)),,sm_120)
TARGET_specific := $(if $(filter 100,$(GPU_ARCH)),sm_90a,sm_100a)
TARGET_ptx := $(if $(filter 12%,$(GPU_ARCH)),,compute_120)
TARGET_native := sm_$(GPU_ARCH)
MISMATCHES := $(foreach kind,older newer specific ptx,$(if $(TARGET_$(kind)),$(kind)))

gencode = -gencode arch=$(subst sm_,compute_,$(TARGET_$(1))),code=$(TARGET_$(1))
NVCC_FLAGS := -std=c++17 -O2 -g -lineinfo -I. -Xcompiler -Wall,-Wextra,-Werror
NVCC_NATIVE = $(BEGIN); $(NVCC) $(NVCC_FLAGS) $(call gencode,native) $(NVCC_EXTRA) $< -o $@

# A toolkit comes without cuDNN and NCCL, which are then taken from Python's packages.
ifeq ($(wildcard $(CUDA_INCLUDE)/cudnn.h /usr/include/cudnn.h),)
WHEELS := $(if $(filter kernels gpu-% $(KERNELS)/%,$(MAKECMDGOALS)),\
               $(shell $(PYTHON) -c 'import nvidia; print(*nvidia.__path__)' 2>/dev/null))
endif
WHEEL_INCLUDES := $(wildcard $(WHEELS:%=%/*/include))
has_header = $(wildcard $(addsuffix /$(1),$(CUDA_INCLUDE) /usr/include $(WHEEL_INCLUDES)))
HAVE_LIBRARIES := $(and $(call has_header,cudnn.h),$(call has_header,nccl.h))
in_wheel = $(firstword $(wildcard $(WHEELS:%=%/*/lib/lib$(1).so.*)))
link_to = $(WHEEL_INCLUDES:%=-Xcompiler -idirafter,%) -Xcompiler -Wno-deprecated-declarations \
    $(foreach name,$(1),$(if $(call in_wheel,$(name)),\
        -Xlinker $(call in_wheel,$(name)),-l$(name))) \
    $(patsubst %,-Xlinker -rpath=%,$(wildcard $(WHEELS:%=%/*/lib)))
KERNEL_PROGRAMS := $(addprefix $(KERNELS)/,faults exception images healthy waits causes bursts \
                               graphs hang tracer mistakes overruns refusals \
                               $(if $(HAVE_LIBRARIES),libraries math))
HEALTHY_VARIANTS := $(KERNELS)/healthy-shared $(KERNELS)/healthy-per-thread
MISMATCH_PROGRAMS := $(MISMATCHES:%=$(KERNELS)/mismatch-%)
KERNEL_IMAGES := $(MISMATCHES:%=$(KERNELS)/%.fatbin) $(KERNELS)/future.ptx \
                 $(patsubst %,$(KERNELS)/%.cubin,native $(filter-out ptx,$(MISMATCHES)))

$(KERNELS)/mistakes: NVCC_EXTRA := -lcublas
$(KERNELS)/images: NVCC_EXTRA := -lcuda
$(KERNELS)/libraries: NVCC_EXTRA := -cudart shared $(call link_to,cublas cufft cudnn nccl)
$(KERNELS)/math: NVCC_EXTRA := $(call link_to,cublas cublasLt cudnn cufft curand cusolver cusparse)
$(KERNELS)/tracer: NVCC_EXTRA := -ldl
$(KERNELS)/healthy-shared $(KERNELS)/refusals-shared: NVCC_EXTRA := -cudart shared
$(KERNELS)/healthy-per-thread: NVCC_EXTRA := --default-stream per-thread
$(KERNELS)/libplugin.so: NVCC_EXTRA := -shared -Xcompiler -fPIC

# Tells the scoreboard what each image holds. It changes, and all is rebuilt, when the GPU does.
$(KERNELS)/targets: kernel-targets
	@mkdir -p $(@D)
	@printf '%s %s\n' $(foreach kind,native $(MISMATCHES),$(kind) $(TARGET_$(kind))) >$@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

$(KERNEL_PROGRAMS): $(KERNELS)/%: kernels/%.cu kernels/common.cuh $(KERNELS)/targets
	$(NVCC_NATIVE)

$(HEALTHY_VARIANTS): kernels/healthy.cu kernels/common.cuh $(KERNELS)/targets
	$(NVCC_NATIVE)

$(KERNELS)/refusals-shared: kernels/refusals.cu kernels/common.cuh $(KERNELS)/targets
	$(NVCC_NATIVE)

$(KERNELS)/tracer-stripped: $(KERNELS)/tracer
	strip $< -o $@

$(KERNELS)/libplugin.so: kernels/plugin.cu $(KERNELS)/targets
	$(NVCC_NATIVE)

$(KERNELS)/libfloor.so: kernels/floor.c
	@$(BEGIN)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -O2 -shared $< -o $@

$(MISMATCH_PROGRAMS): $(KERNELS)/mismatch-%: kernels/mismatch.cu $(KERNELS)/targets
	$(NVCC) $(NVCC_FLAGS) $(call gencode,$*) $< -o $@

$(KERNELS)/%.cubin: kernels/mismatch.cu $(KERNELS)/targets
	$(NVCC) -cubin $(call gencode,$*) $< -o $@

$(KERNELS)/%.fatbin: kernels/mismatch.cu $(KERNELS)/targets
	$(NVCC) -fatbin $(call gencode,$*) $< -o $@

# PTX as a toolkit newer than the driver would write it.
$(KERNELS)/future.ptx: kernels/mismatch.cu $(KERNELS)/targets
	$(NVCC) -ptx -arch=compute_$(GPU_ARCH) $< -o $@
	sed -i 's/^\.version .*/.version 9.9/' $@

.PHONY: kernels kernel-targets gpu-test bench
kernels: $(KERNEL_PROGRAMS) $(HEALTHY_VARIANTS) $(MISMATCH_PROGRAMS) $(KERNEL_IMAGES) \
         $(addprefix $(KERNELS)/,libplugin.so libfloor.so tracer-stripped refusals-shared)

# With CUTRACE set to another copy, such as a bundle's, cutrace is not built.
CUTRACE_IF_OURS := $(if $(filter $(BIN)/cutrace,$(CUTRACE)),all)

gpu-test: kernels fake $(CUTRACE_IF_OURS)
	$(PYTHON) tests/gpu/scoreboard.py --cutrace $(CUTRACE) --build $(BUILD) $(GPU_TEST_FLAGS)

.PHONY: gpu-overruns
gpu-overruns: $(KERNELS)/overruns $(CUTRACE_IF_OURS)
	$(PYTHON) tests/gpu/random_overruns.py --cutrace $(CUTRACE) --build $(BUILD) $(GPU_TEST_FLAGS)

.PHONY: bench-host
bench-host: fake $(CUTRACE_IF_OURS)
	$(PYTHON) scripts/bench-host --cutrace $(CUTRACE) --build $(BUILD)

.PHONY: bench-tensors
bench-tensors: fake $(CUTRACE_IF_OURS)
	$(PYTHON) scripts/bench-tensors --cutrace $(CUTRACE) --build $(BUILD)

bench: $(KERNELS)/bursts $(KERNELS)/libfloor.so $(CUTRACE_IF_OURS)
	$(PYTHON) scripts/bench --cutrace $(CUTRACE) --build $(BUILD) $(BENCH_FLAGS)
