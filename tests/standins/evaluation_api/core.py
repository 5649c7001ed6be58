"""A stand-in for the core of `kaggle_evaluation`, which a competition ships among its files.

As in the real one, calls cross a loopback socket and are answered in a thread, tables are no pandas ones, the first
reply has no deadline, and errors have a type and details. It uses neither gRPC nor polars.
"""

import enum
import os
import subprocess
import sys
import threading
from multiprocessing.connection import Client, Listener
from pathlib import Path

import pandas as pd
import pyarrow as pa

Fault = enum.Enum("Fault", "SERVER_RAISED_EXCEPTION INVALID_SUBMISSION GRPC_DEADLINE_EXCEEDED")
# On Kaggle the hidden files are in the gateway's own container.
HIDDEN = ".hidden"


class GatewayRuntimeError(Exception):
    def __init__(self, error_type, error_details=None):
        self.error_type, self.error_details = error_type, error_details


class Gateway:
    target_column_name = row_id_column_name = None

    def __init__(self, data_paths=None):
        self.data_paths = data_paths

    def set_response_timeout_seconds(self, seconds):
        self.seconds = seconds

    def run(self, port):
        self.unpack_data_paths()
        parts = []
        with Client(("127.0.0.1", port)) as server:
            for arguments, ids in self.generate_data_batches():
                server.send([pa.table(one) if isinstance(one, pd.DataFrame) else one for one in arguments])
                if not server.poll(self.seconds if parts else None):
                    raise GatewayRuntimeError(Fault.GRPC_DEADLINE_EXCEEDED)
                reply, failure = server.recv()
                if failure:
                    raise GatewayRuntimeError(Fault.SERVER_RAISED_EXCEPTION, failure)
                parts.append(self._rows(reply, ids))
        pd.concat(parts).to_parquet("submission.parquet", index=False)

    def _rows(self, reply, ids):
        if isinstance(reply, int | float | str) and self.target_column_name:
            reply = pd.DataFrame({self.target_column_name: [reply]})
        if not isinstance(reply, pd.DataFrame) or len(reply) != len(ids):
            raise GatewayRuntimeError(Fault.INVALID_SUBMISSION, f"expected {len(ids)} rows, and received {reply!r}")
        # Older gateways write the replies as they are.
        if not (self.target_column_name or self.row_id_column_name):
            return reply
        return pd.concat([ids.reset_index(drop=True), reply.reset_index(drop=True)], axis=1)


class InferenceServer:
    def __init__(self, predict):
        assert predict.__name__ == "predict"
        self._predict, self._listener = predict, Listener(("127.0.0.1", 0))
        self._port = self._listener.address[1]

    def serve(self):
        """In a rerun this blocks, until Kaggle's gateway has gone through the hidden files."""
        threading.Thread(target=self._answer, daemon=True).start()
        if os.getenv("KAGGLE_IS_COMPETITION_RERUN"):
            folder = Path(__file__).parent.parent
            code = f"import sys; sys.path.append({str(folder)!r}); import kaggle_evaluation.own_gateway as one; "
            subprocess.run([sys.executable, "-c", f"{code}one.hidden({str(folder / HIDDEN)!r}).run({self._port})"])

    def run_local_gateway(self, data_paths=None):
        threading.Thread(target=self._answer, daemon=True).start()
        self._get_gateway_for_test(data_paths).run(self._port)

    def _answer(self):
        with self._listener.accept() as gateway:
            while True:
                try:
                    arguments = gateway.recv()
                except EOFError:
                    return
                try:
                    gateway.send((self._predict(*arguments), None))
                except Exception as error:
                    gateway.send((None, str(error)))
