# One image for workers, the API and the command line. See docs/deployment.md.
#   docker build -f deploy/Dockerfile -t longshift .

# Any Debian or Ubuntu whose python3 is 3.11 or later.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS system
# Agents' commands see this image's /usr, so these are the programs that they have.
ARG AGENT_PACKAGES="curl git python3-pip"
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates git openssh-client python3 python3-venv tini util-linux ${AGENT_PACKAGES} \
    && rm -rf /var/lib/apt/lists/*
ENV LONGSHIFT_CACHE=/opt/longshift/cache

FROM system AS build
COPY . /source
RUN python3 -m venv /opt/longshift \
    && /opt/longshift/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source
# The pinned bubblewrap, so that a container fetches nothing when it starts.
RUN /opt/longshift/bin/python -P -c "import asyncio; from longshift.settings import Settings; \
from longshift.activities.programs import BUBBLEWRAP, install; asyncio.run(install([BUBBLEWRAP], Settings(), print))" \
    && rm -rf "$LONGSHIFT_CACHE/packages" "$LONGSHIFT_CACHE/repodata"

FROM system
COPY --from=build /opt/longshift /opt/longshift
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/longshift longshift \
    && install -d -o longshift -g longshift -m 700 /var/lib/longshift
# With local_worker off, a command run in the container never starts a second worker beside the first.
ENV PATH=/opt/longshift/bin:$PATH \
    LONGSHIFT_HOME=/var/lib/longshift/home \
    LONGSHIFT_SANDBOX=bubblewrap \
    LONGSHIFT_LOCAL_WORKER=false
USER 10001:10001
VOLUME /var/lib/longshift
EXPOSE 8080
HEALTHCHECK --interval=15s --timeout=10s --start-period=30s CMD ["longshift", "health"]
# Commands are detached from the worker, so something must reap them.
ENTRYPOINT ["tini", "--", "longshift"]
CMD ["worker"]
