# autokg with the agent programs, for a user who is not root. docs/container.md says how to build and run it.
ARG BASE=debian:trixie-slim
FROM ${BASE}
ENV LANG=C.UTF-8

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        bubblewrap ca-certificates curl gcc git jq libc6-dev libgomp1 nodejs npm procps python3 python3-pip tini tmux \
    && rm -rf /var/lib/apt/lists/*

# The versions that the tests have run. An empty list leaves autopilot and the api agent.
ARG AGENTS="@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0"
RUN [ -z "$AGENTS" ] || { npm install --global --no-audit --no-fund $AGENTS && rm -rf /root/.npm; }

COPY . /opt/autokg
# torch's wheels hold the CUDA libraries, and the container runtime brings the driver.
ARG GPU=0
RUN export UV_NO_CACHE=1 PIP_NO_CACHE_DIR=1 && cd /opt/autokg \
    && AUTOKG_BIN=/usr/local/bin ./install.sh \
    && if [ "$GPU" != 0 ]; then container/install-extras.sh; fi

# On Linux, give the id of the user who owns the workspace.
ARG UID=1000
RUN useradd --create-home --non-unique --uid "$UID" --shell /bin/bash autokg && install -d -o autokg -g autokg /workspace
USER autokg
# The home folder holds the memory, the downloaded models and any login that is made inside.
VOLUME ["/workspace", "/home/autokg"]
WORKDIR /workspace
ENTRYPOINT ["tini", "-g", "--", "/opt/autokg/container/entrypoint.sh"]
CMD ["start"]
