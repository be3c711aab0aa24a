# Installs a package from dist/ on a base image. docs/containers.md has the bases, and says which have run.
#   docker build -f deploy/container/Dockerfile -t tasuki:jetpack4 dist
# It uses nothing of BuildKit's, which JetPack 4's Docker does not turn on.
ARG BASE=nvcr.io/nvidia/l4t-base:r32.7.1
FROM $BASE

ARG PACKAGE=tasuki_*_arm64.deb
# g++ compiles the TensorRT shim at the first start, and the plugins parse and decode H.264 and H.265.
ARG EXTRA_PACKAGES="g++ gstreamer1.0-plugins-bad gstreamer1.0-libav"

COPY $PACKAGE /tmp/tasuki.deb
# The user is made first, because the package would take any free id, and a state volume outlives its image.
# /etc/localtime is removed because it is a link, and mounting the host's there would replace the zone that it points to.
RUN groupadd --gid 8420 tasuki \
    && useradd --uid 8420 --gid 8420 --no-create-home --home-dir /var/lib/tasuki --shell /usr/sbin/nologin tasuki \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends /tmp/tasuki.deb tzdata $EXTRA_PACKAGES \
    && apt-get clean \
    && rm -rf /tmp/tasuki.deb /var/lib/apt/lists/* /etc/localtime

# GStreamer, CUDA and the model hub keep caches in the home folder, so that is the one that can be written.
ENV HOME=/var/lib/tasuki XDG_STATE_HOME=/var/lib
# Without these, NVIDIA's runtime passes no GPU in.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=all

# Kubernetes can only tell from a number that this is not root.
USER 8420
VOLUME /var/lib/tasuki
ENTRYPOINT ["tasuki"]
CMD ["run", "/etc/tasuki/tasuki.toml", "--watch"]
