# From the root of the checkout: docker build --file infra/Dockerfile --tag porthole .
FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package porthole

FROM node:26-bookworm-slim
RUN apt-get update \
  && apt-get install --yes --no-install-recommends ca-certificates chromium chromium-driver chromium-headless-shell \
    fonts-liberation fonts-noto-cjk fonts-noto-color-emoji tini \
  && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/target/release/porthole /usr/local/bin/porthole
# Lighthouse stays in the image, so that an upgrade replaces it whatever is mounted on the data directory.
RUN porthole setup --data-dir /opt/porthole && npm cache clean --force && install --directory --owner node /data
ENV HOME=/tmp PORTHOLE_LISTEN=0.0.0.0:8931 PORTHOLE_DATA_DIR=/data PORTHOLE_LIGHTHOUSE_DIR=/opt/porthole/lighthouse
# The image's own user, by number, so that Kubernetes can tell it is not root.
USER 1000:1000
EXPOSE 8931
HEALTHCHECK CMD ["node", "--eval", "fetch('http://127.0.0.1:8931/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
# A browser that is killed leaves children for the first process to reap.
ENTRYPOINT ["tini", "--", "porthole"]
CMD ["serve"]
