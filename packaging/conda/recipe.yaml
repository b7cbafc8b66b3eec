# For rattler-build. The tree goes to opt/tutti, since MPICH and Open MPI own bin/mpiexec and lib/libmpi.so.
package:
  name: tutti
  version: 0.1.0

source:
  path: ../..

build:
  script:
    - cmake -S . -B build -G Ninja $CMAKE_ARGS -DCMAKE_INSTALL_PREFIX="$PREFIX/opt/tutti"
    - cmake --build build
    - cmake --install build --strip
    - ln -s ../opt/tutti/bin/tutti "$PREFIX/bin/tutti"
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
    - libfabric
    - libhwloc
    - libsodium

tests:
  - script:
      - mpiexec --version | grep Tutti
      - tutti doctor

about:
  summary: MPI library and launcher
