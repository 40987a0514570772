# Adds Weir to an official PHP image, Debian or Alpine. From the repository's root:
#   docker build -f packaging/Dockerfile --build-arg PHP_IMAGE=php:8.4-fpm-alpine -t php-weir .
ARG PHP_IMAGE=php:8.4-fpm

FROM ${PHP_IMAGE} AS build
WORKDIR /weir
COPY . .
RUN scripts/need build && make dist install DESTDIR=/stage

# With `--target archives --output dist`, only the archives.
FROM scratch AS archives
COPY --from=build /weir/dist/ /

FROM ${PHP_IMAGE}
# Rust's libraries need libgcc, which Alpine's images lack.
RUN if command -v apk; then apk add --no-cache libgcc; fi
COPY --from=build /stage/ /
# Mount a volume here for quotas on local:// to outlast the container.
RUN chmod 1733 /var/lib/weir && php --ri weir && weir --help
