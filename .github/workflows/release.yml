# Builds and tries a package for each platform, and attaches them to a draft of the tag's release.
name: Release

on:
  push:
    tags: ['v*']
  workflow_dispatch:

permissions:
  contents: read

jobs:
  tag:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the version, as PIE looks for archives by the tag
        if: github.ref_type == 'tag'
        run: grep -xF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml

  linux:
    strategy:
      fail-fast: false
      matrix:
        php: ['8.2', '8.3', '8.4', '8.5', '8.6']
        # The older Debian, as a package needs the glibc that it was built on or a later one. Its jobs write the .debs.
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
        php: ['8.2', '8.3', '8.4', '8.5', '8.6']
    # Arm only, as Homebrew and so setup-php are dropping Intel.
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v4
      - uses: shivammathur/setup-php@v2
        with:
          php-version: ${{ matrix.php }}
          coverage: none
      - run: make dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.php }}-macos
          path: dist/

  draft:
    # A release can do without macOS's packages.
    if: ${{ !cancelled() && github.ref_type == 'tag' && needs.tag.result == 'success' && needs.linux.result == 'success' }}
    needs: [tag, linux, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: jobs
      # Every job wrote the same source archive and Composer packages.
      - run: |
          mkdir dist
          for package in jobs/*/*; do cp "$package" dist; done
          (cd dist && sha256sum -- *) >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes SHA256SUMS dist/*
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}

      # Composer and PIE read only a repository's root composer.json, so the other packages have a repository each.
      - if: vars.MIRRORS
        uses: actions/checkout@v4
        with:
          path: source
          fetch-depth: 0
          persist-credentials: false
      - if: vars.MIRRORS
        working-directory: source
        run: |
          gh auth setup-git
          mirror() {
            commit=$(git subtree split --prefix "$1")
            git push "$GITHUB_SERVER_URL/$MIRRORS-$2" "$commit:refs/heads/main" "$commit:refs/tags/$GITHUB_REF_NAME"
          }
          mirror php/symfony symfony
          mirror php/psr15 psr15
          mirror packaging/phpize ext
          gh release create "$GITHUB_REF_NAME" --repo "$MIRRORS-ext" --notes '' ../dist/php_weir-*
        env:
          GH_TOKEN: ${{ secrets.MIRRORS_TOKEN }}
          MIRRORS: ${{ vars.MIRRORS }}
