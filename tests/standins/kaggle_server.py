"""A stand-in for Kaggle's API on loopback, for the real client to talk to.

It scores submissions against answers that only it has, really runs the notebooks that are pushed to it, and records
every duplicate and every submission over the limit. `fail` scripts faults. `env` points the client here: the client
has no setting for its address, so it is told to use localhost, through this server as its proxy.
"""

import base64
import io
import json
import threading
import time
import zipfile
from collections import defaultdict, deque
from http.server import ThreadingHTTPServer

import pandas as pd
from sklearn.metrics import roc_auc_score
from standins.kaggle_notebooks import PENDING as PENDING
from standins.kaggle_notebooks import Notebooks
from standins.kaggle_wires import Handler, Refusal, stamp

SLUG, USER, TOKEN, KEY, REFRESH = "towns", "ada", "KGAT_made-up-token", "made-up-legacy-key", "made-up-refresh-token"
EVALUATION = "<h2>How</h2><p>Submissions are evaluated on <b>area under the ROC curve</b>.</p><script>x()</script>"


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


class Kaggle(Notebooks):
    def __init__(self, download, scratch):
        """`download` is a folder that samples.write has made."""
        super().__init__(SLUG)
        self.scratch = scratch
        self.files = {path.name: path.read_bytes() for path in sorted(download.glob("*.csv"))}
        self.archive = zipped(self.files)
        self.gives_md5 = True
        self.answers = pd.read_csv(download.parent / "answers.csv")
        self.competition = {
            "title": "Towns", "evaluationMetric": "Roc Auc Score", "deadline": stamp(time.time() + 30 * 86400),
            "maxDailySubmissions": 5, "userHasEntered": True, "awardsPoints": True,
        }  # fmt: skip
        self.pages = {"rules": "One account each.", "Evaluation": EVALUATION, "Description": "Predict *y*."}
        self.board = [round(0.9995 - n / 2000, 4) for n in range(450)]
        self.notebooks = {f"writer{n}/trees-{n}": {"votes": 90 - n, "version": 1, "code": f"fit({n})"} for n in (1, 2)}
        self.topics = {7: {"title": "Height matters", "posts": ["Use the height."]}}
        self.page_size = 200
        # How many looks a submission stays pending.
        self.pending_looks = 0
        self.scoring_error = ""
        # Scores a file of another form than the answers'.
        self.judge = None
        self.submissions, self.duplicates, self.over_limit = [], [], []
        self.blobs, self.blob_names = {}, {}
        self.calls, self.logins, self.ranges, self.file_names = [], [], [], []
        self.faults = defaultdict(deque)
        self.is_down = False
        self.lock = threading.RLock()
        self.closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.kaggle = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.env = {"KAGGLE_API_ENVIRONMENT": "LOCALHOST", "http_proxy": self.url}
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.closing.set()
        for session in self.sessions:
            session.kill()
        self._server.shutdown()
        self._server.server_close()

    def fail(self, method, *faults, after=False):
        """Spoil the next calls of a method (or of "upload" or "download"), before or `after` they have taken effect.

        A fault is a Refusal, "drop", "hang", "html", a body to answer with, a number of bytes after which a download
        ends, or a function, which is called before the connection is dropped. None lets a call pass.
        """
        self.faults[method].extend((fault, after) for fault in faults)

    def used_today(self):
        return sum(one["at"] // 86400 == time.time() // 86400 and not one["rejected"] for one in self.submissions)

    def accept(self, content, description="by a teammate", identity=None):
        is_notebook, identity = identity is not None, identity or content
        if self.used_today() >= self.competition["maxDailySubmissions"]:
            self.over_limit.append(description)
            limit = self.competition["maxDailySubmissions"]
            raise Refusal(400, f"Submission not allowed: Your team has used its daily Submission allowance ({limit})")
        if any(one["identity"] == identity for one in self.submissions):
            self.duplicates.append(description)
        one = {"ref": 9000 + len(self.submissions), "at": time.time(), "description": description, "content": content}
        one |= {"identity": identity, "looks": self.pending_looks, "error": self.scoring_error, "score": None}
        # A notebook that fails on the hidden test set is COMPLETE, with a reason and no score.
        one["rejected"] = bool(one["error"]) and not is_notebook
        if content is not None:
            self.score(one, content)
        self.submissions.append(one)
        return {"ref": one["ref"], "message": "Successfully submitted"}

    def score(self, one, content):
        one["content"] = content
        if content.startswith(b"id,"):
            both = self.answers.merge(pd.read_csv(io.BytesIO(content)), on="id").query("Usage == 'Public'")
            one["score"] = round(roc_auc_score(both.y_x, both.y_y), 5)
        elif self.judge:
            one["score"] = self.judge(content)

    def answer(self, method, body, login):
        if method == "GenerateAccessToken":
            if body["refreshToken"] != REFRESH:
                raise Refusal(401, "Unauthenticated")
            return {"token": TOKEN, "expiresIn": 3600}
        if login not in (f"Bearer {TOKEN}", "Basic " + base64.b64encode(f"{USER}:{KEY}".encode()).decode()):
            raise Refusal(401, "Unauthenticated")
        if body.get("competitionName", SLUG) != SLUG:
            raise Refusal(403, "Permission 'competitions.participate' was denied")
        if not self.competition["userHasEntered"] and ("Submission" in method or method == "DownloadDataFiles"):
            raise Refusal(403, "You must accept this competition's rules")
        return getattr(self, method)(body)

    def _page(self, name, items, body):
        start = int(body.get("pageToken") or 0)
        end = start + min(body.get("pageSize", 20), self.page_size)
        return {name: items[start:end], "nextPageToken": str(end) if end < len(items) else ""}

    def _shown(self, one):
        is_pending = self.is_rerunning(one) or one["looks"] > 0
        status = "PENDING" if is_pending else "ERROR" if one["rejected"] else "COMPLETE"
        shown = {"ref": one["ref"], "date": stamp(one["at"]), "description": one["description"], "status": status}
        score = f"{one['score'] or 0.5:.5f}" if status == "COMPLETE" and not one["error"] else ""
        return shown | {"publicScore": score, "errorDescription": one["error"] if status != "PENDING" else ""}

    def _blob(self, body):
        self.file_names.append(body.get("fileName"))
        token = f"blob{len(self.blobs)}"
        self.blobs[token], self.blob_names[token] = None, body.get("name")
        return {"token": token, "createUrl": f"{self.url}/storage/{token}?signature=made-up-signature"}

    StartSubmissionUpload = StartBlobUpload = _blob

    def IntrospectToken(self, body):
        return {"active": body["token"] == TOKEN, "username": USER}

    def GetCompetition(self, body):
        return self.competition

    def ListCompetitionPages(self, body):
        return {"pages": [{"name": name, "content": text} for name, text in self.pages.items()]}

    def ListDataFiles(self, body):
        return self._page("files", [{"name": name, "totalBytes": len(one)} for name, one in self.files.items()], body)

    def DownloadDataFiles(self, body):
        if not self.files:
            raise Refusal(404, "Not found")
        raise Refusal(302, "", {"Location": f"{self.url}/storage/archive.zip?signature=made-up-signature"})

    def GetSubmissionLimits(self, body):
        if not self.submissions:
            return {}
        left = self.competition["maxDailySubmissions"] - self.used_today()
        return {"numToday": self.used_today(), "numTotal": len(self.submissions), "numAllowedNow": left}

    def CreateSubmission(self, body):
        if self.competition.get("isKernelsSubmissionsOnly"):
            raise Refusal(400, "Submission not allowed: This competition only accepts Submissions from Notebooks.")
        return self.accept(self.blobs[body["blobFileTokens"]], body["submissionDescription"])

    def ListSubmissions(self, body):
        return self._page("submissions", [self._shown(one) for one in reversed(self.submissions)], body)

    def GetSubmission(self, body):
        one = self.submissions[body["ref"] - 9000]
        one["looks"] -= 1
        return self._shown(one)

    def GetLeaderboard(self, body):
        return self._page("submissions", [{"teamName": "t", "score": str(score)} for score in self.board], body)

    def DownloadLeaderboard(self, body):
        rows = "".join(f"{rank},Team {rank},{score}\n" for rank, score in enumerate(self.board, 1))
        return zipped({"board.csv": f"\ufeffRank,TeamName,Score\n0,Benchmark,0.5\n{rows}"})

    def ListKernels(self, body):
        listed = [
            {
                "ref": ref,
                "title": one.get("title", ref),
                "totalVotes": one["votes"],
                "currentVersionNumber": one["version"],
            }
            for ref, one in self.notebooks.items()
        ]
        return {"kernels": listed}

    def GetKernel(self, body):
        ref = f"{body['userName']}/{body['kernelSlug']}"
        if ref in self.kernels:
            return {"metadata": {"ref": ref, "currentVersionNumber": self.kernels[ref]["version"]}}
        if ref not in self.notebooks:
            raise Refusal(403, "Permission 'kernels.get' was denied")
        cell = {"cell_type": "code", "source": [self.notebooks[ref]["code"]], "outputs": [{"text": "an output"}]}
        return {"blob": {"source": json.dumps({"cells": [cell]})}}

    def ListCompetitionTopics(self, body):
        return {
            "topics": [{"id": n, "title": t["title"], "commentCount": len(t["posts"])} for n, t in self.topics.items()]
        }

    def ListTopicMessages(self, body):
        first, *replies = (
            {"rawMarkdown": text, "authorName": "Writer"} for text in self.topics[body["topicId"]]["posts"]
        )
        return {"messages": [first | {"replies": replies}]}
