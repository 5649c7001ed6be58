"""The process of a replay. It starts cold, so that no label is in its memory, and is sent its fold on stdin."""

import os
import pickle
import sys

from threadpoolctl import ThreadpoolController

from autokg.referee.executors import fold_process

watch, order, data, folds = pickle.load(sys.stdin.buffer)
watch.begin()
fold_process.run(order, data, folds, ThreadpoolController())
# Threads that an experiment left running must not keep it open.
sys.stdout.flush()
os._exit(0)
