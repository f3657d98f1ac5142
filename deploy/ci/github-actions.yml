# A CUDA build that shares its compiles. The runners have archd-client and a toolkit.
# The secret ARCHD_SETTINGS of the environments "main" and "pulls" holds what these print:
#   archctl token create main --role publish
#   archctl token create pulls --role publish --namespace pr --parent default --quota-bytes 20G
# Let only the main branch use the first.
name: build
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  build:
    runs-on: self-hosted
    environment: ${{ github.event_name == 'push' && 'main' || 'pulls' }}
    env:
      ARCHD_BASE_DIR: ${{ github.workspace }}
    steps:
      - uses: actions/checkout@v7
      - name: Connect to the farm
        env:
          SETTINGS: ${{ secrets.ARCHD_SETTINGS }}
        run: |
          umask 077
          printf '%s\n' "$SETTINGS" >"$RUNNER_TEMP/archd.toml"
          echo "ARCHD_CONFIG=$RUNNER_TEMP/archd.toml" >>"$GITHUB_ENV"
      - name: Build
        run: |
          archctl stats --zero
          cmake -B build -G Ninja -DCMAKE_CUDA_COMPILER_LAUNCHER=archd-nvcc
          cmake --build build
          archctl stats || true
