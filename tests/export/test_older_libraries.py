import pickle
import subprocess

import numpy as np
import pytest
from sandbox import REPOSITORY
from sklearn.linear_model import LogisticRegression
from standins import kaggle_machine

PREDICT = """
import pickle, sys
from autokg.export.program import older_libraries
older_libraries.adapt()
models, x = pickle.load(sys.stdin.buffer)
pickle.dump([model.predict_proba(x).tolist() for model in models], sys.stdout.buffer)
"""


@pytest.mark.thorough
def test_a_saved_logistic_regression_predicts_the_same_with_kaggles_scikit_learn():
    x = np.random.RandomState(0).normal(size=(60, 3))
    models = [LogisticRegression().fit(x, y) for y in (x[:, 0] > 0, x.argmax(axis=1))]
    command, given = [kaggle_machine.image(), "-c", PREDICT], pickle.dumps((models, x), 4)
    done = subprocess.run(command, input=given, cwd=REPOSITORY, env={}, capture_output=True, check=False)
    assert not done.returncode, done.stderr.decode()
    for model, theirs in zip(models, pickle.loads(done.stdout), strict=True):
        assert np.allclose(theirs, model.predict_proba(x), atol=1e-12)
