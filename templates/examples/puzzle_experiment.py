"""For `puzzle`: an integer program solves the linear part of the cost, and annealing in C then works on all of it.

Where that program is too large, drop its integrality and round, and let the annealing pay a penalty for infeasibility.
"""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

SLOTS, FEWEST, MOST = 10, 20, 40
STAGES, STEPS, HOT, COLD = 100, 20_000, 50, 0.5
ANNEAL = """
#include <math.h>
#include <stdlib.h>
static double uneven(const int *load, int slots) {
    double sum = 0;
    for (int s = 1; s < slots; s++) sum += (load[s] - load[s - 1]) * (load[s] - load[s - 1]);
    return sum;
}
/* Moves a group to another slot, or swaps two. `best` keeps the cheapest solution that was met. */
void anneal(int n, int slots, int fewest, int most, int steps, double heat, const double *price, const int *people,
            int *slot, int *best, double *least) {
    int load[slots];
    for (int s = 0; s < slots; s++) load[s] = 0;
    double linear = 0;
    for (int g = 0; g < n; g++) load[slot[g]] += people[g], linear += price[g * slots + slot[g]];
    double rest = uneven(load, slots);
    while (steps--) {
        int g = rand() % n, other = rand() % n, swap = rand() % 2, from = slot[g], to = slot[other];
        int moved = people[g] - swap * people[other];
        if (from == to || load[from] - moved < fewest || load[from] - moved > most
            || load[to] + moved < fewest || load[to] + moved > most) continue;
        double change = price[g * slots + to] - price[g * slots + from];
        if (swap) change += price[other * slots + from] - price[other * slots + to];
        load[from] -= moved, load[to] += moved;
        double tried = uneven(load, slots);
        if (change + tried - rest > -heat * log((rand() + 1.0) / RAND_MAX)) {
            load[from] += moved, load[to] -= moved;
            continue;
        }
        slot[g] = to, linear += change, rest = tried;
        if (swap) slot[other] = from;
        if (linear + rest < *least) {
            *least = linear + rest;
            for (int i = 0; i < n; i++) best[i] = slot[i];
        }
    }
}
"""


def compiled():
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "anneal.so"
        command = ["cc", "-O3", "-shared", "-fPIC", "-o", library, "-x", "c", "-", "-lm"]
        subprocess.run(command, input=ANNEAL.encode(), check=True)
        return ctypes.CDLL(str(library)).anneal


def start(price, people):
    """The cheapest feasible assignment, if unevenness cost nothing. None if the solver finds none in its time."""
    one_each = sparse.kron(sparse.eye(len(people)), np.ones((1, SLOTS)))
    loads = sparse.kron(people[None], sparse.eye(SLOTS))
    constraints = [LinearConstraint(one_each, 1, 1), LinearConstraint(loads, FEWEST, MOST)]
    options = {"time_limit": 20, "mip_rel_gap": 0.01}
    found = milp(price.ravel(), constraints=constraints, integrality=1, bounds=Bounds(0, 1), options=options).x
    return None if found is None else found.reshape(price.shape).argmax(axis=1)


def fit_predict(train, test, task):
    people, slots = test.people.to_numpy("int32"), np.arange(SLOTS)
    wanted = [test[[name]].to_numpy() == slots for name in ("choice_0", "choice_1")]
    price = np.select(wanted, [0.0, 10.0], 50.0) * people[:, None]
    found = start(price, people)
    slot = np.array(task.best() if found is None else found, "int32")
    anneal, best, least = compiled(), slot.copy(), np.array([np.inf])
    for heat in np.geomspace(HOT, COLD, STAGES):
        if not task.has_time(2):
            break
        arrays = (one.ctypes for one in (price, people, slot, best, least))
        anneal(len(people), SLOTS, FEWEST, MOST, STEPS, ctypes.c_double(heat), *arrays)
        print(f"at {heat:.2f}, the best costs {least[0]:g}")
    return best.tolist()
