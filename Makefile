# The commands that people type. CMake does the building.

BUILD ?= build
PREFIX ?= /usr/local
OPTIONS ?=
TESTS ?= tests
TARGET ?= aarch64
CROSS ?= build/$(TARGET)
MPICC ?= $(abspath $(BUILD))/bin/mpicc
MPIEXEC ?= $(abspath $(BUILD))/bin/mpiexec

PACKAGES_build = gcc gfortran libc6-dev cmake ninja-build pkgconf python3 libevent-dev libfabric-dev libgcrypt20 \
    libhwloc-dev libsodium-dev
PACKAGES_package = $(PACKAGES_build) dpkg-dev file
PACKAGES_test = $(PACKAGES_build) bash-completion bubblewrap dpkg-dev environment-modules file g++ gdb hostname \
    iproute2 libcmocka-dev libfftw3-dev libfftw3-mpi-dev libjemalloc2 libmpich-dev libopenmpi-dev \
    libpmi2-0-dev man-db mpich munge nftables openmpi-bin openssh-client openssh-server procps python3-mpi4py slurm-wlm spin valgrind
PACKAGES_guest = $(PACKAGES_test) busybox-static ibverbs-providers kmod libsystemd0 libtirpc3 libwrap0 netbase qemu-system-x86
PACKAGES_soak = $(PACKAGES_guest) chromium clang flang-22 git lammps libcap2-bin lintian
PACKAGES_picture = $(PACKAGES_build) chromium fonts-dejavu-core pngquant
PACKAGES_fuzz = $(PACKAGES_build) clang g++ libclang-rt-dev
PACKAGES_aarch64 = $(PACKAGES_build) gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
PACKAGES_armhf = $(PACKAGES_build) gcc-arm-linux-gnueabihf libc6-dev-armhf-cross qemu-user
PACKAGES_coverage = gcovr
PACKAGES_ci = $(PACKAGES_test) autoconf clang-format clang-tidy flake8 git meson mypy shellcheck

# One test more than there are CPUs, since many mostly wait.
CTEST = ctest --test-dir $(BUILD) --parallel $(shell nproc | xargs expr 1 +) --output-on-failure --no-tests=error

.PHONY: all configure demo tests test guest-test soak fuzz coverage cross cross-test lint manual picture install package bench clean
.NOTPARALLEL:

all: configure
	cmake --build $(BUILD)

configure:
	cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING $(OPTIONS)

demo: packages-build all
	$(MPICC) -O2 examples/heat.c -o $(BUILD)/heat
	$(MPIEXEC) -n 4 $(BUILD)/heat

# All build trees share it.
build/criu: tests/checkpoint/unpack-criu
	tests/checkpoint/unpack-criu $@

# The tests that need it are skipped elsewhere: need_criu in tests/checkpoint/criu.bash has the same conditions.
ifeq ($(shell id -u) $(shell uname -m),0 x86_64)
CRIU = $(if $(wildcard /usr/share/keyrings/debian-archive-keyring.gpg),build/criu)
endif

tests: packages-test all $(CRIU)
	cmake --build $(BUILD) --target $(TESTS)

test: tests
	$(CTEST) --label-exclude soak $(if $(ONLY),--tests-regex '$(ONLY)') $(if $(LABEL),--label-regex '$(LABEL)')

$(BUILD)/guest: tests/guest/unpack tests/guest/init | packages-guest
	tests/guest/unpack $@

guest-test: packages-guest all $(BUILD)/guest
	cmake --build $(BUILD) --target guest-tests
	tests/guest/run $(BUILD)

soak: packages-soak tests $(BUILD)/guest
	tests/soak/run $(BUILD)

fuzz: packages-fuzz
	$(MAKE) configure BUILD=$(BUILD)/fuzz OPTIONS='-DCMAKE_C_COMPILER=clang -DTUTTI_ABIS=standard -DTUTTI_FORTRAN=OFF \
	    -DTUTTI_SANITIZE=address,undefined,fuzzer-no-link'
	cmake --build $(BUILD)/fuzz --target fuzz
	tests/fuzz/run $(BUILD)/fuzz $(ONLY)

# Tests of sizes, limits and instructions may fail in this build, which takes nothing from the lines that they have run.
# Where threads have raced to count a branch, gcov may print a negative number, which gcovr cannot parse.
coverage: override BUILD := $(BUILD)/coverage
coverage: packages-coverage
	$(MAKE) tests BUILD=$(BUILD) OPTIONS='-DCMAKE_PROJECT_INCLUDE=$(CURDIR)/cmake/coverage.cmake $(OPTIONS)'
	find $(BUILD) -name '*.gcda' -delete
	-GCOV_ERROR_FILE=/dev/null $(CTEST) --label-exclude soak
	gcovr --filter src/ --gcov-ignore-parse-errors --fail-under-line 90 --print-summary --html-details $(BUILD)/lines.html $(BUILD)

$(CROSS)/sysroot:
	cmake/make-sysroot $(TARGET:aarch64=arm64) $@

cross: packages-$(TARGET) $(CROSS)/sysroot
	$(MAKE) all BUILD=$(CROSS) OPTIONS='-DCMAKE_TOOLCHAIN_FILE=$(CURDIR)/cmake/$(TARGET).cmake \
	    -DCMAKE_SYSROOT=$(abspath $(CROSS))/sysroot -DTUTTI_ABIS=standard $(OPTIONS)'

cross-test: override BUILD = $(CROSS)
cross-test: cross
	cmake --build $(CROSS) --target $(TESTS)
	$(CTEST) --label-exclude 'large|soak' --tests-regex '$(or $(ONLY),^(mpi|unit)/|^tree/(static|sizes|vectors))' \
	    $(if $(LABEL),--label-regex '$(LABEL)')

lint: packages-ci all
	.ci/lint $(BUILD)

manual: configure
	cmake --build $(BUILD) --target mpiexec
	$(BUILD)/bin/mpiexec --list-options-in-markdown >$(BUILD)/options.md
	sed -i -e '/^### For one program$$/,/^## /{/^### For one program$$/r $(BUILD)/options.md' -e '/^## /!d;s/^/\n/}' docs/mpiexec.md

picture: packages-picture configure
	cmake --build $(BUILD) --target mpiexec program_paged
	cd $(BUILD)/tests/programs && $(MPIEXEC) --report=paged.html -n 16 ./paged stencil
	tests/launcher/browser --hide-scrollbars --window-size=1200,1335 --screenshot=$(BUILD)/report.png $(BUILD)/tests/programs/paged.html
	pngquant --force --strip --nofs --output docs/report.png 64 $(BUILD)/report.png

install: packages-build all
	cmake --install $(BUILD) --prefix '$(PREFIX)'

package: packages-package all
	cd $(BUILD) && cpack

bench: $(if $(filter file,$(origin MPICC)),packages-build all)
	bench/compare.py --mpi this '$(MPICC)' '$(MPIEXEC)' $(SUITES)

clean:
	rm -rf $(BUILD)

packages-%:
	@.ci/install-packages $(PACKAGES_$*)
