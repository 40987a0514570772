# Builds and tries a package for each platform, and attaches them to a draft of the tag's release.
name: Release

on:
  push:
    tags: ['v*']
  workflow_dispatch:

permissions:
  contents: read

jobs:
  linux:
    strategy:
      fail-fast: false
      matrix:
        php: ['8.2', '8.3', '8.4', '8.5']
        # The older Debian, as a package needs the glibc that it was built on or a later one.
        image: [cli-bookworm, zts-bookworm, cli-alpine, zts-alpine]
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: docker build -f packaging/Dockerfile --build-arg "PHP_IMAGE=$IMAGE" --target archives --output dist .
        env:
          IMAGE: php:${{ matrix.php }}-${{ matrix.image }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.php }}-${{ matrix.image }}-${{ matrix.runner }}
          path: dist/

  macos:
    strategy:
      fail-fast: false
      matrix:
        php: ['8.2', '8.3', '8.4', '8.5']
        runner: [macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: shivammathur/setup-php@v2
        with:
          php-version: ${{ matrix.php }}
          coverage: none
      - run: make dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.php }}-${{ matrix.runner }}
          path: dist/

  draft:
    if: github.ref_type == 'tag'
    needs: [linux, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
      # Every job wrote the same source archive.
      - run: |
          mkdir dist
          for archive in */*gz; do cp "$archive" dist; done
          cd dist
          sha256sum -- *gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes -- *
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
