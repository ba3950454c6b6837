# The bundle and the wheel. Both are packed from one tree: an installed copy with its libraries.
TREE := $(BUILD)/bundle/cutrace

# yes: for glibc 2.28, with the compiler and the libraries in TOOLS. no: with this machine's own.
TOOLS := $(abspath $(DEPS)/portable)
ifndef PORTABLE
WHY_NOT_PORTABLE := $(shell scripts/install-portable --possible $(TOOLS) 2>&1)
PORTABLE := $(if $(WHY_NOT_PORTABLE),no,yes)
endif

BUNDLE := $(BUILD)/cutrace-$(VERSION)-$(CPU).tar.xz
WHEEL_SYSTEM := $(if $(filter yes,$(PORTABLE)),manylinux_2_28,linux)
WHEEL := $(BUILD)/cutrace-$(VERSION)-py3-none-$(WHEEL_SYSTEM)_$(CPU).whl

.PHONY: bundle tree wheel wheel-name
bundle: $(BUNDLE)
wheel: $(WHEEL)
tree: $(TREE).$(WHEEL_SYSTEM)
wheel-name:
	@echo $(WHEEL)

$(BUNDLE): $(TREE).$(WHEEL_SYSTEM)
	@$(BEGIN)
	tar -C $(dir $(TREE)) --owner=0 --group=0 -I 'xz -0 -T0' -cf $@ cutrace

$(WHEEL): $(TREE).$(WHEEL_SYSTEM) packaging/make_wheel.py packaging/METADATA
	@$(BEGIN)
	rm -f $(BUILD)/cutrace-*.whl
	python3 packaging/make_wheel.py $(TREE) $@

ifeq ($(PORTABLE),yes)
TOOL_PREFIX := $(TOOLS)/compiler/bin/$(CPU)-conda-linux-gnu-
PORTABLE_MAKE = PATH="$(TOOLS)/compiler/bin:$$PATH" \
    PKG_CONFIG_PATH= PKG_CONFIG_LIBDIR=$(TOOLS)/usr/lib/pkgconfig \
    $(AGAIN) PORTABLE=inner TREE=$(TREE) WHEEL_SYSTEM=$(WHEEL_SYSTEM) \
    BUILD=$(BUILD)/portable DEPS=$(DEPS) BUILDS_CUTRACE= \
    CC=$(TOOL_PREFIX)gcc STRIP=$(TOOL_PREFIX)strip \
    CUDA_INCLUDE=$(TOOLS)/cuda-include MATH_INCLUDE=$(TOOLS)/cuda/include \
    CPPFLAGS='-isystem $(TOOLS)/usr/include' \
    LDFLAGS='-L$(TOOLS)/usr/lib -Wl,--build-id,-z,relro,-rpath-link,$(TOOLS)/usr/lib'

# Other tools mean a new build, as make does not follow the libraries' headers.
$(TREE).$(WHEEL_SYSTEM): FORCE
	scripts/install-portable $(TOOLS) || \
	    { echo "With PORTABLE=no, make packs this machine's own packages instead." >&2; exit 1; }
	cmp -s $(TOOLS)/ready $(BUILD)/portable/tools || rm -rf $(BUILD)/portable
	install -D -m 644 $(TOOLS)/ready $(BUILD)/portable/tools
	+$(PORTABLE_MAKE) tree
else
# The second make above, or the only one. The stamp's name says which kind of tree is there.
INNER := $(filter inner,$(PORTABLE))
$(TREE).$(WHEEL_SYSTEM): scripts/bundle $(SHIPPED)
	$(if $(WHY_NOT_PORTABLE),echo "note: this build will need this machine's glibc or a later one;" \
	    '$(WHY_NOT_PORTABLE)' >&2)
	rm -rf $(dir $(TREE))
	scripts/install-files $(BUILD) $(TREE) $(INSTALLED_FILES)
	scripts/bundle $(TREE) $(if $(INNER),$(TOOLS))
	touch $@
endif
