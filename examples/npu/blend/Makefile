# The steps of mlir-aie's examples. Run it with `xsched npu make run`.

devicename ?= npu
target = $(if $(filter npu2,$(devicename)),aie2p,aie2)-none-unknown-elf

.PHONY: run clean

run: build/host build/final.xclbin
	build/host build/final.xclbin build/insts.bin

build/aie.mlir: design.py | build
	python3 $< $(devicename) > $@

build/blend.o: blend.cc | build
	$(PEANO_INSTALL_DIR)/bin/clang++ -O2 -std=c++20 --target=$(target) -c $< -o $@

build/final.xclbin: build/aie.mlir build/blend.o
	cd build && aiecc --aie-generate-xclbin --xclbin-name=final.xclbin \
		--aie-generate-npu-insts --npu-insts-name=insts.bin aie.mlir

build/host: host.cpp | build
	$(CXX) $< -lxrt_coreutil -o $@

build:
	mkdir build

clean:
	rm -rf build
