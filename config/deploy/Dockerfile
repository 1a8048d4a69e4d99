# An image with `tapproof-agent`, `tapproof` and adb. From the repository's root:
#
#   docker build -f config/deploy/Dockerfile -t tapproof-agent .
#   docker run -e TAPPROOF_JOIN_TOKEN -v tapproof:/var/lib/tapproof --restart unless-stopped --stop-timeout 330 \
#     -v /dev/bus/usb:/dev/bus/usb --device-cgroup-rule 'c 189:* rmw' tapproof-agent
#
# A phone gets a new device file each time that it is plugged in or restarts, which `--device` would not pass on.
# The volume holds the agent's key, adb's key and evidence that is not yet delivered. The image holds no key.

FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin tapproof --bin tapproof-agent

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends adb ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --groups plugdev --home-dir /var/lib/tapproof --create-home tapproof
COPY --from=build /source/target/release/tapproof /source/target/release/tapproof-agent /usr/local/bin/
USER 10001
ENV HOME=/var/lib/tapproof TAPPROOF_HOME=/var/lib/tapproof/home
VOLUME /var/lib/tapproof
# tini reaps adb's server, and passes SIGTERM on to the agent, which then drains.
ENTRYPOINT ["tini", "--", "tapproof-agent"]
# Joining again with the same key spends no use of the invite, so a restart needs no other command.
CMD ["join"]
