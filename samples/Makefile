# `make -C samples NAME` builds weavec-rewrite, then compiles, guards and runs the sample NAME.

ROOT := $(abspath ..)
TARGET := $(or $(filter /%,$(CARGO_TARGET_DIR)),$(ROOT)/$(or $(CARGO_TARGET_DIR),target))
OUT := $(TARGET)/samples
SAMPLES := $(basename $(wildcard *.c *.cpp))
FLAGS := -O2 -g -Wall -Wextra -Werror
# The shell's status for a process that aborted, as a guarded one does after its report.
ABORTED := 134

MAKEFLAGS += --no-builtin-rules --no-print-directory
.PHONY: list tool $(SAMPLES)

list:
	@echo "Choose a sample: $(SAMPLES)"

$(SAMPLES): %: $(OUT)/% tool
	$(TARGET)/release/weavec-rewrite $< -o $<.guarded
	ulimit -c 0; $<.guarded; test $$? -eq $(ABORTED)

tool:
	cd $(ROOT) && cargo build --release --workspace --bin=weavec-rewrite

$(OUT)/%: %.c | $(OUT)
	$(CC) $(FLAGS) $< -o $@

$(OUT)/%: %.cpp | $(OUT)
	$(CXX) -std=c++17 $(FLAGS) $< -o $@

$(OUT):
	mkdir -p $@
