# One image for every role: `berth operator`, `berth extender` or `berth agent`.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /src
# Dependencies first, so that a change to Berth's code reuses this layer.
# requirements.txt leaves out those that only the sandbox needs, hence --no-deps.
COPY requirements.txt ./
RUN python -m venv --without-pip /opt/berth \
 && python -m pip --python /opt/berth/bin/python install --no-cache-dir --no-compile --no-deps --only-binary :all: -r requirements.txt \
 && python -m compileall -q -j 0 -x /site-packages/kubernetes/ /opt/berth/lib
COPY pyproject.toml README.md ./
COPY crds crds
COPY deploy/kustomize deploy/kustomize
COPY examples examples
COPY agent agent
COPY cli cli
COPY core core
COPY extender extender
COPY operator operator
COPY sandbox sandbox
# Importing writes the bytecode of what Berth uses of the Kubernetes client. All of it would be many times larger.
RUN python -m pip --python /opt/berth/bin/python install --no-cache-dir --no-deps . \
 && /opt/berth/bin/berth --help > /dev/null \
 && /opt/berth/bin/python -c 'from berth_cli import main; main.application(); from kubernetes.aio import client, config'

FROM ${BASE}
LABEL org.opencontainers.image.title="berth" \
      org.opencontainers.image.description="Spread, migrate and NUMA-align pods on the stock kube-scheduler"
# The base has no bytecode and a pod's root is read-only, so every start would compile the standard library again.
RUN python -c 'import compileall, re, sysconfig; compileall.compile_dir(sysconfig.get_path("stdlib"), rx=re.compile("/(site-packages|tests?)/"), quiet=1, workers=0)'
COPY --from=build /opt/berth /opt/berth
ENV PATH=/opt/berth/bin:$PATH \
    PYTHONDONTWRITEBYTECODE=1 \
    PYTHONUNBUFFERED=1 \
    HOME=/tmp
USER 65532:65532
ENTRYPOINT ["berth"]
CMD ["--help"]
