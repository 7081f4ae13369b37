#!/usr/bin/env bash
# all-MiniLM-L6-v2 in ONNX form, for the tests of fill_blank. It goes to the Hugging Face cache.
set -euo pipefail
HF_HUB_DISABLE_TELEMETRY=1 .venv/bin/python - <<'PYTHON'
from geoexam.answers.similarity import model_files
from geoexam.settings.scoring import ScoringSettings

model_files(ScoringSettings().similarity_model)
PYTHON
