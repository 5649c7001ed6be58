"""The shell commands with which an agent completes each role, for scripted agents and models."""

PLANNER = 'printf "## Hypotheses\\n1. **prior** (new approach)\\n" > "rounds/round_$AUTOKG_ROUND/plan.md"'

DEVELOPER = """cat > src/prior.py <<'PYTHON'
"The train rows' shares or means are a floor."
import numpy as np

def fit_predict(train, test, task):
    if task.classes:
        return np.tile([(train[task.targets[0]] == name).mean() for name in task.classes], (len(test), 1))
    return np.tile(train[task.targets].mean(), (len(test), 1))
PYTHON
autokg experiment run src/prior.py && echo "Ran the prior." > "rounds/round_$AUTOKG_ROUND/dev_log.md"
"""

REVIEWER = """echo '{"submit": false, "reason": "no gain"}' > .autokg/status.json
printf '## Insights\\n- The prior is weak.\\n' > "rounds/round_$AUTOKG_ROUND/review.md"
"""

BY_ROLE = {"planner": PLANNER, "developer": DEVELOPER, "reviewer": REVIEWER}

# One command that does whichever role it is called in.
ANY_ROLE = 'case "$AUTOKG_ROLE" in\n' + "".join(f"{role})\n{text}\n;;\n" for role, text in BY_ROLE.items()) + "esac"
