$(LIB)/libcutrace-daemon.so: $(call objects,$(wildcard cli/shim/*.c) cli/flow_files.c)
