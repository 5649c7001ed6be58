"""A replay's process. A fresh interpreter has no labels in memory; the fold arrives pickled on stdin."""

import os
import pickle
import sys

from autokg.referee.audit.copies import FINDINGS
from autokg.referee.executors import fold_process

guard, copies, spec, data, folds = pickle.load(sys.stdin.buffer)
guard.install()
if copies:
    copies.install(guard.access_log.with_name(FINDINGS))
# A table may come from the cache and never be opened, so the files that `task.path` finds are noted too.
fold_process.run(spec, data, folds, on_path=guard.note)
# Threads that an experiment left running must not keep it open.
sys.stdout.flush()
os._exit(0)
