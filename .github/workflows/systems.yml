# The tests, the doctor and a trained model on real Linux, macOS and Windows machines. Linters,
# sanitizers and fuzzers are left to .ci/run.
name: systems
on: [push, pull_request, workflow_dispatch]
permissions:
  contents: read
defaults:
  run:
    shell: bash

jobs:
  unix:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - name: Build
        id: build
        run: |
          echo y | sh scripts/deps.sh check
          make -j4
      - run: build/weir doctor
      # With CI set, a test would fail for want of ../shared, which is not distributed.
      - name: Tests
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        run: env -u CI make -k -j4 check-plain
      - name: A trained model answers
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        run: make demo PROMPT="Which city is the capital of France?" | grep Paris

  build-for-windows:
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 60
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git make
      - uses: actions/checkout@v5
      - run: make -j4 dist-windows && make -j4 windows-tests
      - uses: actions/upload-artifact@v5
        with:
          name: windows
          path: |
            build/dist/*.zip
            build/windows/*.dll
            build/windows/libraries/bin/*cmocka*.dll
            build/windows/tests/*/test_*.exe

  windows:
    needs: build-for-windows
    runs-on: windows-2025
    timeout-minutes: 60
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          name: windows
          path: build
      - name: Unpack
        id: unpack
        run: unzip -q build/dist/*.zip && mv weir-*-windows-x86_64 unpacked
      - run: unpacked/weir.exe doctor
      - name: The C tests
        if: ${{ !cancelled() && steps.unpack.outcome == 'success' }}
        run: |
          unset CI
          export PATH="$PWD/build/windows:$PWD/build/windows/libraries/bin:$PATH"
          failed=
          for each in build/windows/tests/*/test_*.exe; do "$each" || failed="$failed $each"; done
          [ -z "$failed" ] || { echo "FAILED:$failed" && exit 1; }
      - name: A trained model answers
        if: ${{ !cancelled() && steps.unpack.outcome == 'success' }}
        run: |
          unpacked/weir.exe pull granite
          unpacked/weir.exe run granite "Which city is the capital of France?" --temp 0 | grep Paris
