"""Where the CRDs, the examples and the rendered chart are: inside a wheel's package, or at the top of a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parents[1]

CRDS = _ROOT / "crds"
EXAMPLES = _ROOT / "examples"
RENDERED_CHART = _ROOT / "deploy/kustomize/berth.yaml"
HOLD_POLICY = _ROOT / "deploy/kustomize/hold-policy.yaml"
