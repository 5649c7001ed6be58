"""What could keep an export from running on Kaggle, or from giving the entry that was scored."""

from collections.abc import Iterator
from pathlib import Path

from autokg.base.text import counted, duration, figure, listing
from autokg.base.workspace import Workspace
from autokg.experiments import ledger
from autokg.export.contents import Contents
from autokg.export.membership import Member
from autokg.toolkit.registry import having

_MOST_BYTES = 1_000_000
_UNAUDITED = "it has not been audited yet, so its score is provisional. `autokg blend` audits it."
_DOWNLOADERS = {"from_pretrained", "hf_hub_download", "snapshot_download", "SentenceTransformer", "create_model",
                "load_state_dict_from_url", "urlretrieve", "urlopen", "kagglehub"}  # fmt: skip
_WEIGHT_LIBRARIES = ("transformers", "torchvision.models", "torch.hub", "keras.applications", "tabpfn", "model2vec",
                     "fastembed", "requests")  # fmt: skip
_WEIGHT_FILES = (".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".onnx", ".h5", ".keras", ".gguf")


def of(workspace: Workspace, contents: Contents, code: Path, *, attaches_packages: bool) -> list[str]:
    affected: dict[str, list[str]] = {}
    audited = {row.id for row in ledger.audited(workspace, contents.competition)}
    is_exempt = not contents.competition.traits.is_scored
    for member in contents.members:
        own = [] if is_exempt or member.id in audited else [_UNAUDITED]
        if member.requirements and not attaches_packages:
            own.append(f"it needs {listing(member.requirements)}. Only --notebook attaches what Kaggle's image lacks.")
        if member.had_gpu and contents.run_time and not contents.run_time.accelerator:
            own.append("it was scored on a GPU, and the notebook gets none. It fails there if it insists on one.")
        for caution in (*own, *_of_member(workspace, member)):
            affected.setdefault(caution, []).append(member.id)
    found = [f"{listing(names, 3)}: {caution}" for caution, names in affected.items()]
    for field, why in (("dropped", "for having no code"), ("too_slow", "to fit the time limit")):
        if names := contents.entry.get(field):
            score = f"{contents.competition.metric} {figure(contents.entry['cv'], contents.entry['se'] or None)}"
            found.append(f"{listing(names, 3)}: left out {why}. What is exported scores {score}.")
    found += _of_time(contents)
    if (size := code.stat().st_size) > _MOST_BYTES:
        found.append(f"{code.name} has {size / 1e6:.1f} MB, and Kaggle takes 1 MB. Move data into data/external.")
    return found


def _of_time(contents: Contents) -> Iterator[str]:
    cut = [
        f"{len(one.choices)} of {one.id}'s {len(one.choices) + one.cut_folds}"
        for one in contents.members
        if one.cut_folds
    ]
    if cut:
        yield f"only some folds fit the time limit: {listing(cut, 3)}. CV is as it was, since it averages no folds."
    if (expected := contents.run_time) and not expected.fits:
        yield (
            f"it may well overrun the limit of {duration(expected.limit)}: {counted(expected.test_rows, 'test row')} "
            f"would take about {duration(expected.seconds)}. `fit` and `predict` spare an experiment its training."
        )


def _of_member(workspace: Workspace, member: Member) -> Iterator[str]:
    if _loads_weights(member) and not any(name.endswith(_WEIGHT_FILES) for name in member.external):
        yield (
            "it seems to load pretrained weights or other files from the internet, which an offline notebook cannot. "
            "Name a model of the hub under [tool.autokg] in its header, or load it from data/external with task.path."
        )
    if "seconds_left" in member.names and len(member.models) < len(member.choices):
        yield "it reads task.seconds_left, so another machine may train it for more or less. task.has_time repeats."
    if any(f"{workspace.root}/" in text for module in member.code for text in module.strings):
        yield "it names a file by this workspace's own path, which no other machine has. Use task.path."
    if None in member.choices.values():
        yield "its folds' choices were not recorded, so its predictions may differ from those that were scored."
    yield from _unshipped(member)


def _loads_weights(member: Member) -> bool:
    if member.pretrained:
        return False
    if member.names & having("downloads"):
        return True
    imports = (name.removeprefix("tensorflow.") for name in member.imports)
    return bool(member.names & _DOWNLOADERS) or any(name.startswith(_WEIGHT_LIBRARIES) for name in imports)


def _unshipped(member: Member) -> Iterator[str]:
    for fold, choices in member.choices.items():
        if choices and choices.conditions.predict_seconds is not None and fold not in member.models:
            reason = choices.conditions.unsaved or "its saved models have been removed"
            yield f"it will be trained again, because {reason}."
            return
