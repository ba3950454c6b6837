# What is installed. Each file lies in the build where it will lie below the prefix.
PREFIX ?= /usr/local
SHARE := $(BUILD)/share
DOCUMENTS := README.md CHANGELOG.md $(wildcard docs/*)
LIBRARY_FILES := $(patsubst %,lib/cutrace/libcutrace-%.so,preload recorder cupti daemon) \
                 $(PRELOAD_LINKS) $(PRELOAD_STUB)
PYTHON_FILES := $(wildcard python/cutrace/*.py) python/cutrace/py.typed
DATA_FILES := $(addprefix share/cutrace/,$(PYTHON_FILES)) \
              share/man/man1/cutrace.1 share/bash-completion/completions/cutrace \
              share/cutrace/report.schema.json $(addprefix share/doc/cutrace/,$(DOCUMENTS))
INSTALLED_FILES := bin/cutrace $(LIBRARY_FILES) $(DATA_FILES)
SHIPPED := $(addprefix $(BUILD)/,$(INSTALLED_FILES))
DEB := $(BUILD)/cutrace_$(VERSION)_$(if $(filter x86_64,$(CPU)),amd64,arm64).deb

.PHONY: deb install uninstall
all: $(SHIPPED)
deb: $(DEB)

$(SHARE)/man/man1/cutrace.1: packaging/cutrace.1 Makefile
	@$(BEGIN)
	sed 's/@VERSION@/$(VERSION)/' $< >$@

$(SHARE)/bash-completion/completions/cutrace: packaging/completion.bash
	@install -D -m 644 $< $@

$(SHARE)/cutrace/report.schema.json: docs/report.schema.json
	@install -D -m 644 $< $@

$(SHARE)/cutrace/python/%: python/%
	@install -D -m 644 $< $@

$(SHARE)/doc/cutrace/%: %
	@install -D -m 644 $< $@

# Through the environment, so that any path is safe from the shell.
install uninstall: export ROOT = $(DESTDIR)$(PREFIX)
CHECK_ROOT = $(if $(filter /%,$(firstword $(PREFIX))),,$(error PREFIX must be an absolute path, not '$(PREFIX)'))

install: $(SHIPPED)
	$(CHECK_ROOT)
	@scripts/install-files $(BUILD) "$$ROOT" $(INSTALLED_FILES)
	@echo "Installed $$ROOT/bin/cutrace"

uninstall:
	$(CHECK_ROOT)
	@for file in $(INSTALLED_FILES); do rm -f "$$ROOT/$$file" || exit; done
	@rm -rf "$$ROOT/share/cutrace/python/cutrace/__pycache__"
	@for folder in $(dir $(PRELOAD_LINKS) $(PRELOAD_STUB)) lib/cutrace \
	    share/cutrace/python/cutrace share/cutrace/python \
	    share/cutrace share/doc/cutrace/docs share/doc/cutrace; do \
	    rmdir "$$ROOT/$$folder" 2>/dev/null || true; done

$(DEB): scripts/deb $(SHIPPED)
	scripts/install-deps --check $(DEPS) deb
	@$(BEGIN)
	rm -rf $(BUILD)/deb
	scripts/install-files $(BUILD) $(BUILD)/deb/debian/cutrace/usr $(INSTALLED_FILES)
	scripts/deb $(BUILD)/deb $(VERSION) $@

include packaging/bundle.mk
