"""The packages of Kaggle's Python image that experiments are likely to import. An export attaches any other."""

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PLATFORM = "x86_64-manylinux_2_35"

# The image's other packages are compiled against these, so nothing may take their place.
FIXED = {
    "numpy": "2.1.3", "pandas": "2.3.3", "scipy": "1.16.3", "scikit-learn": "1.6.1", "pyarrow": "23.0.1",
    "lightgbm": "4.6.0", "numba": "0.61.2", "llvmlite": "0.44.0", "protobuf": "6.33.6",
}  # fmt: skip
# Nor may anything take the place of these builds for Kaggle's GPUs, which have several GB each.
FRAMEWORKS = {
    "torch": "2.11.0", "torchvision": "0.26.0", "torchaudio": "2.11.0", "tensorflow": "2.21.0", "jax": "0.11.1",
    "jaxlib": "0.11.1",
}  # fmt: skip
VERSIONS = FIXED | FRAMEWORKS | {
    "accelerate": "1.15.0", "albumentations": "2.0.8", "beautifulsoup4": "4.13.5", "charset-normalizer": "3.4.4",
    "datasets": "4.8.5", "einops": "0.8.2", "holidays": "0.107", "huggingface-hub": "1.33.0",
    "imbalanced-learn": "0.14.2", "jinja2": "3.1.6", "joblib": "1.5.3", "keras": "3.13.2", "librosa": "0.11.0",
    "matplotlib": "3.10.0", "networkx": "3.7", "nltk": "3.9.1", "opencv-python": "5.0.0.93",
    "opencv-python-headless": "5.0.0.93", "openpyxl": "3.1.5", "packaging": "26.0", "peft": "0.21.2",
    "pillow": "11.3.0", "polars": "1.35.2", "psutil": "5.9.5", "pydantic": "2.14.1", "pydantic-core": "2.50.1",
    "python-dateutil": "2.9.0", "pyyaml": "6.0.3", "regex": "2025.11.3", "requests": "2.32.4", "rich": "13.9.4",
    "safetensors": "0.8.0", "scikit-image": "0.25.2", "sentence-transformers": "5.7.0", "sentencepiece": "0.2.2",
    "soundfile": "0.14.0", "spacy": "3.8.18", "statsmodels": "0.15.0", "threadpoolctl": "3.6.0", "timm": "1.0.30",
    "tokenizers": "0.23.3", "tqdm": "4.67.3", "transformers": "5.21.0", "typing-extensions": "4.16.0",
    "xgboost": "3.4.1",
    # What those depend on, and other versions of which could break them.
    "annotated-types": "0.8.0", "anyio": "4.15.1", "click": "8.5.0", "cloudpickle": "3.1.2", "filelock": "4.2.4",
    "fsspec": "2025.12.0", "h11": "0.16.0", "hf-xet": "1.7.0", "httpcore": "1.0.9", "httpx": "0.28.1", "idna": "3.20",
    "markdown-it-py": "4.2.0", "markupsafe": "3.0.4", "mpmath": "1.3.0", "pygments": "2.21.0", "pytz": "2025.2",
    "setuptools": "80.10.2", "six": "1.17.0", "sympy": "1.14.0", "typer": "0.27.3", "typing-inspection": "0.4.4",
    "tzdata": "2026.5", "urllib3": "2.5.0",
}  # fmt: skip
# Kaggle installs the newest version of these whenever it builds the image.
_UNPINNED = {"catboost", "category-encoders", "grpcio", "optuna", "pydicom", "pytorch-lightning", "torchmetrics"}


def meets(requirement: Requirement) -> bool:
    name = canonicalize_name(requirement.name)
    if requirement.url or requirement.extras:
        return False
    if name in _UNPINNED:
        return all(one.operator.startswith(">") for one in requirement.specifier)
    return name in VERSIONS and requirement.specifier.contains(VERSIONS[name])
