# The harness takes this folder's name, autokg-bench, for the name of the image.
defaults: &defaults
  start: autokg-bench/start.sh
  dockerfile: autokg-bench/Dockerfile
  kwargs_type: argparse
  env_vars: &limit
    TIME_LIMIT_SECS: 86400

autokg:
  <<: *defaults
  kwargs:
    agent: autopilot

autokg/dev:
  <<: *defaults
  kwargs:
    agent: autopilot
  env_vars:
    TIME_LIMIT_SECS: 600

autokg/opus:
  <<: *defaults
  kwargs:
    agent: api
    model: opus
  env_vars:
    <<: *limit
    ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
