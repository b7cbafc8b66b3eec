# For rattler-build. The tree goes to opt/tutti, since MPICH and Open MPI own bin/mpiexec and lib/libmpi.so.
package:
  name: tutti
  version: 0.1.0

source:
  path: ../..

build:
  script:
    - pkg-config --print-errors --exists hwloc libfabric # or the build would go on without them
    # The environment's lib/ may have another MPI, so it must come last in each run path. rattler-build puts it there.
    - export LDFLAGS="${LDFLAGS//-Wl,-rpath,$PREFIX\/lib/}"
    - cmake -S . -B build -G Ninja $CMAKE_ARGS -DCMAKE_INSTALL_PREFIX="$PREFIX/opt/tutti"
      -Dsodium="$PREFIX/lib/libsodium.so"
    - cmake --build build
    - cmake --install build --strip
    - rm "$PREFIX/opt/tutti/lib/libmpi.a" # it would need a static libsodium
    - install -Dm644 packaging/conda/activate.sh "$PREFIX/etc/conda/activate.d/tutti.sh"
    - install -Dm644 packaging/conda/deactivate.sh "$PREFIX/etc/conda/deactivate.d/tutti.sh"

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("fortran") }}
    - ${{ stdlib("c") }}
    - cmake
    - ninja
    - pkg-config
    - python
  host:
    - libevent
    - libfabric 1.15.* # for its headers; any later version is loaded
    - libhwloc
    - libsodium
    - libxml2-devel # hwloc.pc names it
    - zlib # and that names this
  run:
    - libfabric1
    - libgcrypt-lib # the faster cipher, which is loaded on demand
  ignore_run_exports:
    from_package: [libfabric, libxml2-devel, zlib]

tests:
  - script:
      - mpiexec --version | grep Tutti
      - mpiexec -n 1 --bind-to core true
      - tutti doctor

about:
  summary: MPI library and launcher
