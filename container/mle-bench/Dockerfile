# autokg as an agent of MLE-bench. Build it from the top of this checkout: see docs/mle-bench.md.
ARG BASE=mlebench-env
FROM ${BASE}

# Not in /home, where the harness changes every file's mode at each start.
COPY . /opt/autokg
ARG EXTRAS=1
RUN export PATH="/opt/conda/envs/agent/bin:$PATH" UV_NO_CACHE=1 && cd /opt/autokg \
    && AUTOKG_BIN=/usr/local/bin ./install.sh \
    && if [ "$EXTRAS" != 0 ]; then container/install-extras.sh; fi

# The harness's own entry point must start as root, and runs the start script as `nonroot`.
RUN mkdir -p /home/agent /home/code /home/logs && ln -s /opt/autokg/container/mle-bench/start.sh /home/agent/start.sh
