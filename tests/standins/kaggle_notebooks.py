"""The Kaggle stand-in's datasets and notebooks.

A pushed notebook really runs, on the public files. A submitted one runs again, on the hidden files.
"""

import json
import time
from functools import cached_property

from standins.kaggle_machine import Session, unpacked
from standins.kaggle_wires import Refusal, stamp

from autokg.export.check import clean_python

PENDING = "Submission not allowed: Your team already has 1 pending submissions; please wait for one to finish scoring."
CRASHED = "Your notebook hit an unhandled error while rerunning your code."
TIMED_OUT = "Your submission notebook exceeded the allowed runtime."
NO_QUOTA = "Maximum weekly GPU quota of 30.00 hours reached."
NO_SESSION = "Maximum batch GPU session count of 2 reached."
# How long a call waits for a notebook before it answers that it is running.
_PATIENCE = 10


class Notebooks:
    def __init__(self, slug):
        self._slug = slug
        self.kernels, self.datasets, self.sessions = {}, {}, []
        # What takes the place of the public files when a submitted notebook is run again.
        self.hidden_files = {}
        # How many looks a notebook stays queued before it runs.
        self.running_looks = 0
        # Whether a notebook is refused while a submission is pending, as in some competitions.
        self.takes_one_at_a_time = False
        # The longest session, the longest run on the hidden files, and what else has used of the 30 GPU hours.
        self.session_seconds, self.rerun_seconds, self.gpu_seconds_used = 12 * 3600, 9 * 3600, 0
        # The file name on which the competition insists, if it does.
        self.output_name = None
        # What is added to a notebook's environment.
        self.variables = {}

    @cached_property
    def python(self):
        """By default the installed libraries, less autokg. Set it to `kaggle_machine.image()` for Kaggle's versions."""
        return clean_python(self.scratch / "python")

    def CreateDataset(self, body):
        ref = f"{body['ownerSlug']}/{body['slug']}"
        if ref in self.datasets or not 6 <= len(body["slug"]) <= 50:
            return {"status": "error", "error": "The slug is already in use" if ref in self.datasets else "Bad slug"}
        tokens = [file["token"] for file in body["files"]]
        files = dict(pair for one in tokens for pair in unpacked(self.blob_names[one], self.blobs[one]).items())
        self.datasets[ref] = body | {"content": files, "looks": 0}
        return {"ref": ref, "status": "ok"}

    def GetDatasetStatus(self, body):
        dataset = self.datasets.get(f"{body['ownerSlug']}/{body['datasetSlug']}")
        if dataset is None:
            raise Refusal(404, "Not found")
        dataset["looks"] += 1
        return {"status": "READY" if dataset["looks"] > 1 else "BLOBS_RECEIVED"}

    def GetAcceleratorQuotaStatistics(self, body):
        quota = {"timeUsed": f"{self._gpu_seconds():.3f}s", "totalTimeAllowed": "108000s", "hasEverRun": True}
        return {"quotaRefreshTime": stamp(time.time() + 2 * 86400), "gpuQuota": quota}

    def SaveKernel(self, body):
        if body["newTitle"].replace(" ", "-") != body["slug"].partition("/")[2] or len(body["newTitle"]) > 50:
            return {"error": "The title does not resolve to the slug"}
        if len(body["text"].encode()) > 1_000_000:
            raise Refusal(400, "The kernel source must be less than 1 megabytes in size.")
        if body.get("machineShape"):
            if self._gpu_seconds() >= 108_000:
                return {"error": NO_QUOTA}
            if sum(bool(one.get("machineShape")) and not self._has_ended(one, 0) for one in self.kernels.values()) > 1:
                return {"error": NO_SESSION}
        unready = [ref for ref in body.get("datasetDataSources", []) if self.datasets.get(ref, {}).get("looks", 0) < 2]
        version = self.kernels.get(body["slug"], {}).get("version", 0) + 1
        self.kernels[body["slug"]] = body | {"version": version, "looks": self.running_looks, "session": None}
        return {"versionNumber": version, "invalidDatasetSources": unready}

    def GetKernelSessionStatus(self, body):
        kernel = self._kernel(body)
        kernel["looks"] -= 1
        if kernel["looks"] < 0 and not kernel["session"]:
            seconds = min(self.session_seconds, kernel.get("sessionTimeoutSeconds") or self.session_seconds)
            kernel["session"] = self._start(kernel, self.files, seconds, {})
        if not self._has_ended(kernel, _PATIENCE):
            return {"status": "RUNNING" if kernel["session"] else "QUEUED"}
        return {"status": kernel["session"].status, "failureMessage": kernel["session"].message}

    def ListKernelSessionOutput(self, body):
        kernel = self._kernel(body)
        if not self._has_ended(kernel, 0):
            return {}
        session, files = kernel["session"], []
        for name, path in session.outputs().items():
            self.blobs[token := f"output{len(self.blobs)}"] = path.read_bytes()
            files.append({"fileName": name, "url": f"{self.url}/storage/{token}?signature=made-up-signature"})
        lines = session.log.splitlines(keepends=True)
        log = [{"stream_name": "stdout", "time": session.seconds, "data": line} for line in lines]
        return self._page("files", files, body) | {"log": json.dumps(log)}

    def CreateCodeSubmission(self, body):
        kernel, name = self.kernels[f"{body['kernelOwner']}/{body['kernelSlug']}"], body["fileName"]
        is_complete = self._has_ended(kernel, 0) and kernel["session"].status == "COMPLETE"
        if not is_complete or kernel.get("enableInternet", True) or body["kernelVersion"] != kernel["version"]:
            raise Refusal(400, "Submission not allowed: The notebook must have finished, with internet off.")
        if name != (self.output_name or name):
            wanted = f'"{self.output_name}"'
            raise Refusal(400, f"Submission not allowed: Submission files must be named {wanted} for this Competition.")
        if name not in kernel["session"].outputs():
            raise Refusal(400, "Submission not allowed: Did not find provided Notebook Output File.")
        if self.takes_one_at_a_time and any(one["looks"] > 0 for one in self.submissions):
            raise Refusal(400, PENDING)
        made = self.accept(None, body["submissionDescription"], kernel["text"])
        variables = {"KAGGLE_IS_COMPETITION_RERUN": "1"}
        rerun = self._start(kernel, self.files | self.hidden_files, self.rerun_seconds, variables)
        self.submissions[-1] |= {"rerun": rerun, "file": name}
        self.is_rerunning(self.submissions[-1])
        return made

    def is_rerunning(self, submission):
        """Scores a submitted notebook once it has ended. Kaggle shows no log of that run, and only a vague reason."""
        rerun = submission.get("rerun")
        if rerun and not rerun.has_ended(_PATIENCE):
            return True
        if rerun and submission["content"] is None and not submission["error"]:
            if rerun.status == "COMPLETE" and submission["file"] in rerun.outputs():
                self.score(submission, rerun.outputs()[submission["file"]].read_bytes())
            else:
                submission["error"] = TIMED_OUT if rerun.message else CRASHED
        return False

    def _kernel(self, body):
        if (ref := f"{body['userName']}/{body['kernelSlug']}") not in self.kernels:
            raise Refusal(403, "Permission 'kernels.get' was denied")
        return self.kernels[ref]

    def _has_ended(self, kernel, patience):
        return bool(kernel["session"]) and kernel["session"].has_ended(patience)

    def _gpu_seconds(self):
        sessions = (one["session"] for one in self.kernels.values() if one.get("machineShape") and one["session"])
        return self.gpu_seconds_used + sum(session.seconds for session in sessions)

    def _start(self, kernel, files, seconds, variables):
        is_attached = self._slug in kernel.get("competitionDataSources", [])
        inputs = {f"competitions/{self._slug}/{name}": one for name, one in files.items() if is_attached}
        for ref in kernel.get("datasetDataSources", []):
            inputs |= {f"datasets/{ref}/{name}": one for name, one in self.datasets[ref]["content"].items()}
        root = self.scratch / f"run{len(self.sessions)}"
        self.sessions.append(Session(root, self.python, kernel, inputs, seconds, self.variables | variables))
        return self.sessions[-1]
