name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Make room for torch and the CUDA compiler
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: make test test-full JOBS=4
        env:
          PIP_NO_CACHE_DIR: "1"
