ANALYZER_PACKAGES := babeltrace2 glib-2.0 jansson libdw libelf liblz4 libzstd zlib
ANALYZER_OBJECTS := $(call objects,$(call sources,analyzer)) $(COMMON_OBJECTS)
ANALYZER_LIBS := $(shell pkg-config --libs $(ANALYZER_PACKAGES) 2>/dev/null) -liberty -lm

BABELTRACE_LIBDIR := $(shell pkg-config --variable=libdir babeltrace2 2>/dev/null)
ALL_CPPFLAGS += -DSYSTEM_PLUGINS='"$(BABELTRACE_LIBDIR)/babeltrace2/plugins"'

$(OBJ)/analyzer/output/html/html.o: analyzer/output/html/html.css
